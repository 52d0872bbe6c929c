"""Read the lines of a bag's tag file, and check that the file is in the encoding that bagit.txt declares."""

import codecs
import io
from collections.abc import Iterator

from longhold.deposit.findings import PackageError
from longhold.deposit.inventory import Member
from longhold.deposit.sip import Sip
from longhold.util.names import as_text, is_unicode, show

_MAX_LINE = 2**16
_NOT_AS_DECLARED = "the file is not written in the character encoding that bagit.txt declares"


def read_lines(sip: Sip, file: Member, encoding: str) -> Iterator[tuple[int, str]]:
    """Yield each line that is not empty, with its number. Bytes that cannot be decoded are kept."""
    declared, family = show(encoding.removesuffix("-sig").upper()), codecs.lookup(encoding).name
    text, number, is_reported = io.TextIOWrapper(sip.open(file), encoding, "surrogateescape"), 0, False
    try:
        if family.startswith(("utf-16", "utf-32")) and file.size > 4 and 0 not in sip.read(file, 0, 4096):
            raise UnicodeError("one byte for each character, as in UTF-8")
        while line := text.readline(_MAX_LINE):
            number += 1
            if len(line) == _MAX_LINE:
                why = f"line {number} of the file is too long"
                raise PackageError("limit", file.path, why, f"under {_MAX_LINE:,} characters", "more")
            if "\0" in line:
                raise UnicodeError("NUL characters, as in UTF-16")
            line = line.rstrip("\n")
            if not (is_reported or line.isascii()) and (fault := _fault(line, family)):
                is_reported = True
                why = (
                    f"{_NOT_AS_DECLARED} ({declared}): line {number} {fault}. Names and words with such "
                    f"characters may not be found. To correct this, save the file as {declared}"
                )
                sip.findings.warn("tag-encoding", file.path, why, declared, line)
            if line.strip():
                yield number, line
    except UnicodeError as error:
        why = f"{_NOT_AS_DECLARED}. Save the file as {declared}"
        raise PackageError("bad-tag-file", file.path, why, declared, error) from error


def _fault(line: str, family: str) -> str | None:
    if not is_unicode(line):
        return "has bytes that are not valid in that encoding"
    # Any bytes are valid in these encodings, but their accented text is almost never valid UTF-8 too.
    is_single_byte = family.startswith(("iso8859", "cp125", "mac"))
    return "is written in UTF-8" if is_single_byte and is_unicode(as_text(line.encode(family))) else None
