"""Follow the references of an E-ARK package's METS files to its files, and collect its description."""

import posixpath
from collections import deque
from collections.abc import Iterator

from longhold.deposit.findings import quoted
from longhold.deposit.inventory import Member
from longhold.deposit.profiles import mets
from longhold.deposit.profiles.base import Inspection
from longhold.deposit.profiles.eark.rules import REFERENCES, REPRESENTATION_METS
from longhold.deposit.xml import Element
from longhold.util.names import show, split


class References:
    def __init__(self, inspection: Inspection, first: Member, names_requirements: bool) -> None:
        self.waiting: deque[Member] = deque()  # The METS files that were found and are not read yet.
        self.documents = {first.path}
        self._inspection = inspection
        self._sip = sip = inspection.sip
        self._requirements = {mets.NS + tag: ids for tag, ids in REFERENCES.items() if names_requirements}
        self._report = sip.findings.warn if sip.options.lenient else sip.findings.fail

    def read(self, document: Member) -> None:
        for part in mets.parts(self._sip, document):
            if part.tag == mets.FILE:
                self._file(document, part)
            elif part.tag == f"{mets.NS}mptr":
                self._pointer(document, part)
            else:
                mets.describe(self._inspection, part)
                for reference in part.iterchildren(f"{mets.NS}mdRef"):
                    self._metadata(document, part, reference)

    def _file(self, document: Member, element: Element) -> None:
        locations = list(element.iterchildren(mets.LOCATION))
        given = [one for one in locations if self._has_href(document, one, element)]
        inside = [one for one in given if self._is_inside(document, one)]
        for location in inside:
            file = self._check(document, element, location, element)
            if file and REPRESENTATION_METS.fullmatch(file.path):
                self._queue(file)
        if not locations:
            why = f"the <file> element with the ID {quoted(element.get('ID', ''))} has no FLocat with a path"
            self._flaw("bad-mets", document, element, why, self._ids(mets.LOCATION).location)
        elif given and not inside:
            why = (
                f"a listed file is outside the package, at {quoted(given[0].get(mets.HREF, ''))}. The "
                "archive does not download files, so the package must contain it"
            )
            self._flaw("remote", document, element, why, self._ids(mets.LOCATION).location)

    def _pointer(self, document: Member, pointer: Element) -> None:
        if not self._has_href(document, pointer, pointer) or not mets.is_path(pointer):
            return
        href = pointer.get(mets.HREF, "")
        # A pointer may name an element of the other file after a "#".
        paths = [*_paths(document, href), *_paths(document, href.partition("#")[0])]
        if paths[0].startswith(b"../"):  # It leads to another package, such as this one's parent.
            return
        if file := self._sip.find(*paths):
            self._queue(file)
        else:
            rule = self._ids(pointer.tag).location
            why = f"{show(document.path)} points to this METS file (mptr), but the file is not in the package"
            why = mets.citing(why, rule, pointer)
            self._sip.findings.fail("missing", paths[0], why, "a file", "none", rule)

    def _queue(self, document: Member) -> None:
        if document.path not in self.documents:
            self.documents.add(document.path)
            self.waiting.append(document)

    def _metadata(self, document: Member, section: Element, reference: Element) -> None:
        if not self._has_href(document, reference, section):
            return
        if not self._is_inside(document, reference):
            self._sip.findings.note(
                "remote",
                document.path,
                f"the file refers to metadata outside the package, at {quoted(reference.get(mets.HREF, ''))}."
                " The archive does not download such metadata",
            )
            return
        file = self._check(document, reference, reference, section)
        if file and posixpath.splitext(file.path)[1].lower() == b".xml":
            with self._sip.findings.catching_errors():
                self._inspection.xml.open(file)
                tree = self._inspection.xml.tree(file)
                if section.tag == mets.DESCRIPTION and tree is not None:
                    self._inspection.describe_tree(tree)
                elif section.tag == mets.DESCRIPTION:
                    self._sip.findings.note(
                        "not-indexed",
                        file.path,
                        "the metadata file is larger than 8 MiB, so its text cannot be searched",
                    )

    def _check(self, document: Member, reference: Element, locator: Element, part: Element) -> Member | None:
        paths = _paths(document, locator.get(mets.HREF, ""))
        ids, lenient = self._ids(part.tag), self._sip.options.lenient
        return mets.check_reference(self._inspection, document, reference, paths, None, ids, lenient)

    def _is_inside(self, document: Member, locator: Element) -> bool:
        # A file of the package is checked even if the reference has the wrong LOCTYPE.
        paths = _paths(document, locator.get(mets.HREF, ""))
        return mets.is_path(locator) or any(map(self._sip.file, paths))

    def _has_href(self, document: Member, locator: Element, part: Element) -> bool:
        if locator.get(mets.HREF, "").strip():
            return True
        name = str(locator.tag).removeprefix(mets.NS)
        why = f"an <{name}> element has no xlink:href, so it does not say where its file is"
        self._flaw("bad-mets", document, locator, why, self._ids(part.tag).location)
        return False

    def _flaw(self, code: str, document: Member, element: Element, why: str, rule: str | None) -> None:
        reason = mets.citing(why, rule, element) if rule else f"{why} (line {element.sourceline})"
        self._report(code, document.path, reason, requirement=rule)

    def _ids(self, tag: object) -> mets.Requirements:
        return self._requirements.get(str(tag), mets.NO_REQUIREMENTS)


def _paths(document: Member, href: str) -> Iterator[bytes]:
    yield from mets.spellings(href.strip(), (split(document.path)[0],), literal_first=False)
