"""The headers and names of tar members.

A common header is built by hand, several times faster than `tarfile` builds it. A name is escaped unless
every tar and BagIt tool handles it alike.
"""

import hashlib
import posixpath
import re
import tarfile
import unicodedata
import zlib

from longhold.util.names import as_text, is_control

BLOCK = 512

_FIELDS = b"%07o\0%07o\0%07o\0%011o\0%011o\0"
# From the type flag to the device numbers: a regular file, no link, no owner names.
_MIDDLE = b"0" + bytes(100) + b"ustar\x0000" + bytes(80)
_CONSTANT_SUM = sum(_MIDDLE) + sum(b" " * 8)
_MAX_ID = 8**7
_MAX_NUMBER = 8**11
# GNU tar warns about later dates. The index has the true time.
_LATEST = 2**40


def file_header(name: bytes, size: int, mode: int, uid: int, gid: int, mtime: int) -> bytes:
    # The file must be readable by whoever unpacks it, and never setuid.
    mode = mode & 0o777 | 0o400
    cut = name.find(b"/", -101) if len(name) > 100 else None
    if (
        (cut is None or 0 < cut <= 155)
        and name.isascii()
        and size < _MAX_NUMBER
        and 0 <= mtime < _MAX_NUMBER
        and uid < _MAX_ID
        and gid < _MAX_ID
    ):
        prefix, name = (b"", name) if cut is None else (name[:cut], name[cut + 1 :])
        fields = _FIELDS % (mode, uid, gid, size, mtime)
        # With a start value of 0, the low half of ADLER32 is the sum of the bytes. For ASCII, that sum stays
        # below the modulus.
        checksum = _CONSTANT_SUM + (zlib.adler32(name + fields + prefix, 0) & 0xFFFF)
        return b"%s%s%06o\0 %s%s" % (
            name.ljust(100, b"\0"),
            fields,
            checksum,
            _MIDDLE,
            prefix.ljust(167, b"\0"),
        )
    member = tarfile.TarInfo(name.decode())
    member.size, member.mode, member.uid, member.gid = size, mode, uid, gid
    member.mtime = min(max(mtime, 0), _LATEST)
    return member.tobuf(tarfile.PAX_FORMAT, "utf-8")


def padding(size: int) -> bytes:
    return bytes(-size % BLOCK)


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
    """Return a name for the content of a deleted file to which other entries still refer."""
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
