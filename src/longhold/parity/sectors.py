"""Read from a medium that may have bad sectors, or an object that may be cut short."""

from collections.abc import Callable, Iterator

from longhold.errors import ObjectMissing, StoreError
from longhold.format.parity import BLOCK
from longhold.stores.base import CHUNK_SIZE

# Yields the bytes at an offset, up to a size. It raises what a store raises.
Read = Callable[[int, int], Iterator[bytes]]

_SMALLER_STEP = {CHUNK_SIZE: 16 * BLOCK, 16 * BLOCK: BLOCK}


class SectorReader:
    """Gives zeros in place of whatever cannot be read. It raises only for an outage or a missing object."""

    def __init__(self, read: Read) -> None:
        self.error: StoreError | None = None  # The latest I/O error.
        self.first_unreadable = 2**63  # The lowest offset at which a sector could not be read.
        self._read = read

    def read_all(self, offset: int, size: int) -> bytes:
        return b"".join(self.chunks(offset, size))

    def chunks(self, offset: int, size: int) -> Iterator[bytes]:
        """Yield exactly `size` bytes. Each chunk but the last has `CHUNK_SIZE` bytes."""
        end = offset + size
        while offset < end:
            try:
                for chunk in in_even_chunks(self._read(offset, end - offset), end - offset):
                    offset += len(chunk)
                    yield chunk
            except ObjectMissing:
                raise
            except StoreError as error:
                self.error, size = error, min(CHUNK_SIZE, end - offset)
                yield self._around_errors(offset, offset + size, _SMALLER_STEP[CHUNK_SIZE])
                offset += size

    def _around_errors(self, start: int, end: int, step: int) -> bytes:
        pieces = []
        for boundary in range(start - start % step, end, step):
            first, last = max(boundary, start), min(boundary + step, end)
            try:
                piece = b"".join(self._read(first, last - first))
            except ObjectMissing:
                raise
            except StoreError:
                if step == BLOCK:
                    piece, self.first_unreadable = b"", min(first, self.first_unreadable)
                else:
                    piece = self._around_errors(first, last, _SMALLER_STEP[step])
            pieces.append(piece.ljust(last - first, b"\0"))
        return b"".join(pieces)


def in_even_chunks(chunks: Iterator[bytes], size: int) -> Iterator[bytes]:
    """Yield `size` bytes in chunks of `CHUNK_SIZE`, filled up with zeros if `chunks` ends early."""
    pending = b""
    for chunk in chunks:
        pending += chunk
        whole = len(pending) - len(pending) % CHUNK_SIZE
        yield from (pending[start : start + CHUNK_SIZE] for start in range(0, whole, CHUNK_SIZE))
        pending, size = pending[whole:], size - whole
    for left in range(size, 0, -CHUNK_SIZE):
        yield pending.ljust(min(left, CHUNK_SIZE), b"\0")
        pending = b""
