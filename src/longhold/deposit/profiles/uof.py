"""Validate koala's Universal Object Format: mets.xml with LMER metadata, and files under content/."""

import re
from contextlib import suppress
from itertools import islice

from longhold.deposit import fixity, xml
from longhold.deposit.findings import PackageError
from longhold.deposit.inventory import Member
from longhold.deposit.profiles import mets
from longhold.deposit.profiles.base import Inspection, has_folder, is_number
from longhold.deposit.sip import Sip
from longhold.deposit.xml import Element
from longhold.fs.reading import CHUNK_SIZE
from longhold.util.spill import Spill

_OBJECT = "{http://www.ddb.de/LMERobject}"
_FORMAT = "{http://www.ddb.de/LMERfile}format"
_FOLDERS = (b"", b"content/")
_HEX = re.compile("[0-9a-fA-F]{1,128}")
_SEARCHED = {"objectIdentifier": "id", "groupIdentifier": "id", "name": "name"}
_MAX_OBJECTS = 1000
_KOALA_MARK = re.compile(rb"ddb\.de/LMER|[<:]lmer(?:Object|File)\b|PROFILE=.DNB[\"']")
_MARK_BYTES = 64  # The longest mark, in UTF-32.

# The LMER values in one object's section, by element name.
_LmerValues = dict[str, str]


class Uof:
    name = "uof"
    title = "a koala package"
    keeps_wrapper = False
    has_own_identifier = True

    def recognises(self, sip: Sip, root: bytes) -> bool:
        if document := mets.file_in(sip, root):
            return _has_koala_mark(sip, document) or (
                has_folder(sip, root + b"content") and not _is_sound_mets(sip, document)
            )
        # Also recognise a package whose mets.xml is missing or misnamed.
        if not has_folder(sip, root + b"content"):
            return False
        others = (
            sip.inventory.get(root + name.rstrip(b"/"))
            for name in islice(sip.inventory.children(root), 10)
            if name != b"content/"
        )
        return all(
            member and not member.is_directory and (sip.is_litter(member) or b"mets" in member.path.lower())
            for member in others
        )

    def is_content(self, path: bytes) -> bool:
        return path.lower() != b"mets.xml"

    def inspect(self, inspection: Inspection) -> None:
        sip = inspection.sip
        document = mets.file_in(sip, b"")
        if document is None:
            raise PackageError(
                "missing",
                b"mets.xml",
                "the package has the folder content/ of a koala package but does not have this file, which "
                "every koala package must have. If these are plain files, deposit the folder content/ "
                "itself, or give it another name",
                "a file",
                "none",
            )
        inspection.describe("label", mets.open_document(inspection, document).get("LABEL"))
        if not any(self.is_content(file.path) and not sip.is_litter(file) for file in sip.inventory.files()):
            objects = _Objects()
            for part in mets.parts(sip, document):
                objects.read(part)
            inspection.adopt_content(objects.own(inspection, document)["persistentIdentifier"])
            inspection.is_update = True
        with Spill() as formats:
            _UofValidator(inspection, document, formats).run()


def _has_koala_mark(sip: Sip, document: Member) -> bool:
    """Search the bytes, since a koala package must be recognised even if its XML is broken."""
    for start in range(0, document.size, CHUNK_SIZE):
        sip.advance(0, 0)
        if _KOALA_MARK.search(sip.read(document, start, CHUNK_SIZE + _MARK_BYTES).replace(b"\0", b"")):
            return True
    return False


def _is_sound_mets(sip: Sip, document: Member) -> bool:
    with suppress(PackageError):
        if xml.root_of(sip, document).tag == f"{mets.NS}mets":
            for _ in mets.parts(sip, document):
                pass
            return True
    return False


