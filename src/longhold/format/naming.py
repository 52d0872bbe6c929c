"""The names of files inside a pack. A name is escaped unless every tar and BagIt tool handles it alike."""

import hashlib
import posixpath
import re
import unicodedata

from longhold.util.names import as_text, is_control

# This leaves room below PATH_MAX for the folder into which a pack is unpacked.
MAX_PATH = 3000
MAX_NAME = 255

_PLAIN_PATH = re.compile(rb"(?:/[ -$&-.0-\[\]-}]{1,255}+(?<! ))++")
_MARK = re.compile(r"~[0-9a-f]{32}~")
_LONG_PATHS = b"/long-path~" + b"0" * 32 + b"~/"


def payload_name(path: bytes) -> bytes:
    """Return the name, relative to the bag, under which the file at the absolute `path` is packed."""
    if len(path) <= MAX_PATH and _PLAIN_PATH.fullmatch(path):
        return b"data" + path
    packed = b"/".join(map(_component, path.split(b"/")))
    if len(packed) > MAX_PATH:
        packed = _LONG_PATHS + _escape(as_text(posixpath.basename(path)), path)
    return b"data" + packed


def nameless(offset: int) -> bytes:
    """Return a name for the content of a deleted file that still has other hard links."""
    return b"data/linked~%032x~" % offset


def _component(name: bytes) -> bytes:
    text = as_text(name)
    plain = (
        len(name) <= MAX_NAME
        and not any(map(_needs_escape, text))
        and text == text.rstrip()
        and unicodedata.is_normalized("NFC", text)
        # A real name that looks like an escaped name is escaped too, so that the two cannot collide.
        and not _MARK.search(text)
    )
    return name if plain else _escape(text, name)


def _needs_escape(char: str) -> bool:
    return char in "%\\" or is_control(char)


def _escape(text: str, unique: bytes) -> bytes:
    readable = "".join("_" if _needs_escape(char) else char for char in text).replace("~", "_")
    stem, ending = posixpath.splitext(unicodedata.normalize("NFC", readable))
    mark = hashlib.sha256(unique).hexdigest()[:32]
    return f"{stem[:40]}~{mark}~{ending[:12].rstrip()}".encode()
