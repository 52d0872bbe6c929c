"""Read a list of paths: one a line as editors save it, or ended by NULs as `find -print0` writes it."""

import codecs
import os
from collections.abc import Iterator
from io import BufferedIOBase

from longhold.errors import UsageError

MAX_PATH_LENGTH = 2**20


def read_path_list(stream: BufferedIOBase) -> Iterator[bytes]:
    rest = stream.read(MAX_PATH_LENGTH).removeprefix(codecs.BOM_UTF8)
    if rest.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UsageError("the list of paths is UTF-16", "Save it as UTF-8.")
    ends = (b"\0",) if b"\0" in rest else (b"\r", b"\n")
    while rest:
        more = stream.read(MAX_PATH_LENGTH)
        cut = max(map(rest.rfind, ends)) + 1 if more else len(rest)
        whole, rest = rest[:cut], rest[cut:]
        if len(rest) >= MAX_PATH_LENGTH:
            raise UsageError("the list of paths has a line of over 1 MiB", "Is it the right file?")
        yield from filter(None, whole.split(b"\0") if b"\0" in ends else map(_as_meant, whole.splitlines()))
        rest += more


def _as_meant(line: bytes) -> bytes:
    """Blanks around a line are part of the path only if there is such a file."""
    return line if line != line.strip() and os.path.lexists(line) else line.strip()