class _Objects:
    """Collects the sections that describe objects. The file group points to the package's own section."""

    def __init__(self) -> None:
        self._sections: dict[str, _LmerValues] = {}
        self._pointed_to: set[str] = set()

    def read(self, part: Element) -> None:
        if part.tag == mets.FILE_GROUP:
            self._pointed_to.update(self._sections.keys() & part.get("ADMID", "").split())
        elif part.tag == mets.ADMINISTRATIVE[0] and len(self._sections) < _MAX_OBJECTS:
            for element in part.iter(f"{_OBJECT}*"):
                values, name = (
                    self._sections.setdefault(part.get("ID", ""), {}),
                    str(element.tag)[len(_OBJECT) :],
                )
                values.setdefault(name, (element.text or "").strip())
                if name == "transferChecksum":
                    values.setdefault("checksumType", element.get("CHECKSUMTYPE", ""))

    def own(self, inspection: Inspection, document: Member) -> _LmerValues:
        named = {key: values for key, values in self._sections.items() if values.get("persistentIdentifier")}
        found = [values for key, values in named.items() if key in self._pointed_to] or list(named.values())
        identifiers = sorted({values["persistentIdentifier"] for values in found})
        if len(identifiers) != 1:
            why = (
                "the package is read as a koala package, so this file must contain exactly one persistent "
                "identifier, in the <techMD> section that its <fileGrp> points to"
            )
            raise PackageError(
                "identifier",
                document.path,
                why,
                f"one persistentIdentifier in the namespace {_OBJECT[1:-1]}",
                ", ".join(identifiers) or "none",
            )
        inspection.identifier = identifiers[0]
        return found[0]


class _UofValidator:
    def __init__(self, inspection: Inspection, document: Member, formats: Spill) -> None:
        self._inspection = inspection
        self._findings = inspection.sip.findings
        self._document = document
        self._formats = formats
        self._files = self._xor = 0
        self._checksum_types: set[str | None] = set()

    def run(self) -> None:
        inspection, objects = self._inspection, _Objects()
        for part in mets.parts(inspection.sip, self._document):
            if part.tag == mets.FILE:
                self._file(part)
                continue
            objects.read(part)
            mets.describe(inspection, part)
            if inspection.needs_formats and (declared := next(part.iter(_FORMAT), None)) is not None:
                self._formats.add(part.get("ID", "").encode(), (declared.text or "").strip().encode())
        self._check_list()
        values = objects.own(inspection, self._document)
        for name, field in _SEARCHED.items():
            inspection.describe(field, values.get(name))
        self._check_count(values.get("numberOfFiles"))
        if "xor" in (kind := values.get("checksumType", "").lower()):
            self._check_xor(values["transferChecksum"], kind)

    def _file(self, file: Element) -> None:
        self._files += 1
        digest = file.get("CHECKSUM", "").strip()
        self._xor ^= int(digest, 16) if _HEX.fullmatch(digest) else 0
        self._checksum_types.add(fixity.algorithm_named(file.get("CHECKSUMTYPE", "")))
        format_id = None
        if self._inspection.needs_formats:
            declared = (self._formats.get(section.encode()) for section in file.get("ADMID", "").split())
            format_id = next((value.decode() for value in declared if value), None)
        for href in mets.hrefs_of(self._inspection, self._document, file)[:1]:
            paths = mets.spellings(href, _FOLDERS, literal_first=True)
            mets.check_reference(self._inspection, self._document, file, paths, format_id)

    def _check_list(self) -> None:
        for file in self._inspection.unlisted():
            if file.path != self._document.path:
                where = "the archived package" if file.source == "aip" else "the package"
                self._findings.fail(
                    "unlisted",
                    file.path,
                    f"the file is in {where} but is not listed in mets.xml",
                    "a file element",
                    "none",
                )
        for path, _, _ in self._inspection.sip.inventory.listed_twice():
            self._findings.fail(
                "listed-twice",
                path,
                "the file is listed more than once in mets.xml",
                "one file element",
                "several",
            )

    def _check_count(self, declared: str | None) -> None:
        path = self._document.path
        if declared is None:
            self._findings.note(
                "file-count",
                path,
                "the file has no element lmerObject:numberOfFiles, so the number of files was not checked",
            )
        elif not is_number(declared, self._files):
            self._findings.fail(
                "file-count",
                path,
                "the value of lmerObject:numberOfFiles differs from the number of files that this METS "
                "file lists",
                declared,
                self._files,
            )

    def _check_xor(self, declared: str, kind: str) -> None:
        path = self._document.path
        named = next(filter(None, map(fixity.algorithm_named, kind.split())), None)
        if len(self._checksum_types | ({named} - {None})) > 1:
            self._findings.note(
                "xor",
                path,
                "the XOR checksum in lmerObject:transferChecksum was not checked, because the checksums in "
                "this METS file are not all of the same type",
            )
        elif not _HEX.fullmatch(declared) or int(declared, 16) != self._xor:
            found = f"{self._xor:0{min(len(declared), 128)}x}"
            self._findings.fail(
                "xor",
                path,
                "the value of lmerObject:transferChecksum differs from the XOR of the checksums that this "
                "METS file lists",
                declared,
                found,
            )
