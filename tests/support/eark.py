"""Make E-ARK packages, and check them without an archive."""

import hashlib
import tempfile
from contextlib import ExitStack
from pathlib import Path

from longhold.deposit.findings import Findings
from longhold.deposit.fixity import check_fixity
from longhold.deposit.inventory import Member
from longhold.deposit.profiles import find_root
from longhold.deposit.profiles.base import Inspection
from longhold.deposit.sip import Sip
from longhold.deposit.xml import Schemas, XmlReader
from longhold.model.deposits import DepositOptions

PROFILE = "https://earksip.dilcis.eu/profile/E-ARK-SIP.xml"
TIME = "2024-03-01T09:00:00Z"
LINK = 'LOCTYPE="URL" xlink:type="simple"'
DATA = {"data/a.txt": b"abc"}
SOFTWARE = """<agent ROLE="CREATOR" TYPE="OTHER" OTHERTYPE="SOFTWARE"><name>Packer</name>
<note csip:NOTETYPE="SOFTWARE VERSION">1</note></agent>"""
SUBMITTER = """<agent ROLE="CREATOR" TYPE="ORGANIZATION"><name>Land survey</name>
<note csip:NOTETYPE="IDENTIFICATIONCODE">7</note></agent>"""


def _facts(data):
    digest = hashlib.md5(data).hexdigest()
    return f'MIMETYPE="text/xml" SIZE="{len(data)}" CREATED="{TIME}" CHECKSUM="{digest}" CHECKSUMTYPE="MD5"'


def _group(name, use, files):
    listed = "".join(
        f'<file ID="{name}-{number}" {_facts(data)}><FLocat {LINK} xlink:href="{path}"/></file>\n'
        for number, (path, data) in enumerate(files.items())
    )
    return f'<fileGrp ID="{name}" USE="{use}">\n{listed}</fileGrp>\n'


def _mets(identifier, agents, sections, groups, divisions):
    return f"""<mets xmlns="http://www.loc.gov/METS/" xmlns:xlink="http://www.w3.org/1999/xlink"
xmlns:csip="https://DILCIS.eu/XML/METS/CSIPExtensionMETS" OBJID="{identifier}" TYPE="Mixed"
csip:CONTENTINFORMATIONTYPE="MIXED" PROFILE="{PROFILE}">
<metsHdr CREATEDATE="{TIME}" csip:OAISPACKAGETYPE="SIP">{agents}</metsHdr>
{sections}<fileSec ID="files">{groups}</fileSec>
<structMap ID="map" TYPE="PHYSICAL" LABEL="CSIP"><div ID="top" LABEL="{identifier}">
{divisions}</div></structMap>
</mets>""".encode()


def package(data=DATA):
    """Return the files, by path, of a SIP that has every part that the specifications describe."""
    division = '<div ID="data-div" LABEL="Data"><fptr FILEID="data"/></div>'
    inner = {"representations/r/METS.xml": _mets("r", "", "", _group("data", "Data", data), division)}
    documentation, schemas = {"documentation/read.txt": b"read"}, {"schemas/dc.xsd": b"<schema/>"}
    metadata = {
        "dmdSec": ("metadata/descriptive/dc.xml", b"<dc><title>Maps</title></dc>"),
        "rightsMD": ("metadata/other/rights.xml", b"<rights/>"),
        "digiprovMD": ("metadata/preservation/premis.xml", b"<premis/>"),
    }
    description, *others = (
        f'<{tag} ID="{tag}" CREATED="{TIME}" STATUS="CURRENT">'
        f'<mdRef {LINK} xlink:href="{path}" MDTYPE="OTHER" {_facts(text)}/></{tag}>\n'
        for tag, (path, text) in metadata.items()
    )
    groups = (
        _group("docs", "Documentation", documentation)
        + _group("xsd", "Schemas", schemas)
        + _group("rep", "Representations/r", inner)
    )
    divisions = f"""<div ID="md-div" LABEL="Metadata" DMDID="dmdSec" ADMID="rightsMD digiprovMD"/>
<div ID="docs-div" LABEL="Documentation"><fptr FILEID="docs"/></div>
<div ID="xsd-div" LABEL="Schemas"><fptr FILEID="xsd"/></div>
<div ID="rep-div" LABEL="Representations/r">
<mptr {LINK} xlink:href="representations/r/METS.xml" xlink:title="rep"/></div>"""
    sections = f"{description}<amdSec>{''.join(others)}</amdSec>"
    return {
        "METS.xml": _mets("maps", SOFTWARE + SUBMITTER, sections, groups, divisions),
        **inner,
        **{f"representations/r/{path}": content for path, content in data.items()},
        **dict(metadata.values()),
        **documentation,
        **schemas,
    }


def findings(files, lenient=False):
    """Return what the package's profile and the comparison of checksums find."""
    found = []
    with ExitStack() as closer:
        folder = Path(closer.enter_context(tempfile.TemporaryDirectory()))
        sip = Sip(folder, Findings(found.extend), lambda *_: None, closer, DepositOptions(lenient=lenient))
        for path, data in files.items():
            sip.inventory.add(Member(path.encode(), False, len(data), 0o644, 0, "spool", sip.spool.tell()))
            sip.spool.write(data)
        sip.spool.flush()
        sip.inventory.index()
        profile = find_root(sip, b"package")
        assert profile.name == "eark"
        with sip.findings.catching_errors():
            profile.inspect(Inspection(sip, XmlReader(sip, Schemas([]), 2**31), None, False))
        check_fixity(sip)
        sip.findings.flush()
    return found
