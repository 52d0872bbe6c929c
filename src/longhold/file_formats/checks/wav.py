"""Check that a WAV file has a usable format chunk and all the bytes that its chunks declare.

Python's `wave` module refuses float and RF64 files, so this module walks the chunks itself.
"""

import os
import struct
from importlib.metadata import version
from typing import BinaryIO

from longhold.file_formats.checks import Broken, Unsupported

TOOLS = [f"the WAV check of longhold {version('longhold')}"]

_SEE_DS64 = 0xFFFFFFFF
# A program that writes to a pipe cannot go back to state the length, and puts one of these in its place.
_OPEN_ENDED = {0xFFFFFFFF, 0x7FFFFFFF, 0x80000000, *range(0x7FFFEF00, 0x7FFFF001)}


def check(file: BinaryIO) -> None:
    size = os.fstat(file.fileno()).st_size
    header = file.read(12)
    if header[:4] not in (b"RIFF", b"RIFX", b"RF64", b"BW64") or header[8:] != b"WAVE":
        raise Broken("no WAV header")
    try:
        _walk(file, ">" if header[:4] == b"RIFX" else "<", size)
    except struct.error as error:
        raise Broken("a header that is cut short") from error


def _walk(file: BinaryIO, order: str, size: int) -> None:
    file.seek(4)
    end, position = struct.unpack(f"{order}I", file.read(4))[0] + 8, 12
    long_length = None
    missing = {b"fmt ", b"data"}
    # What follows the declared end, such as a music player's tag, is not part of the WAV file.
    while position + 8 <= (size if missing else min(size, end)):
        file.seek(position)
        name, length = struct.unpack(f"{order}4sI", file.read(8))
        if not missing and not name.replace(b" ", b"").isalnum():
            break  # Some programs leave out the byte that pads the audio to an even length.
        if name == b"ds64":
            declared, long_length = struct.unpack("<QQ", file.read(16))
            end = declared + 8
        elif name == b"fmt ":
            _, channels, rate, _, frame_size = struct.unpack(f"{order}HHIIH", file.read(min(length, 14)))
            if not (channels and rate and frame_size):
                raise Broken("a format without channels, a sample rate or a sample size")
        elif name == b"data" and length == _SEE_DS64 and long_length is not None:
            length = long_length
        is_cut_short = position + 8 + length > size
        is_unstated = (length in _OPEN_ENDED and is_cut_short) or (length == 0 and end <= position + 8 < size)
        if name == b"data" and is_unstated:
            raise Unsupported("that the header does not state the length of the audio")
        if is_cut_short:
            what = "the audio" if name == b"data" else "a chunk"
            raise Broken(f"that {what} has only {size - position - 8:,} of its {length:,} bytes")
        missing.discard(name)
        position += 8 + length + length % 2
    if missing:
        raise Broken("no audio" if b"data" in missing else "no description of the audio's format")
    if end > size + 8:  # Some programs wrongly count the first eight bytes too.
        raise Broken(f"only {size:,} of the {end:,} bytes that the header declares")
