"""zstd in independent frames, followed by a seek table. This is zstd's "seekable format".

A marker with the frame's number precedes each frame but the first, so the frames can be found without the
table.
"""

import re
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
_USUAL_TABLE_SIZE = 2**14  # This much is read at first, which is enough for a pack of 500 MB.
_MARKER_START = _TABLE_START.pack(0x184D2A5D, 8)
_MARKER = re.compile(b"(?=%s(.{8}))" % re.escape(_MARKER_START), re.DOTALL)
_MARKER_SIZE = 16
_DAMAGED_FRAME = "a part of its compressed content is damaged"
_SKIP = 2**16  # The search passes over unreadable bytes in steps of this size.


def compress(chunks: Iterable[bytes]) -> Iterator[bytes]:
    compressor, entries = zstandard.ZstdCompressor(_LEVEL, write_checksum=True), bytearray()
    for number, piece in enumerate(in_pieces(chunks, repeat(FRAME))):
        if marker := _marker(number):
            yield marker
            entries += _ENTRY.pack(len(marker), 0)
        yield (frame := compressor.compress(piece))
        entries += _ENTRY.pack(len(frame), len(piece))
    footer = _FOOTER.pack(len(entries) // _ENTRY.size, 0, _SEEKABLE)
    yield _TABLE_START.pack(_SKIPPABLE, len(entries) + _FOOTER.size) + entries + footer


class Decompressor:
    """Reads ranges of the plain bytes. It raises `Damaged` before a frame that fails its checksum."""

    unit = FRAME

    def __init__(self, read: Read, stored_size: int) -> None:
        self._read = read
        self._last_frame = -1, b""  # Neighbouring files share a frame.
        sizes, self.size = _read_table(read, stored_size)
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
            self._last_frame = frame = (
                number,
                _decompress(decompressor, number, next(pieces, b""), plain_size),
            )
            yield frame


class FrameSearch:
    """Reads an object whose seek table is lost. It first reads the whole object to find the intact frames."""

    unit = FRAME

    def __init__(self, read: Read, stored_size: int) -> None:
        self._read = read
        self._found: dict[int, int] = {}  # The position of each intact frame, by its number.
        self.size = 0
        number: int | None
        position, number = 0, 0
        while position < stored_size:
            window = self._window(position)
            if number is not None and (frame := _first_frame(window)):
                self._found.setdefault(number, position)
                self.size = max(self.size, number * FRAME + len(frame[0]))
                position, window = position + frame[1], window[frame[1] :]
            position, number = _next_marker(window, position)

    def read(self, offset: int, size: int) -> Iterator[bytes]:
        end = min(offset + size, self.size)
        while offset < end:
            number, start = divmod(offset, FRAME)
            frame = number in self._found and _first_frame(self._window(self._found[number]))
            if not frame or not (plain := frame[0][start : start + end - offset]):
                raise Damaged(_DAMAGED_FRAME)
            offset += len(plain)
            yield plain

    def _window(self, position: int) -> bytes:
        """Return enough bytes for a frame and the next marker, or the bytes before a damaged part."""
        window = bytearray()
        with suppress(Damaged):
            for chunk in self._read(position, _MAX_STORED_FRAME + _MARKER_SIZE):
                window += chunk
        return bytes(window)


def _marker(number: int) -> bytes:
    return _MARKER_START + _ENTRY.pack(number, ~number & 0xFFFFFFFF) if number else b""


def _next_marker(window: bytes, position: int) -> tuple[int, int | None]:
    """Return the position after the window's first marker and its number, or else where to search next."""
    for found in _MARKER.finditer(window):
        if _MARKER_START + found[1] == _marker(number := _ENTRY.unpack(found[1])[0]):
            return position + found.start() + _MARKER_SIZE, number
    if len(window) >= _MARKER_SIZE:
        return position + len(window) - _MARKER_SIZE + 1, None
    return ((position + len(window)) // _SKIP + 1) * _SKIP, None


def _first_frame(window: bytes) -> tuple[bytes, int] | None:
    """Return the plain bytes and the stored size of the frame at the start, if it is intact."""
    stream = zstandard.ZstdDecompressor().decompressobj()
    with suppress(zstandard.ZstdError):
        if 0 < zstandard.frame_content_size(window) <= FRAME:
            plain = stream.decompress(window)
            return (plain, len(window) - len(stream.unused_data)) if stream.eof else None
    return None


def _decompress(
    decompressor: zstandard.ZstdDecompressor, number: int, stored: bytes | memoryview, size: int
) -> bytes:
    marker = _marker(number)
    frame = memoryview(stored)[len(marker) :]
    with suppress(zstandard.ZstdError):
        header = zstandard.get_frame_parameters(frame)
        if stored[: len(marker)] == marker and header.content_size == size and header.has_checksum:
            return decompressor.decompress(frame, allow_extra_data=False)
    raise Damaged(_DAMAGED_FRAME)


def _read_table(read: Read, stored_size: int) -> tuple["array[int]", int]:
    """Return the stored size of each frame with its marker, and the plain size of all.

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
    for place, (stored, plain) in enumerate(_ENTRY.iter_unpack(table[_TABLE_START.size : -_FOOTER.size])):
        if place % 2 and (stored, plain) == (_MARKER_SIZE, 0):
            continue
        if total % FRAME or not (0 < plain <= FRAME and 0 < stored <= _MAX_STORED_FRAME):
            raise damaged
        sizes.append(stored + _MARKER_SIZE * bool(sizes))
        total += plain
    if sum(sizes) + size != stored_size:
        raise damaged
    return sizes, total
