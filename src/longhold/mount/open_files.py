"""Turn the kernel's small reads into few large reads of the archive, which checks every byte."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress

from longhold.errors import Damaged, TryAgain

_BLOCK = 2**20  # How much is fetched after a jump.
_BUFFER_BYTES = 4 * 2**20
# The archive reads and checks a file of up to this size whole, whichever part is asked for.
_SMALL_FILE = 4 * 2**20


class OpenFile:
    """The content of one file. Only one thread at a time may call `read` or `drop_buffers`.

    A file that is read in order from its start is one request to the archive, which then also checks its
    SHA-256 before it gives the last chunk.
    """

    def __init__(self, size: int, read_range: Callable[[range], Iterator[bytes]]) -> None:
        self._size = size
        self._read_range = read_range
        self._chunks: deque[tuple[int, memoryview]] = deque()  # Each with its offset, the oldest first.
        self._stream: Iterator[bytes] = iter(())
        self._position = 0  # The offset of the stream's next chunk.
        self._damage: Damaged | None = None

    def buffered(self, offset: int, size: int) -> bytes | memoryview | None:
        """Return the bytes if they are all in memory."""
        parts, stop = [], min(offset + size, self._size)
        while offset < stop:
            if not (part := self._part(offset, stop)):
                return None
            parts.append(part)
            offset += len(part)
        return parts[0] if len(parts) == 1 else b"".join(parts)

    def read(self, offset: int, size: int) -> bytes:
        parts, stop = [], min(offset + size, self._size)
        while offset < stop:
            if part := self._part(offset, stop):
                parts.append(part)
                offset += len(part)
            else:
                self._fetch_towards(offset)
        return b"".join(parts)

    def drop_buffers(self) -> None:
        self._chunks.clear()
        self._stream = iter(())

    def _part(self, offset: int, stop: int) -> memoryview | None:
        for start, chunk in reversed(self._chunks):
            if start <= offset < start + len(chunk):
                return chunk[offset - start : stop - start]
        return None

    def _fetch_towards(self, offset: int) -> None:
        # The kernel repeats a failed read. A new request for the rest would skip the SHA-256 that failed.
        if self._damage:
            raise Damaged(str(self._damage))
        try:
            chunk = self._next_chunk(offset)
        except Damaged as damage:
            self._damage = damage.with_traceback(None)
            raise
        self._chunks.append((self._position, memoryview(chunk)))
        self._position += len(chunk)
        while len(self._chunks) > 2 and sum(len(one) for _, one in self._chunks) > _BUFFER_BYTES:
            self._chunks.popleft()

    def _next_chunk(self, offset: int) -> bytes:
        # The kernel reads ahead with several requests, which may arrive out of order.
        is_in_order = 0 <= offset - self._position < _BLOCK
        if is_in_order:
            with suppress(StopIteration, TryAgain):  # A connection may have timed out while nobody read.
                return next(self._stream)
        start = 0 if self._size <= _SMALL_FILE else offset - offset % _BLOCK
        stop = self._size if is_in_order or not start else min(start + _BLOCK, self._size)
        self._stream, self._position = self._read_range(range(start, stop)), start
        return next(self._stream)
