"""Decode the names in a zip file. Windows writes them in a code page, and does not record which one."""

import re
import zipfile
import zlib
from collections.abc import Sequence

from longhold.deposit.findings import PackageError, quoted
from longhold.deposit.sip import Sip
from longhold.format.zip_fields import extra_fields
from longhold.util.names import as_text, is_unicode, show

UNIX_SYSTEMS = (3, 19)

_UTF8_FLAG = 0x800
_UNICODE_PATH = 0x7075
_STANDARD = "cp437"  # What the zip specification prescribes, and what `zipfile` decodes with.
_COMMON = ("cp850", "cp437", "cp852", "cp866", "cp932", "gbk")
# In Japanese and Chinese code pages, this backslash is half of a character, and does not end a folder.
_UNCLEAR_BACKSLASH = re.compile(rb"[\x80-\xff]\\")
_ADVICE = (
    "Deposit the file again with the code page of the computer that made it as the zip encoding "
    "(`--zip-encoding NAME`)"
)


class ZipNames:
    """Chooses one encoding for the names whose encoding the zip file does not state."""

    def __init__(self, sip: Sip, members: Sequence[zipfile.ZipInfo], site_encoding: str | None) -> None:
        unstated = [_written(member) for member in members if _stated_name(member) is None]
        self._encoding = _choose_encoding(sip, unstated, site_encoding) if unstated else _STANDARD

    def of(self, member: zipfile.ZipInfo) -> bytes:
        name = _stated_name(member)
        if name is None:
            name = _written(member).decode(self._encoding).encode()
        return name if member.create_system in UNIX_SYSTEMS else name.replace(b"\\", b"/")


def wrongly_marked(name: bytes) -> PackageError:
    why = (
        "the zip file marks this name as UTF-8, but the name is not valid UTF-8. Create the zip file again "
        "with another program"
    )
    return PackageError("zip-encoding", name, why, "UTF-8", name)


def _written(member: zipfile.ZipInfo) -> bytes:
    return member.orig_filename.encode("utf-8" if member.flag_bits & _UTF8_FLAG else _STANDARD)


def _stated_name(member: zipfile.ZipInfo) -> bytes | None:
    """Return the name in UTF-8, or None if the member does not say how its name is encoded."""
    written = _written(member)
    if member.flag_bits & _UTF8_FLAG:
        return written
    field = extra_fields(member.extra).get(_UNICODE_PATH, b"")
    # The CRC differs if a program that does not know the field has renamed the member.
    if field[5:] and field[1:5] == zlib.crc32(written).to_bytes(4, "little") and _is_utf8(field[5:]):
        return field[5:]
    # macOS and Linux have UTF-8 names, which their tools write without the flag.
    if written.isascii() or (member.create_system in UNIX_SYSTEMS and _is_utf8(written)):
        return written
    return None


def _choose_encoding(sip: Sip, names: list[bytes], site_encoding: str | None) -> str:
    not_utf8 = next((name for name in names if not _is_utf8(name)), None)
    if not_utf8 is None and not sip.options.zip_encoding:
        why = (
            "the zip file does not say how its names are encoded. They are valid UTF-8 and were read as "
            f"such, for example {quoted(names[0])}. If that name is wrong, deposit the file again with the "
            "code page of the computer that made it as the zip encoding (`--zip-encoding NAME`)"
        )
        sip.findings.warn("zip-encoding", None, why)
        return "utf-8"
    if encoding := sip.options.zip_encoding or site_encoding:
        if wrong := next((name for name in names if _decoded(name, encoding) is None), None):
            why = (
                f"a name in the zip file cannot be read in the zip encoding {show(encoding)}. {_ADVICE}. "
                f"{_readings(wrong)}"
            )
            raise PackageError("zip-encoding", None, why, encoding, wrong)
        example = quoted(names[0].decode(encoding))
        why = f"the names in the zip file were read in the encoding {show(encoding)}, for example {example}"
        sip.findings.warn("zip-encoding", None, why)
        return encoding
    assert not_utf8
    why = (
        "the names in the zip file are in a local code page, and the file does not say which one. "
        f"{_ADVICE}. {_readings(not_utf8)}"
    )
    sip.doubt_about_names = PackageError("zip-encoding", None, why, "names in UTF-8", not_utf8)
    if any(map(_UNCLEAR_BACKSLASH.search, names)):
        raise sip.doubt_about_names
    return _STANDARD


def _readings(name: bytes) -> str:
    """Show one name in the common code pages, so that the depositor can recognise the right one."""
    last = next(part for part in reversed(name.split(b"/")) if not part.isascii())
    readings: dict[str, list[str]] = {}
    for encoding in _COMMON:
        if (text := _decoded(last, encoding)) and text.isprintable():
            readings.setdefault(text, []).append(encoding)
    listed = (f"{quoted(text)} in {' or '.join(encodings)}" for text, encodings in readings.items())
    return f"One of the names would be {', '.join(listed)}"


def _decoded(name: bytes, encoding: str) -> str | None:
    try:
        text = name.decode(encoding)
    except UnicodeError:
        return None
    return text if is_unicode(text) else None


def _is_utf8(name: bytes) -> bool:
    return is_unicode(as_text(name))
