"""Reed-Solomon arithmetic over GF(256), done by the library ISA-L."""

import ctypes
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

_MAX_PARITY_ROWS = 4
_TABLE_BYTES = 32  # For each factor.


@cache
def _isal() -> ctypes.CDLL:
    """Load the ISA-L that comes with pyeclib. pyeclib's own API needs a whole object in memory."""
    package = find_spec("pyeclib")
    assert package
    assert package.origin
    bundled = Path(package.origin).parent.with_name("pyeclib.libs").glob("libisal*")
    library = ctypes.CDLL(str(next(bundled, "libisal.so.2")))  # A source build uses the system's.
    library.gf_mul.restype = library.gf_inv.restype = ctypes.c_ubyte
    library.ec_init_tables.restype = library.ec_encode_data_update.restype = None
    return library


@cache
def factors_of(row: int, parity_rows: int) -> bytes:
    """Return the factor with which a row of the object goes into each parity row: a Cauchy matrix."""
    return bytes(_isal().gf_inv(parity ^ (row + _MAX_PARITY_ROWS)) for parity in range(parity_rows))


@lru_cache(maxsize=1024)
def _tables(factors: bytes) -> "ctypes.Array[ctypes.c_char]":
    tables = ctypes.create_string_buffer(_TABLE_BYTES * len(factors))
    _isal().ec_init_tables(1, len(factors), factors, tables)
    return tables


def add_products(
    sums: Sequence[bytearray], offset: int, content: bytes, factors: bytes, part: slice = slice(None)
) -> None:
    """Multiply a part of `content` by each factor, and add each product to one of `sums`, at the offset."""
    start, stop, _ = part.indices(len(content))
    source = ctypes.c_void_p((ctypes.cast(content, ctypes.c_void_p).value or 0) + start)  # type: ignore[arg-type]
    assert len(sums) == len(factors)
    assert all(0 <= offset <= len(total) - (stop - start) for total in sums)
    if start < stop:
        starts = [ctypes.c_char.from_buffer(total, offset) for total in sums]
        pointers = (ctypes.c_void_p * len(sums))(*map(ctypes.addressof, starts))
        _isal().ec_encode_data_update(stop - start, 1, len(sums), 0, _tables(factors), source, pointers)


def solve(row: int, lost_rows: Sequence[int], remainders: dict[int, bytes]) -> bytes:
    """Return the lost block in this row of a column.

    A remainder is what is left of a parity block when all good blocks are subtracted. They are keyed by
    parity row, and there must be one for each of the `lost_rows`.
    """
    chosen = sorted(remainders)[: len(lost_rows)]
    inverse = _inverse(tuple(chosen), tuple(lost_rows))[lost_rows.index(row)]
    block = bytearray(len(remainders[chosen[0]]))
    for parity, factor in zip(chosen, inverse, strict=True):
        add_products([block], 0, remainders[parity], bytes([factor]))
    return bytes(block)


@lru_cache(maxsize=256)
def _inverse(parity_rows: tuple[int, ...], rows: tuple[int, ...]) -> list[bytes]:
    size = len(rows)
    matrix = bytes(factors_of(row, _MAX_PARITY_ROWS)[parity] for parity in parity_rows for row in rows)
    inverse = ctypes.create_string_buffer(size * size)
    # Every square part of a Cauchy matrix has an inverse. The call overwrites its input.
    _isal().gf_invert_matrix(ctypes.create_string_buffer(matrix), inverse, size)
    return [inverse.raw[start : start + size] for start in range(0, size * size, size)]
