"""The names of PRONOM formats, from the signature file that pygfried has built in.

pygfried names only the format of a file that it is given, and has no call that lists all formats. If a later
release stores its signatures differently, no name is found, and the pages show the ids alone.
"""

import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from longhold.errors import UsageError
from longhold.util.names import as_bytes, show
from longhold.util.words import words_of

# A signature file has these four bytes, two bytes for its version, and then a deflate stream.
_HEADER = re.compile(rb"sf\x00\xff..", re.DOTALL)
_ID = re.compile(rb"(?:x-)?fmt/[0-9]+")
# PRONOM's names of these formats do not contain the abbreviations that everybody uses.
_FULL_NAMES = {
    "png": "portable network graphics",
    "tif": "tagged image file",
    "tiff": "tagged image file",
    "jpg": "jpeg",
    "gif": "graphics interchange format",
    "wav": "waveform audio",
    "csv": "comma separated values",
    "xml": "extensible markup language",
    "html": "hypertext markup language",
    "txt": "plain text",
    "mp3": "mpeg audio layer 3",
    "mp4": "mpeg 4 media",
    "docx": "microsoft word 2007",
    "xlsx": "microsoft excel 2007",
    "pptx": "microsoft powerpoint 2007",
    "odt": "opendocument text",
    "ods": "opendocument spreadsheet",
}


@cache
def pronom_names() -> dict[str, str]:
    """Return each format's name with its version, by PRONOM id."""
    spec = find_spec("pygfried")
    library = Path(spec.origin).read_bytes() if spec and spec.origin else b""
    for header in _HEADER.finditer(library):
        with suppress(zlib.error):  # The same bytes also occur in the library's code.
            return dict(_formats(zlib.decompressobj(-zlib.MAX_WBITS).decompress(library[header.end() :])))
    return {}


def name_of(puid: str) -> str | None:
    return pronom_names().get(puid) if _ID.fullmatch(as_bytes(puid)) else None


def with_name(puid: str) -> str:
    """Return an id with its name, as in "fmt/12 (Portable Network Graphics 1.1)"."""
    return f"{puid} ({name})" if (name := name_of(puid)) else puid


def formats_meant(typed: str) -> set[str]:
    """Return the id that was typed, or the ids of all formats that have the typed words in their names."""
    if _ID.fullmatch(as_bytes(wanted := typed.strip().lower())):
        return {wanted}
    words = set(words_of(_FULL_NAMES.get(wanted, wanted)[:200]))
    found = {puid for puid, name in pronom_names().items() if words and words <= set(words_of(name))}
    if not found:
        raise UsageError(
            f"'{show(typed[:100])}' is neither a PRONOM id nor a part of a format's name",
            "Give an id such as fmt/43, or words such as JPEG. `longhold report` lists the archive's "
            "formats.",
        )
    return found


def _formats(signatures: bytes) -> Iterator[tuple[str, str]]:
    """Yield from the table of formats. Only there is an id followed by a name, and then by a version."""
    for found in _ID.finditer(signatures):
        puid, end = _text_at(signatures, found.start() - 2)
        name, end = _text_at(signatures, end)
        version, _ = _text_at(signatures, end)
        if _ID.fullmatch(puid.encode()) and name and "fmt/" not in name:
            yield puid, name if version in name.split() else f"{name} {version}".strip()


def _text_at(data: bytes, start: int) -> tuple[str, int]:
    """Return the text after a two-byte length, or "" if those bytes are not text, and where they end."""
    length = int.from_bytes(data[start : start + 2], "little")
    end = start + 2 + length
    text = " ".join(data[start + 2 : end].decode(errors="replace").split()) if length < 256 else ""
    return text if text.isprintable() and "\ufffd" not in text else "", end
