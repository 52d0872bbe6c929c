"""Validate an E-ARK package, which has a METS.xml at its root and usually one in each representation.

`references` checks the files that the METS files list. `conformance` applies the table in `rules`.
"""

import re
from contextlib import suppress

from longhold.deposit import xml
from longhold.deposit.findings import PackageError
from longhold.deposit.profiles import mets
from longhold.deposit.profiles.base import Inspection, has_folder
from longhold.deposit.profiles.eark.conformance import Conformance
from longhold.deposit.profiles.eark.references import References
from longhold.deposit.sip import Sip
from longhold.deposit.xml import Element

_MARKS = ("e-ark", "eark", "dilcis.eu")
_VERSION_1_PROFILE = re.compile(r"eark-project\.|ra\.ee/METS/")
_VERSION_1_TYPE = re.compile(r"[SAD]IP\b")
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
            said = _profile_and_namespaces(xml.root_of(sip, document))
            if any(mark in said for mark in _MARKS):
                return True
        # Many tools write a mets.xml beside a folder metadata/, but E-ARK has the name in capitals.
        has_layout = folders[0] or (folders[1] and document.path.endswith(b"METS.xml"))
        return has_layout and not has_folder(sip, root + b"content")

    def is_content(self, path: bytes) -> bool:
        names = path.split(b"/")
        return names[2 if names[0] == b"representations" and len(names) > 2 else 0] not in _METADATA

    def inspect(self, inspection: Inspection) -> None:
        sip = inspection.sip
        first = mets.file_in(sip, b"")
        if first is None:
            why = (
                "the package has the folders of an E-ARK package but does not have this file, which every "
                "E-ARK package must have (requirement CSIPSTR4)"
            )
            raise PackageError("missing", b"METS.xml", why, "a file", "none", "CSIPSTR4")
        top = mets.open_document(inspection, first)
        refuses = _uses_csip_namespace(top) and not sip.options.lenient
        conformance = Conformance(sip, first, refuses) if _is_version_2(sip, top) else None
        references = References(inspection, first, names_requirements=conformance is not None)
        references.read(first)
        inspection.identifier = top.get("OBJID", "").strip() or None
        inspection.describe("label", top.get("LABEL"))
        if conformance:
            conformance.check_document(first)
        else:
            why = (
                "the package follows version 1 of E-ARK, or does not say that it follows E-ARK. Its files, "
                "sizes and checksums are checked, but the requirements of CSIP 2 do not apply to it"
            )
            sip.findings.note("not-checked", first.path, why)
        while references.waiting:
            with sip.findings.catching_errors():
                mets.open_document(inspection, document := references.waiting.popleft())
                references.read(document)
                if conformance and document.path.startswith(b"representations/"):
                    conformance.check_document(document)
        for file in inspection.unlisted():
            must_be_listed = conformance and conformance.check_unlisted(file)
            if not must_be_listed and file.path not in references.documents:
                sip.findings.note(
                    "unlisted",
                    file.path,
                    "the file is not listed in any METS file, so there is no checksum to compare it with. "
                    "This does not prevent the file from being archived",
                )
        if conformance:
            conformance.finish()


def _profile_and_namespaces(top: Element) -> str:
    return " ".join((top.get("PROFILE", ""), *top.nsmap.values())).lower()


def _uses_csip_namespace(top: Element) -> bool:
    """Without it, the file is ordinary METS, which no correction of single values could make conform."""
    return any("dilcis.eu" in namespace.lower() for namespace in top.nsmap.values())


def _is_version_2(sip: Sip, top: Element) -> bool:
    # The DILCIS Board's addresses came with version 2. Early packages have them and also the old PROFILE.
    if "dilcis.eu" in _profile_and_namespaces(top):
        return True
    if _VERSION_1_PROFILE.search(top.get("PROFILE", "")) or _VERSION_1_TYPE.match(top.get("TYPE", "")):
        return False
    return has_folder(sip, b"representations")
