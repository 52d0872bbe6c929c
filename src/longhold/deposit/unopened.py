"""Recognise containers that are archived as single files, so that nobody thinks their content was checked."""

import re

from longhold.deposit.inventory import Member
from longhold.deposit.repeated import Repeated
from longhold.deposit.sip import Sip
from longhold.util.names import split

# The offset and the bytes that mark each kind. A tar comes first, since it begins with any file's name.
_SIGNATURES = {
    "tar": (257, b"ustar"),
    "zip": (0, b"PK\x03\x04"),
    "7z": (0, b"7z\xbc\xaf\x27\x1c"),
    "RAR": (0, b"Rar!\x1a\x07"),
    "gzip": (0, b"\x1f\x8b\x08"),
    "bzip2": (4, b"1AY&SY"),
    "xz": (0, b"\xfd7zXZ\0"),
    "Zstandard": (0, b"\x28\xb5\x2f\xfd"),
    "LZ4": (0, b"\x04\x22\x4d\x18"),
    "lzip": (0, b"LZIP\x01"),
    "Unix compress": (0, b"\x1f\x9d\x90"),
    "Cabinet": (0, b"MSCF\0\0\0\0"),
    "ISO disc image": (32769, b"CD001"),
}
_SIGNATURES_END = 32774
COMPRESSIONS = ("gzip", "bzip2", "xz", "Zstandard")
OPENED_KINDS = ("tar", "zip", "7z", *COMPRESSIONS)
# Many document formats, such as docx, epub and svgz, are built on these.
_USED_BY_DOCUMENTS = ("zip", *COMPRESSIONS, "LZ4")

_CONTAINER = re.compile(
    rb"\.(zipx?|7z|rar|tar|t[gblx]z|tbz2|tzst|gz|bz2|xz|zstd?|lz4?|lzma|tar\.(?:z|lzo|br)|cab|arj|lha|lzh"
    rb"|cpio|sitx?|xar|iso|dmg|wim|vhdx?|vmdk|squashfs)\Z",
    re.IGNORECASE,
)
_PART = re.compile(
    rb"\.(z\d\d|part\d+\.rar|(zip|7z|rar|tar|tgz|gz|bz2|xz|zst)[._-](part[._-]?)?(\d{2,4}|a[a-z]))\Z",
    re.IGNORECASE,
)
_UNFINISHED = re.compile(rb"\.(crdownload|(zip|7z|tar|tgz|gz)\.(part|partial|filepart|download))\Z", re.I)


def kind_by_content(start: bytes) -> str | None:
    return next((kind for kind, (at, mark) in _SIGNATURES.items() if start.startswith(mark, at)), None)


def kind_by_name(name: bytes) -> str | None:
    """Return what the name says that the file is, such as "a container (.rar)"."""
    if _PART.search(name):
        return "one part of a split container"
    if _UNFINISHED.search(name):
        return "an unfinished download"
    ending = _CONTAINER.search(name)
    return f"a container ({ending[0].decode().lower()})" if ending else None


def report_unopened(sip: Sip) -> None:
    is_alone = sip.inventory.totals()[0] == 1
    with Repeated(sip.findings.warn, "not-opened", "archived as unopened containers") as report:
        for file in sip.inventory.files():
            if (kind := _kind_of(sip, file, is_alone)) and file.size and not sip.is_litter(file):
                why = (
                    f"the file is {kind}. It is archived as it is, without being opened, so the files inside "
                    "it were not checked or listed. To have them checked, deposit the unpacked files"
                )
                report(file.path, why)


def _kind_of(sip: Sip, file: Member, is_alone: bool) -> str | None:
    name = split(file.path)[1]
    if kind := kind_by_name(name):
        return kind
    has_ending = b"." in name
    if has_ending and not is_alone:
        return None
    kind = kind_by_content(sip.read(file, 0, _SIGNATURES_END))
    return f"a container ({kind})" if kind and not (has_ending and kind in _USED_BY_DOCUMENTS) else None
