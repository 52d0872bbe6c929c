"""Recognise a producer's checksum list by its name, and read the checksums in it."""

import codecs
import io
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from longhold.deposit import checksum_lines, fixity
from longhold.deposit.findings import quoted
from longhold.deposit.inventory import Member
from longhold.deposit.sip import Sip
from longhold.util.names import as_bytes, as_text, split
from longhold.util.units import count

_ALGORITHM = (
    r"md5|sha3?[-_]?(?:1|224|256|384|512)|b2(?=sum)|b3(?=sum)|blake(?:2[bs]?|3)|crc(?:32|64)|xxh\d+|sfv"
)
_WORD = rf"(?:(?:{_ALGORITHM})[-_]?(?:sums?|hash(?:es)?)?|shasums?\d*|c(?:hec)?k[-_]?sums?|hashes|hashdeep)"
_SIDECAR = rf"\.(?:{_WORD}|sha|hash|digests?)"
# Some of these are not text, and are recognised only in order to report that they were not checked.
_ENDINGS = r"txt|csv|tsv|lst|list|log|asc|xml|json|xlsx?|ods"
_LIST_NAME = re.compile(
    rf"(?:(?:\A|[\W_]){_WORD}(?:[-_ ][^.]*|(?:[\W_].*)?\.(?:{_ENDINGS}))?|{_SIDECAR}|\.mhl)\Z", re.IGNORECASE
)
_NAMED_ALGORITHM = re.compile(rf"(?:\A|[\W_])({_ALGORITHM})", re.IGNORECASE)
_SIDECAR_ENDING = re.compile(rf"{_SIDECAR}(?:\.txt)?\Z".encode(), re.IGNORECASE)
# The number of digits tells the algorithm, unless the list or the line names one of another family.
_BY_LENGTH = {32: "md5", 40: "sha1", 56: "sha224", 64: "sha256", 96: "sha384", 128: "sha512"}
_BYTE_ORDER_MARKS = {codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_SIGNATURE = "-----BEGIN PGP SIGNATURE-----"
_MAX_LINE = 2**14
_MAX_UNREAD = 1000  # A file that begins with this many other lines is not a checksum list.


class Listed(NamedTuple):
    paths: tuple[bytes, ...]  # What the list may mean, the likeliest first. Empty if it names no file.
    algorithm: str
    digest: str


def is_list(sip: Sip, file: Member) -> bool:
    return bool(_LIST_NAME.search(as_text(split(file.path)[1]))) and not sip.is_litter(file)


def sidecar_stem(file: Member) -> bytes | None:
    """Return the path without its checksum ending, such as a.tif for a.tif.md5."""
    ending = _SIDECAR_ENDING.search(file.path)
    return file.path[: ending.start()] if ending else None


def read(sip: Sip, file: Member) -> Iterator[Listed]:
    """Yield the list's checksums, and then report the lines that could not be used."""
    names = _NAMED_ALGORITHM.findall(as_text(split(file.path)[1]))
    named = names[-1].lower() if names else None
    is_sfv, used, unread, first = named in ("sfv", "crc32"), 0, 0, ""
    for number, text in enumerate(_lines(sip, file), 1):
        line = checksum_lines.parse(text, is_sfv) if "\0" not in text else None
        if line and (algorithm := _algorithm(line.tag or ("crc32" if is_sfv else named), line.digest)):
            used += 1
            yield Listed(_spellings(line.path), algorithm, line.digest)
        elif line or not checksum_lines.is_filler(text, not used):
            unread, first = unread + 1, first or f"line {number}, {quoted(text[:150])}"
            if not used and unread == _MAX_UNREAD:
                break
    if not used:
        why = (
            "the file is named like a checksum list, but has no checksums in a form or of an algorithm "
            "that longhold reads. It is archived, but no file was checked against it"
        )
        sip.findings.warn("list-not-checked", file.path, why)
    elif unread:
        why = (
            f"{count(unread, 'line')} of the checksum list could not be read as a supported checksum and a "
            f"path, so nothing was checked against such lines. The first is {first}"
        )
        sip.findings.warn("list-not-checked", file.path, why)


def _lines(sip: Sip, file: Member) -> Iterator[str]:
    encoding = _BYTE_ORDER_MARKS.get(sip.read(file, 0, 2), "utf-8-sig")
    errors = "replace" if encoding == "utf-16" else "surrogateescape"
    with io.TextIOWrapper(sip.open(file), encoding, errors) as text:
        for line in iter(partial(text.readline, _MAX_LINE), ""):
            if line.startswith(_SIGNATURE):
                return
            yield line.rstrip("\n").lstrip("\ufeff")  # Lists that were joined have a mark at each join.


def _algorithm(named: str | None, digest: str) -> str | None:
    algorithm = fixity.algorithm_named(named or "")
    if not named or algorithm in _BY_LENGTH.values():
        return _BY_LENGTH.get(len(digest))
    return algorithm if algorithm and len(fixity.ALGORITHMS[algorithm]().hexdigest()) == len(digest) else None


def _spellings(path: str | None) -> tuple[bytes, ...]:
    if path is None or path.strip() in ("", "-"):  # "-" is the standard input.
        return ()
    trimmed = path.strip().strip('"')
    return tuple(dict.fromkeys(map(as_bytes, (path, trimmed, trimmed.replace("\\", "/")))))
