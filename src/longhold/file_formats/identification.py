"""What is known about a file's format, which check fits the file, and what is doubtful about it."""

import re
from typing import NamedTuple

from longhold.config.formats import CheckName
from longhold.file_formats.findings import Problem

HEAD_SIZE = 4096


class Identification(NamedTuple):
    """siegfried's best match. Without a match, all fields are empty."""

    puid: str | None = None
    name: str = ""
    media_type: str = ""
    format_class: str = ""
    warning: str = ""

    @property
    def is_by_signature(self) -> bool:
        return self.puid is not None and not re.search(r"match on .* only", self.warning)


class Check(NamedTuple):
    name: CheckName
    expected: str
    extensions: frozenset[str]
    media_type: re.Pattern[str]
    start: re.Pattern[bytes]


def _check(name: CheckName, expected: str, extensions: str, media_type: str, start: bytes) -> Check:
    return Check(
        name, expected, frozenset(extensions.split()), re.compile(media_type), re.compile(start, re.DOTALL)
    )


_OFFICE = _check(
    "office",
    "an office file or e-book that opens",
    "docx docm dotx dotm xlsx xlsm xltx xltm pptx pptm potx potm ppsx ppsm odt ott ods ots odp otp odg epub",
    r"openxmlformats|macroEnabled|opendocument|epub",
    rb"PK\x03\x04",
)
_XML = _check(
    "xml", "well-formed XML", "xml", r"[/+]xml\b", rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\0?<\0?\?\0?x"
)
_CHECKS = (
    _check("pdf", "a PDF that opens", "pdf", r"/pdf", rb"\s*%PDF-"),
    _check("tiff", "a TIFF image that opens", "tif tiff", r"/tiff", rb"II[*+]\0|MM\0[*+]"),
    _check("jpeg", "a JPEG image that opens", "jpg jpeg jpe jfif", r"/jpeg", rb"\xff\xd8\xff"),
    _check("png", "a PNG image that opens", "png", r"/a?png", rb"\x89PNG"),
    _check("wav", "a complete WAV file", "wav", r"wav", rb"(RIF[FX]|RF64|BW64)....WAVE"),
    _OFFICE,
    _XML,
)

_EXTENSION = re.compile(rb"\.([A-Za-z0-9_+-]{1,20})\Z")
_CONTROL_BYTE = re.compile(rb"[\x00-\x06\x0e-\x19\x1c-\x1f]")
_UTF16_MARKS = b"\xff\xfe", b"\xfe\xff"
# Extensions that leave no doubt about what a file should hold.
_BINARY_EXTENSIONS = frozenset(
    {
        "doc",
        "xls",
        "ppt",
        "gif",
        "bmp",
        "jp2",
        "webp",
        "heic",
        "mp3",
        "mp4",
        "mov",
        "avi",
        "flac",
        "zip",
        "7z",
    }
).union(*(check.extensions for check in _CHECKS if check is not _XML))
_TEXT_EXTENSIONS = frozenset({"txt", "csv", "tsv", "xml", "json", "html", "htm", "md"})
# Many formats that PRONOM does not list are built on these: OLE2, SQLite, HDF5, ELF and Windows programs.
# The same is true of the class "Aggregate", which has zip, gzip and tar.
_CARRIERS = frozenset(
    {"x-fmt/411", *(f"fmt/{number}" for number in (111, 729, 286, 287, 807, 688, 689, 690, 691, 899, 900))}
)
_ZIP = "x-fmt/263"
_ENCRYPTED_OFFICE = "fmt/494"
_MEANT_TO_BE_EMPTY = frozenset({b"__init__.py", b"py.typed", b".gitkeep", b".keep", b".nojekyll"})


def extension_of(path: bytes) -> str:
    """A lock file of Microsoft Office, such as ~$report.docx, only borrows its extension, so it has none."""
    found = _EXTENSION.search(path)
    return found[1].decode().lower() if found and not path.rpartition(b"/")[2].startswith(b"~$") else ""


def is_meant_to_be_empty(path: bytes) -> bool:
    return path.rpartition(b"/")[2] in _MEANT_TO_BE_EMPTY


def check_for(match: Identification, extension: str, head: bytes) -> Check | None:
    """Choose by the first bytes or the extension too, because a damaged file often matches no signature."""
    if match.puid == _ENCRYPTED_OFFICE:
        return _OFFICE
    for check in _CHECKS:
        is_named = extension in check.extensions or check.media_type.search(match.media_type)
        # Every zip file begins like an office file.
        if check.start.match(head) and (is_named or not (match.is_by_signature or check is _OFFICE)):
            return check
    for check in _CHECKS:
        if extension in check.extensions and not match.is_by_signature:
            return check
    return None


def doubt_about(match: Identification, extension: str, head: bytes) -> Problem | None:
    """Return what is doubtful about the identification. Most text formats have no signature to miss."""
    is_text = head.startswith(_UTF16_MARKS) or not _CONTROL_BYTE.search(head)
    mismatch = Problem("mismatch", f"the format of a .{extension} file", f"{match.name} ({match.puid})")
    # PRONOM takes some BigTIFF files for another format, and some office files for plain zip files.
    begins_as_named = any(
        extension in check.extensions and check.start.match(head)
        for check in _CHECKS
        if check is not _OFFICE or match.puid == _ZIP
    )
    if match.is_by_signature:
        if (
            "extension mismatch" not in match.warning
            or begins_as_named
            or not extension
            or extension.isdigit()
        ):
            return None
        if is_text and match.media_type != "application/pdf":
            return mismatch if extension in _BINARY_EXTENSIONS else None
        if match.format_class == "Aggregate" or match.puid in _CARRIERS:
            return mismatch if extension in _BINARY_EXTENSIONS | _TEXT_EXTENSIONS else None
        return mismatch
    if is_text:
        return (
            mismatch._replace(found="text")
            if extension in _BINARY_EXTENSIONS and not begins_as_named
            else None
        )
    if match.puid:
        return Problem("weak", "a signature in the content", f"only the extension of {mismatch.found}")
    return Problem("unidentified")
