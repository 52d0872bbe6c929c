"""Validate an E-ARK SIP, which has a METS.xml at its root and one in each representation."""

import posixpath
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from longhold.deposit import xml
from longhold.deposit.findings import PackageError, quoted
from longhold.deposit.inventory import Member
from longhold.deposit.profiles import mets
from longhold.deposit.profiles.base import Inspection, has_folder
from longhold.deposit.sip import Sip
from longhold.deposit.xml import Element
from longhold.util.names import show, split

_MARKS = ("e-ark", "eark", "dilcis.eu")
_METADATA = (b"METS.xml", b"metadata", b"schemas")


class Eark:
    name = "eark"
    title = "an E-ARK package"
    keeps_wrapper = True
    has_own_identifier = False

    def recognises(self, sip: Sip, root: bytes) -> bool:
        folders = [has_folder(sip, root + name) for name in (b"representations", b"metadata")]
        document = mets.file_in(sip, root)
        if document is None:
            return all(folders)
        with suppress(PackageError):
            top = xml.root_of(sip, document)
            said = " ".join((top.get("PROFILE", ""), *top.nsmap.values())).lower()
            if any(mark in said for mark in _MARKS):
                return True
        return any(folders) and not has_folder(sip, root + b"content")

    def is_content(self, path: bytes) -> bool:
        names = path.split(b"/")
        return names[2 if names[0] == b"representations" and len(names) > 2 else 0] not in _METADATA

    def inspect(self, inspection: Inspection) -> None:
        sip = inspection.sip
        first = mets.file_in(sip, b"")
        if first is None:
            raise PackageError(
                "missing",
                b"METS.xml",
                "the package has the folders of an E-ARK package but does not have this file, which every "
                "E-ARK package must have",
                "a file",
                "none",
            )
        validator = _MetsValidator(inspection, first)
        top = validator.read(first)
        inspection.identifier = top.get("OBJID", "").strip() or None
        inspection.describe("label", top.get("LABEL"))
        while validator.waiting:
            with inspection.sip.findings.catching_errors():
                validator.read(validator.waiting.popleft())
        for file in inspection.unlisted():
            if file.path not in validator.documents:
                sip.findings.note(
                    "unlisted",
                    file.path,
                    "the file is not listed in any METS file, so there is no checksum to compare it with. "
                    "This does not prevent the file from being archived",
                )


class _MetsValidator:
    def __init__(self, inspection: Inspection, first: Member) -> None:
        self.waiting: deque[Member] = deque()
        self.documents = {first.path}
        self._inspection = inspection
        self._findings = inspection.sip.findings

    def read(self, document: Member) -> Element:
        top = mets.open_document(self._inspection, document)
        for part in mets.parts(self._inspection.sip, document):
            if part.tag == mets.FILE:
                for href in mets.hrefs_of(self._inspection, document, part):
                    file = mets.check_reference(self._inspection, document, part, _paths(document, href))
                    if file and not Eark().is_content(file.path) and file.path.endswith(b"/METS.xml"):
                        self._queue(file)
            elif part.tag == f"{mets.NS}mptr":
                self._pointer(document, list(_paths(document, part.get(mets.HREF, ""))))
            else:
                mets.describe(self._inspection, part)
                for reference in part.iterchildren(f"{mets.NS}mdRef"):
                    self._metadata(document, reference, is_descriptive=part.tag == mets.DESCRIPTION)
        return top

    def _pointer(self, document: Member, paths: list[bytes]) -> None:
        if file := self._inspection.sip.find(*paths):
            self._queue(file)
        else:
            why = f"{show(document.path)} points to this METS file (mptr), but the file is not in the package"
            self._findings.fail("missing", paths[0], why, "a file", "none")

    def _queue(self, document: Member) -> None:
        if document.path not in self.documents:
            self.documents.add(document.path)
            self.waiting.append(document)

    def _metadata(self, document: Member, reference: Element, is_descriptive: bool) -> None:
        inspection, href = self._inspection, reference.get(mets.HREF, "")
        if mets.is_remote(href):
            self._findings.note(
                "remote",
                document.path,
                f"the file refers to metadata outside the package, at {quoted(href)}. The archive does not "
                "download such metadata",
            )
            return
        file = mets.check_reference(inspection, document, reference, _paths(document, href))
        if file and posixpath.splitext(file.path)[1].lower() == b".xml":
            with inspection.sip.findings.catching_errors():
                inspection.xml.open(file)
                tree = inspection.xml.tree(file)
                if is_descriptive and tree is not None:
                    inspection.describe_tree(tree)
                elif is_descriptive:
                    self._findings.note(
                        "not-indexed",
                        file.path,
                        "the metadata file is larger than 8 MiB, so its text cannot be searched",
                    )


def _paths(document: Member, href: str) -> Iterator[bytes]:
    return mets.spellings(href.strip(), (split(document.path)[0],), literal_first=False)
