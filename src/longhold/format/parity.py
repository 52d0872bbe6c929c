"""The layout of a parity file, which holds the block checksums and the Reed-Solomon parity of one object.

The object's blocks fill a grid row by row, and each column has parity blocks of its own. One long run of
damage is therefore spread over all columns. docs/format.md has the full specification.
"""

import hashlib
import struct
from collections.abc import Sequence
from typing import NamedTuple

from zlib_ng import zlib_ng

BLOCK = 4096
SECTIONS = 2  # Each section has all checksums and half of the parity, so one is enough to heal with.
MAX_ROWS = 252
CHECKSUMS_PER_PAGE = 1011

_MAGIC = b"LHPARITY"
_HEADER = struct.Struct(">24sQIIII")
_CHECKSUM = 4
# Above this size the parity is computed in a temporary file, where fewer and longer rows are quicker.
_LARGE = 2400 * 2**20


class ParityGrid(NamedTuple):
    size: int  # Of the object.
    columns: int
    parity_rows: int  # In each section.

    @property
    def block_size(self) -> int:
        return min(self.size, BLOCK)

    @property
    def blocks(self) -> int:
        return _ceil(self.size, BLOCK)

    @property
    def rows(self) -> int:
        return _ceil(self.blocks, self.columns)

    @property
    def checksums(self) -> int:
        """How many checksums a section has: one for each block of the object and of its own parity."""
        return self.blocks + self.parity_rows * self.columns

    @property
    def pages(self) -> int:
        return _ceil(self.checksums, CHECKSUMS_PER_PAGE)

    @property
    def table_size(self) -> int:
        return self.pages * (_HEADER.size + _CHECKSUM) + self.checksums * _CHECKSUM

    @property
    def row_size(self) -> int:
        return self.columns * self.block_size

    @property
    def padding(self) -> int:
        return -(self.table_size + self.parity_rows * self.row_size) % BLOCK

    @property
    def section_size(self) -> int:
        return self.table_size + self.parity_rows * self.row_size + self.padding

    @property
    def file_size(self) -> int:
        return SECTIONS * self.section_size

    def page_offset(self, section: int, page: int) -> int:
        return section * self.section_size + page * BLOCK

    def parity_offset(self, row: int, column: int) -> int:
        """Return the offset of a parity block. The rows of the second section follow those of the first."""
        section, own_row = divmod(row, self.parity_rows)
        start = section * self.section_size + self.table_size
        return start + own_row * self.row_size + column * self.block_size


def grid_for(size: int, percent: int) -> ParityGrid:
    """Return the grid whose parity takes this share of an object of this size."""
    parity_rows = 1 if percent == 1 or size * percent > 2 * _LARGE else 2
    return ParityGrid(size, _ceil(_ceil(size, BLOCK) * percent, 100 * SECTIONS * parity_rows), parity_rows)


def is_close_to(grid: ParityGrid, percent: int) -> bool:
    """Return whether a grid that was planned for another size gives about the wanted share of parity."""
    ideal = grid_for(grid.size, percent)
    actual, wanted = (some.columns * some.parity_rows for some in (grid, ideal))
    return grid.rows <= MAX_ROWS and 5 * abs(actual - wanted) <= wanted


class ChecksumPage(NamedTuple):
    """A part of a section's checksums. Every page describes the whole file, so any one of them is enough."""

    grid: ParityGrid
    adler32: int  # Of the object.
    offset: int  # In the parity file.
    checksums: Sequence[int]


def signature_of(key: str) -> bytes:
    """Return the bytes with which each page begins. They tie the parity to the object with this key."""
    return _MAGIC + hashlib.sha256(key.encode()).digest()[:16]


def encode_page(signature: bytes, grid: ParityGrid, adler32: int, offset: int, checksums: bytes) -> bytes:
    body = _HEADER.pack(signature, grid.size, adler32, grid.columns, grid.parity_rows, offset // BLOCK)
    return body + checksums + zlib_ng.crc32(body + checksums).to_bytes(_CHECKSUM)


def decode_page(signature: bytes, content: bytes) -> ChecksumPage | None:
    """Return the page at the start of `content`, or None if no valid page is there."""
    if len(content) < _HEADER.size or not content.startswith(signature):
        return None
    _, size, adler32, columns, parity_rows, place = _HEADER.unpack_from(content)
    grid = ParityGrid(size, columns, parity_rows)
    if not (0 < columns <= grid.blocks and parity_rows in (1, 2) and grid.rows <= MAX_ROWS):
        return None
    section, offset = divmod(place * BLOCK, grid.section_size)
    count = min(grid.checksums - offset // BLOCK * CHECKSUMS_PER_PAGE, CHECKSUMS_PER_PAGE)
    end = _HEADER.size + count * _CHECKSUM
    if section >= SECTIONS or count <= 0:
        return None
    if content[end : end + _CHECKSUM] != zlib_ng.crc32(content[:end]).to_bytes(_CHECKSUM):
        return None
    return ChecksumPage(grid, adler32, place * BLOCK, struct.unpack_from(f">{count}I", content, _HEADER.size))


def checksums_of(content: bytes | memoryview, block_size: int = BLOCK) -> list[int]:
    view, crc32 = memoryview(content), zlib_ng.crc32
    return [crc32(view[start : start + block_size]) for start in range(0, len(content), block_size)]


def encode_checksums(checksums: Sequence[int]) -> bytes:
    return struct.pack(f">{len(checksums)}I", *checksums)


def _ceil(number: int, unit: int) -> int:
    return -(-number // unit)
