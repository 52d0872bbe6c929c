"""Read the checksums in a METS file that is neither koala's nor E-ARK's, such as that of a DSpace export."""

import re
from collections.abc import Iterator

from longhold.deposit import fixity, xml
from longhold.deposit.checksum_lists import Listed
from longhold.deposit.findings import PackageError
from longhold.deposit.inventory import Member
from longhold.deposit.profiles import mets
from longhold.deposit.sip import Sip
from longhold.util.units import count

_NAME = re.compile(rb"(?:\A|[/._-])mets(?:[._-][^/]*)?\.xml\Z", re.IGNORECASE)
_ADDRESS = re.compile(r"(?!file:)[a-z][a-z0-9+.-]+:", re.IGNORECASE)


def is_mets(sip: Sip, file: Member) -> bool:
    return bool(_NAME.search(file.path)) and not sip.is_litter(file)


def read(sip: Sip, document: Member) -> Iterator[Listed]:
    """Yield the checksums of the local files. A fault in the document is only a warning."""
    unsupported = 0
    try:
        xml.root_of(sip, document)  # This refuses external entities.
        for part in mets.parts(sip, document):
            digest = part.get("CHECKSUM", "").strip().lower()
            location = part.find(f"{mets.NS}FLocat") if digest else None
            href = "" if location is None else location.get(mets.HREF, "").strip()
            if href and not _ADDRESS.match(href):
                if algorithm := fixity.algorithm_named(part.get("CHECKSUMTYPE", "")):
                    yield Listed(tuple(mets.spellings(href, (b"",), literal_first=True)), algorithm, digest)
                else:
                    unsupported += 1
    except PackageError as fault:
        why = f"the checksums in this METS file could not all be checked, because {fault.args[2]}"
        sip.findings.warn("list-not-checked", document.path, why, *fault.args[3:])
    if unsupported:
        why = (
            f"this METS file has {count(unsupported, 'checksum')} of a type that is not supported, so such "
            "checksums were not checked"
        )
        sip.findings.warn("list-not-checked", document.path, why)
