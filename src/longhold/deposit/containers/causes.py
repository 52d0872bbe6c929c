"""Find out why a file that is named like a container cannot be read."""

import os
import re
import struct

from longhold.deposit import unopened
from longhold.deposit.findings import PackageError

SEVEN_ZIP = b"7z\xbc\xaf\x27\x1c"
_SPLIT_ADVICE = "Unpack the parts together with a program such as 7-Zip, and deposit the resulting folder"

_ZIP_MEMBER, _ZIP_END, _ZIP64_LOCATOR = b"PK\x03\x04", b"PK\x05\x06", b"PK\x06\x07"
_FIRST_ZIP_PART = b"PK\x07\x08"
_ZIP_TAIL = 2**16 + 42  # The longest comment, the end record and the Zip64 locator.
_AGAIN = "Download or copy the file again"
_NOT_THE_FILE = "A download may have saved an error or sign-in page instead of the package. " + _AGAIN
_OTHER_FILES = {
    re.compile(rb"(?is)(\xef\xbb\xbf)?\s*(<[?!].*)?<(!doctype html|html|head|body|script|meta)"): (
        f"a web page (HTML). {_NOT_THE_FILE}"
    ),
    re.compile(rb'(\xef\xbb\xbf)?\s*(<\?xml|<Error>|\{\s*")'): f"XML or JSON text. {_NOT_THE_FILE}",
    re.compile(rb"version https://git-lfs"): "a Git LFS pointer. Fetch the real file with 'git lfs pull'",
    re.compile(rb"%PDF-"): "a PDF document. Correct the ending of its name",
    re.compile(rb"MZ"): "a Windows program, perhaps a self-extracting one. Deposit its unpacked files",
    re.compile(rb"\0{512}"): f"filled with zeros at its start, as an unfinished download is. {_AGAIN}",
}


def explain(descriptor: int) -> PackageError | None:
    """Return the cause, if the file's first or last bytes show it."""
    size, start = os.fstat(descriptor).st_size, os.pread(descriptor, 2**16, 0)
    if not size:
        return _bad(f"the file is empty. A download or copy may have failed. {_AGAIN}", "0 bytes")
    if start.startswith(SEVEN_ZIP):
        return _seven_zip_cause(start, size)
    kind = unopened.kind_by_content(start)
    if kind == "tar":
        return None
    tail = os.pread(descriptor, _ZIP_TAIL, max(0, size - _ZIP_TAIL))
    if cause := _zip_cause(start, tail, size):
        return cause
    if kind and kind not in unopened.OPENED_KINDS:
        why = f"the file is in the {kind} format, which longhold does not open. Deposit its unpacked files"
        return _bad(why, kind)
    for pattern, what in _OTHER_FILES.items():
        if pattern.match(start[:2048]):
            return _bad(f"the file is not a tar, zip or 7z file. It is {what}", start[:40])
    return None


def _seven_zip_cause(start: bytes, size: int) -> PackageError | None:
    whole = 32 + sum(struct.unpack_from("<QQ", start, 12)) if len(start) >= 32 else 32
    if size < whole:
        why = (
            f"the 7z file has only {size:,} of its {whole:,} bytes, so it was cut short or is the first "
            f"volume of a split 7z file. {_AGAIN}. If it is split, join all its volumes first"
        )
        return _bad(why, f"{size:,} bytes")
    if not any(start[8:32]):
        return _bad("the program that wrote the 7z file did not finish it. Create it again", "no header")
    return None


def _zip_cause(start: bytes, tail: bytes, size: int) -> PackageError | None:
    end = tail.rfind(_ZIP_END)
    has_end = 0 <= end <= len(tail) - 22
    locator = tail[max(0, end - 20) : end] if has_end else b""
    if is_zip64 := locator.startswith(_ZIP64_LOCATOR):
        parts = int.from_bytes(locator[16:], "little")
    else:
        parts = int.from_bytes(tail[end + 4 : end + 6], "little") + 1 if has_end else 0
    if parts > 1 or (start.startswith(_FIRST_ZIP_PART) and not has_end):
        of = f"the last of {parts:,} parts" if parts > 1 else "the first part"
        return _bad(f"the file is {of} of a split zip file (.z01, .z02 and so on). {_SPLIT_ADVICE}", of)
    if not start.startswith(_ZIP_MEMBER):
        if parts == 1 and not start.startswith(b"PK") and not unopened.kind_by_content(start):
            why = (
                "the file has other data before the zip data, as a self-extracting zip file has. Unpack it, "
                "and deposit the resulting folder"
            )
            return _bad(why, start[:40])
        return None
    if not has_end:
        why = (
            "the zip file ends before its list of contents, so it was cut short or is the first part of a "
            f"split zip file. {_AGAIN}. If it is split, join all its parts first"
        )
        return _bad(why, "no end record")
    if size > 2**32 + _ZIP_TAIL and not is_zip64:
        why = (
            "the zip file is larger than 4 GiB but does not end with the Zip64 records that such a file "
            "needs. Some versions of macOS write such files. Create the package again as a tar file"
        )
        return _bad(why, "no Zip64 records")
    return None


def _bad(why: str, found: object) -> PackageError:
    return PackageError("bad-container", None, why, "a whole tar, zip or 7z file", found)
