"""zstd in independent frames, followed by a seek table. This is zstd's "seekable format"."""

import struct
from array import array
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, repeat

import zstandard

from longhold.errors import Damaged
from longhold.parity.sectors import Read
from longhold.util.iterate import in_pieces

FRAME = 2**19  # The plain size of each frame but the last. A read decompresses whole frames.
_LEVEL = 3  # At this level, zstd passes over data that does not compress at several GB per second.
_MAX_STORED_FRAME = FRAME + FRAME // 128

_TABLE_START = struct.Struct("<II")  # The magic number of a skippable frame, and the size of the rest.
_ENTRY = struct.Struct("<II")  # The stored and the plain size of a frame.
_FOOTER = struct.Struct("<IBI")  # The number of frames, flags, and a magic number.
_SKIPPABLE, _SEEKABLE = 0x184D2A5E, 0x8F92EAB1
_USUAL_TABLE_SIZE = 2**13  # This much is read at first, which is enough for a pack of 500 MB.


def compress(chunks: Iterable[bytes]) -> Iterator[bytes]:
    compressor, entries = zstandard.ZstdCompressor(_LEVEL, write_checksum=True), bytearray()
    for piece in in_pieces(chunks, repeat(FRAME)):
        yield (frame := compressor.compress(piece))
        entries += _ENTRY.pack(len(frame), len(piece))
    footer = _FOOTER.pack(len(entries) // _ENTRY.size, 0, _SEEKABLE)
    yield _TABLE_START.pack(_SKIPPABLE, len(entries) + _FOOTER.size) + entries + footer


class Decompressor:
    """Reads ranges of the plain bytes. It raises `Damaged` before a frame that fails its checksum."""

    unit = FRAME

    def __init__(self, read: Read, stored_size: int, may_search: bool = False) -> None:
        """With `may_search`, a lost seek table costs a read of the whole object instead of an error."""
        self._read = read
        self._last_frame = -1, b""  # Neighbouring files share a frame.
        try:
            sizes, self.size = _read_table(read, stored_size)
        except Damaged:
            if not may_search:
                raise
            sizes, self.size = _search_frames(read, stored_size)
        self._starts = array("Q", accumulate(sizes, initial=0))

    def read(self, offset: int, size: int) -> Iterator[bytes]:
        if (end := min(offset + size, self.size)) > offset:
            for number, plain in self._frames(range(offset // FRAME, -(-end // FRAME))):
                yield plain[max(offset - number * FRAME, 0) : end - number * FRAME]

    def _frames(self, numbers: range) -> Iterator[tuple[int, bytes]]:
        if (cached := self._last_frame)[0] == numbers.start:
            yield cached
            if not (numbers := numbers[1:]):
                return
        starts, decompressor = self._starts, zstandard.ZstdDecompressor()
        stored = self._read(starts[numbers.start], starts[numbers.stop] - starts[numbers.start])
        pieces = in_pieces(stored, (starts[number + 1] - starts[number] for number in numbers))
        for number in numbers:
            plain_size = min(FRAME, self.size - number * FRAME)
            self._last_frame = frame = number, _decompress(decompressor, next(pieces, b""), plain_size)
            yield frame


def _decompress(decompressor: zstandard.ZstdDecompressor, frame: bytes | memoryview, size: int) -> bytes:
    with suppress(zstandard.ZstdError):
        header = zstandard.get_frame_parameters(frame)
        if header.content_size == size and header.has_checksum:
            return decompressor.decompress(frame, allow_extra_data=False)
    raise Damaged("a part of its compressed content is damaged")


def _read_table(read: Read, stored_size: int) -> tuple["array[int]", int]:
    """Return the stored size of each frame, and the plain size of all.

    The table has no checksum. It is accepted only if its sizes add up, and each frame is checked by itself.
    """
    damaged = Damaged("the table of its compressed parts is damaged")

    def read_end(size: int) -> bytes:
        if not 0 <= size <= stored_size or len(end := b"".join(read(stored_size - size, size))) != size:
            raise damaged
        return end

    table = read_end(max(min(_USUAL_TABLE_SIZE, stored_size), _FOOTER.size))
    frames, *rest = _FOOTER.unpack(table[-_FOOTER.size :])
    size = _TABLE_START.size + frames * _ENTRY.size + _FOOTER.size
    start = (
        table[-size:] if size <= len(table) else b"".join(read(max(stored_size - size, 0), _TABLE_START.size))
    )
    if rest != [0, _SEEKABLE] or not start.startswith(
        _TABLE_START.pack(_SKIPPABLE, size - _TABLE_START.size)
    ):
        raise damaged
    table = table[-size:] if size <= len(table) else read_end(size)
    sizes, total = array("I"), 0
    for stored, plain in _ENTRY.iter_unpack(table[_TABLE_START.size : -_FOOTER.size]):
        if total % FRAME or not (0 < plain <= FRAME and 0 < stored <= _MAX_STORED_FRAME):
            raise damaged
        sizes.append(stored)
        total += plain
    if sum(sizes) + size != stored_size:
        raise damaged
    return sizes, total


def _search_frames(read: Read, stored_size: int) -> tuple["array[int]", int]:
    """Like `_read_table`, for the frames before the first damaged one."""
    sizes, position, total = array("I"), 0, 0
    while total % FRAME == 0 and position < stored_size:
        window, stream = bytearray(), zstandard.ZstdDecompressor().decompressobj()
        with suppress(Damaged):
            for chunk in read(position, _MAX_STORED_FRAME):
                window += chunk
        with suppress(zstandard.ZstdError):
            if 0 < zstandard.frame_content_size(window) <= FRAME:
                plain = stream.decompress(window)
        if not stream.eof:
            break
        sizes.append(len(window) - len(stream.unused_data))
        position, total = position + sizes[-1], total + len(plain)
    return sizes, total
