"""Helpers for the profiles that are based on METS."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from longhold.deposit import fixity, xml
from longhold.deposit.findings import PackageError, quoted
from longhold.deposit.inventory import ManifestEntry, Member
from longhold.deposit.profiles.base import Inspection, is_number
from longhold.deposit.sip import Sip
from longhold.deposit.xml import Element
from longhold.util.names import show

NS = "{http://www.loc.gov/METS/}"
HREF = "{http://www.w3.org/1999/xlink}href"
FILE, FILE_GROUP, DESCRIPTION = f"{NS}file", f"{NS}fileGrp", f"{NS}dmdSec"
ADMINISTRATIVE = tuple(f"{NS}{name}MD" for name in ("tech", "rights", "source", "digiprov"))

LOCATION = f"{NS}FLocat"
# These elements can occur once for each file, so they must not accumulate in memory.
_PARTS = (
    FILE,
    FILE_GROUP,
    DESCRIPTION,
    *ADMINISTRATIVE,
    *(f"{NS}{name}" for name in ("amdSec", "div", "fptr", "mptr", "smLink", "altRecordID")),
)
_NAMES = (b"mets.xml", b"METS.xml", b"Mets.xml", b"METS.XML", b"mets.XML")
_FILE_SCHEME = re.compile(r"file:/*", re.IGNORECASE)
_NOT_A_PATH = re.compile(r"(?!file:)[a-z][a-z0-9+.-]+:|#|//", re.IGNORECASE)
_IDENTIFIER_TYPES = {"ARK", "URN", "PURL", "HANDLE", "DOI"}
_OTHER_TYPES_OF_PATHS = re.compile(r"^$|system|file|path|local|relative", re.IGNORECASE)


class Requirements(NamedTuple):
    """The ids that a specification gives to its requirements for a reference to a file."""

    location: str | None = None
    size: str | None = None
    checksum: str | None = None
    checksum_type: str | None = None


NO_REQUIREMENTS = Requirements()


def file_in(sip: Sip, root: bytes) -> Member | None:
    return next(filter(None, (sip.file(root + name) for name in _NAMES)), None)


def open_document(inspection: Inspection, member: Member) -> Element:
    root = inspection.xml.open(member)
    if root.tag != f"{NS}mets":
        raise PackageError(
            "bad-mets",
            member.path,
            "the file is not a METS document, because its root element is not <mets> in the METS namespace",
            f"{NS}mets",
            root.tag,
        )
    return root


def parts(sip: Sip, member: Member) -> Iterator[Element]:
    """Yield each complete section, file and pointer element. Each is freed when the next is read."""
    for _, element in xml.parse(sip, member, tag=_PARTS):
        yield element
        xml.forget(element, among=_PARTS)


def describe(inspection: Inspection, part: Element) -> None:
    if part.tag == DESCRIPTION:
        for data in part.iter(f"{NS}xmlData"):
            inspection.describe_tree(data)
    elif part.tag == f"{NS}altRecordID":
        inspection.describe("id", part.text)


def is_remote(href: str) -> bool:
    return _NOT_A_PATH.match(href) is not None


def is_path(locator: Element) -> bool:
    """Return whether an `FLocat`, `mdRef` or `mptr` gives a path, and not a web address or an identifier."""
    kind = locator.get("LOCTYPE", "").upper()
    if kind == "OTHER" and not _OTHER_TYPES_OF_PATHS.search(locator.get("OTHERLOCTYPE", "")):
        return False
    return kind not in _IDENTIFIER_TYPES and not is_remote(locator.get(HREF, "").strip())


def citing(reason: str, requirement: str | None, element: Element) -> str:
    return f"{reason} (line {element.sourceline}, requirement {requirement})" if requirement else reason


def hrefs_of(inspection: Inspection, document: Member, file: Element) -> list[str]:
    hrefs = [href.strip() for location in file.iterchildren(LOCATION) if (href := location.get(HREF))]
    if not hrefs:
        why = (
            f"the <file> element with the ID {quoted(file.get('ID', ''))} in line {file.sourceline} does "
            "not give the path of its file"
        )
        inspection.sip.findings.fail("bad-mets", document.path, why, "FLocat with xlink:href", "none")
    return hrefs


def spellings(href: str, folders: tuple[bytes, ...], literal_first: bool) -> Iterator[bytes]:
    """Yield the paths that a reference may mean. Producers differ in whether and how they percent-encode."""
    scheme = _FILE_SCHEME.match(href)
    literal = href[scheme.end() if scheme else 0 :].encode()
    forms = [literal]
    if b"%" in literal or b"+" in literal or b"\\" in literal:
        decoded = [unquote_to_bytes(literal), unquote_to_bytes(literal.replace(b"+", b" "))]
        forms = [
            *([literal, *decoded] if literal_first else [*decoded, literal]),
            literal.replace(b"\\", b"/"),
        ]
    return (posixpath.normpath(folder + form) for folder in folders for form in forms)


def check_reference(
    inspection: Inspection,
    document: Member,
    reference: Element,
    paths: Iterator[bytes],
    format_id: str | None = None,
    requirements: Requirements = NO_REQUIREMENTS,
    lenient: bool = False,
) -> Member | None:
    """Check a `file` or `mdRef` element against the package, record its checksum, and return its file.

    With `lenient`, a size or checksum that is not given is a warning. One that is wrong always refuses.
    """
    sip, source = inspection.sip, document.path
    likeliest = next(paths)
    member = sip.file(likeliest) or sip.find(likeliest, *paths)
    path = member.path if member else likeliest

    def report(refuses: bool, code: str, rule: str | None, why: str, expected: object, found: object) -> None:
        add = sip.findings.fail if refuses else sip.findings.warn
        add(code, path, citing(why, rule, reference), expected, found, rule)

    if member is None:
        where = (
            "the archived package that this metadata update is for" if inspection.is_update else "the package"
        )
        why = f"the file is listed in {show(source)} but is not in {where}{sip.why_missing(likeliest)}"
        report(True, "missing", requirements.location, why, "a file", "none")
    size, kind, digest = (reference.get(name, "").strip() for name in ("SIZE", "CHECKSUMTYPE", "CHECKSUM"))
    if not size:
        why = f"{show(source)} lists no SIZE for the file"
        report(not lenient, "size", requirements.size, why, "a SIZE", member.size if member else "none")
    elif member and size != str(member.size) and not is_number(size, member.size):
        why = f"the file's size in bytes does not match the SIZE that {show(source)} lists for it"
        report(True, "size", requirements.size, why, size, member.size)
    algorithm = fixity.algorithm_named(kind)
    if not algorithm or not digest:
        if not digest:
            rule, why = requirements.checksum, f"{show(source)} lists no CHECKSUM for the file"
        elif not kind:
            rule, why = requirements.checksum_type, f"{show(source)} lists no CHECKSUMTYPE for the file"
        else:
            rule, why = None, f"{show(source)} uses a checksum type for the file that is not supported"
        expected = f"CHECKSUM and a CHECKSUMTYPE of {fixity.IN_METS}"
        report(not lenient, "no-checksum", rule, why, expected, kind if kind and digest else "none")
        algorithm, digest = "", ""
    if member:
        media_type = reference.get("MIMETYPE")
        sip.inventory.add_manifest_entry(
            ManifestEntry(
                path, source, algorithm, digest.lower(), format_id, media_type, requirements.checksum
            )
        )
    return member
