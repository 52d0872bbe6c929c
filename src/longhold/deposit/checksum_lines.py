"""Read one line of a checksum list, as md5sum, BSD's md5, OpenSSL, PowerShell and similar tools write it."""

import csv
import re
from typing import NamedTuple

_DIGEST = r"(?P<digest>[0-9a-fA-F]{32,128})"
_TAG = r"(?P<tag>(?i:MD|SHA|BLAKE|CRC|RMD|RIPEMD|SM|XXH|Adler)[\w/-]*)"
_BSD = re.compile(rf"[ \t]*(?P<escaped>\\)?{_TAG} ?\((?P<path>.+)\) ?= ?(?P<digest>[0-9a-fA-F]{{8,128}})\s*")
_FORMS = (
    _BSD,
    re.compile(rf"\s*{_DIGEST}\s*"),
    re.compile(r"\s*(?P<digest>(?:[0-9a-fA-F]{2} ){15,63}[0-9a-fA-F]{2})\s*"),  # An older certutil.
    re.compile(rf"[ \t]*(?P<escaped>\\)?{_DIGEST}(?: [ *^]|[ \t]+)(?P<path>.+)"),  # GNU, and `md5 -r`.
    re.compile(rf"\s*{_TAG}\s+{_DIGEST}\s+(?P<path>.+)"),  # The table of Get-FileHash.
)
_PATH_FIRST = re.compile(rf"(?P<path>.*?[^\s:=]) ?[:=]?[ \t]{{1,200}}{_DIGEST}\s*")
_SFV = re.compile(r"(?P<path>.*\S)[ \t]+(?P<digest>[0-9a-fA-F]{8})\s*")
_ESCAPE = re.compile(r"\\[\\nr]")
_ESCAPED = {"\\\\": "\\", "\\n": "\n", "\\r": "\r"}
# Comments, and what tools write around their checksums.
_FILLER = re.compile(
    r"\s*+(?:[#;]|%%%%|//|[-=\s,;]*$)|CertUtil:|\w+[ -](?i:hash) .*:\s*$|Hash: SHA\d+$|sep=.$"
    r"|-----(?:BEGIN|END) PGP"
)
_HEADING = re.compile(r"(?i)(?=.*(?:path|file|name)).*(?:hash|checksum|digest|md5|sha)")


class Line(NamedTuple):
    digest: str  # In lower case.
    path: str | None  # A file that has the checksum of one other file may not name that file.
    tag: str | None  # The name of the algorithm, as the line has it.


def parse_bsd(text: str) -> Line | None:
    """Read a line such as "MD5 (a.txt) = 9001..."."""
    found = _BSD.fullmatch(text)
    return _line(found) if found else None


def parse(text: str, is_sfv: bool = False) -> Line | None:
    if _FILLER.match(text):
        return None
    for form in (_SFV,) if is_sfv else _FORMS:
        if found := form.fullmatch(text):
            return _line(found)
    if row := _row(text):
        return row
    found = _PATH_FIRST.fullmatch(text)
    return _line(found) if found else None


def is_filler(text: str, is_before_checksums: bool) -> bool:
    """Return whether a line without a checksum is a comment, a heading or empty."""
    return bool(_FILLER.match(text) or (is_before_checksums and _HEADING.match(text[:200])))


def unescape(path: str) -> str:
    """Read the path in a line that begins with a backslash."""
    return _ESCAPE.sub(lambda found: _ESCAPED[found[0]], path)


def _line(found: re.Match[str]) -> Line:
    parts = found.groupdict()
    path = unescape(parts["path"]) if parts.get("escaped") else parts.get("path")
    return Line(parts["digest"].replace(" ", "").lower(), path, parts.get("tag"))


def _row(text: str) -> Line | None:
    """Read a row of a table, such as hashdeep, Export-Csv or a spreadsheet writes."""
    for delimiter in "\t;,":
        cells = [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter))]
        digests = [cell for cell in cells if re.fullmatch(_DIGEST, cell)]
        tags = [cell for cell in cells if re.fullmatch(_TAG, cell) and cell[-1].isdigit()]
        others = [cell for cell in cells if cell and cell not in digests and cell not in tags]
        if digests and others:
            tag = tags[0] if len(tags) == len(digests) == 1 else None
            return Line(max(digests, key=len).lower(), max(others, key=_likeness_to_path), tag)
    return None


def _likeness_to_path(cell: str) -> tuple[bool, bool, int]:
    has_letter = any(map(str.isalpha, cell))
    return has_letter and re.search(r"\.\w{1,8}\Z", cell) is not None, has_letter, len(cell)
