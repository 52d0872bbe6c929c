"""The requirements of CSIP and E-ARK SIP, and the references of METS files."""

import re

import pytest

from longhold.deposit.profiles.eark.conformance import MAX_FOR_A_REQUIREMENT
from longhold.deposit.profiles.eark.rules import FOLDER_RULES, REFERENCES, RULES
from tests.support import eark
from tests.support.eark import PROFILE, SOFTWARE, SUBMITTER, findings
from tests.support.packages import retrieved, wrapped, write

VERSION_2_1 = (PROFILE, PROFILE.replace(".xml", "-v2-1-0.xml"))
VERSION_2_2 = (PROFILE, PROFILE.replace(".xml", "-v2-2-0.xml"))
COMMONS_IP = (
    "OBJID=",
    'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" '
    'xsi:schemaLocation="http://www.loc.gov/METS/ schemas/mets1_12.xsd" OBJID=',
)
VERSION_1 = [("DILCIS.eu", "example.org"), (PROFILE, "http://www.eark-project.com/METS/IP.xml")]


def changed(*edits):
    """Return the valid package with the first match of each pattern in its METS.xml replaced."""
    files = eark.package()
    text = files["METS.xml"].decode()
    for pattern, replacement in edits:
        text, matches = re.subn(pattern, replacement, text, count=1, flags=re.DOTALL)
        assert matches, pattern
    return files | {"METS.xml": text.encode()}


def attribute(after, name, value=None):
    """Return the edit that changes or removes the first such attribute after the text `after`."""
    return rf'({after}.*?)\s{name}="[^"]*"', r"\1" + ("" if value is None else f' {name}="{value}"')


def agent(attributes, inside="<name>N</name>"):
    return "</metsHdr>", f"<agent {attributes}>{inside}</agent></metsHdr>"


def ids(found, severity="failed"):
    return {finding.requirement for finding in found if finding.severity == severity}


PHONE = '<name>N</name><note csip:NOTETYPE="PHONE">1</note>'
OTHER_TYPE = 'csip:CONTENTINFORMATIONTYPE="OTHER" csip:OTHERCONTENTINFORMATIONTYPE='
CONTENT = '<div ID="c" LABEL="Representations"><fptr FILEID="rep"/></div>'
OF_REFERENCES = "LOCTYPE xlink:type xlink:href MDTYPE MIMETYPE SIZE CREATED CHECKSUM CHECKSUMTYPE"
BROKEN = [
    ("CSIP1", attribute("<mets", "OBJID", " ")),
    ("CSIP2", attribute("<mets", "TYPE", "Maps")),
    ("CSIP2 CSIP3", attribute("<mets", "TYPE", "OTHER")),
    ("CSIP3", ('TYPE="Mixed"', 'TYPE="OTHER" csip:OTHERTYPE="Datasets"')),
    ("CSIP4", ("MIXED", "mixed")),
    ("CSIP4 CSIP5", ("MIXED", "OTHER")),
    ("CSIP6 SIP2", attribute("<mets", "PROFILE")),
    ("SIP2", (PROFILE, "https://example.org/profile.xml")),
    ("CSIP117", ("<metsHdr.*</metsHdr>", "")),
    ("CSIP7", attribute("<metsHdr", "CREATEDATE", "2024-02-30T09:00:00")),
    ("CSIP8", ("<metsHdr", '<metsHdr LASTMODDATE="2999-01-01T00:00:00"')),
    ("CSIP9 SIP4", attribute("<metsHdr", "csip:OAISPACKAGETYPE")),
    ("SIP4", attribute("<metsHdr", "csip:OAISPACKAGETYPE", "AIP")),
    ("CSIP10 SIP15", (SOFTWARE + SUBMITTER, "")),
    ("CSIP11", attribute("<agent", "ROLE", "EDITOR")),
    ("CSIP12", attribute("<agent", "TYPE", "INDIVIDUAL")),
    ("CSIP13", attribute("<agent", "OTHERTYPE")),
    ("CSIP14", ("Packer", "")),
    ("CSIP15", (">1<", "><")),
    ("CSIP16", attribute("<note", "csip:NOTETYPE")),
    ("SIP11", agent('ROLE="ARCHIVIST" TYPE="OTHER"')),
    ("SIP12", agent('ROLE="ARCHIVIST" TYPE="INDIVIDUAL"', ""), VERSION_2_2),
    ("SIP14", agent('ROLE="ARCHIVIST" TYPE="INDIVIDUAL"', PHONE)),
    ("SIP15", (SUBMITTER, "")),
    ("SIP16", attribute("</agent>", "ROLE")),
    ("SIP17", attribute("</agent>", "TYPE")),
    ("SIP18", ("Land survey", ""), VERSION_2_2),
    ("SIP20", attribute("Land survey", "csip:NOTETYPE")),
    ("SIP24", agent('ROLE="CREATOR" TYPE="INDIVIDUAL"', "")),
    ("SIP28", agent('ROLE="PRESERVATION" TYPE="INDIVIDUAL"')),
    ("SIP29", agent('ROLE="PRESERVATION" TYPE="ORGANIZATION"', ""), VERSION_2_2),
    ("SIP31", agent('ROLE="PRESERVATION" TYPE="ORGANIZATION"', PHONE)),
    ("CSIP17 CSIP21 CSIP92", ("<dmdSec.*</dmdSec>", "")),
    ("CSIP18 CSIP92", attribute("<dmdSec", "ID")),
    ("CSIP19", attribute("<dmdSec", "CREATED")),
    ("CSIP31 CSIP32 CSIP91", ("<amdSec.*</amdSec>", "")),
    ("CSIP33 CSIP91", attribute("<digiprovMD", "ID")),
    ("CSIP46 CSIP91", attribute("<rightsMD", "ID")),
    ("CSIP20", attribute("<dmdSec", "STATUS", "current")),
    ("CSIP34", attribute("<digiprovMD", "STATUS", "OLD")),
    ("CSIP47", attribute("<rightsMD", "STATUS", "OLD")),
    *(
        # A reference without a path also leaves its file unlisted.
        (f"CSIP{first + step} {also if name == 'xlink:href' else ''}", attribute(f"<{tag}.*?<mdRef", name))
        for tag, first, also in (("dmdSec", 22, "CSIP21"), ("digiprovMD", 36, "CSIP32"), ("rightsMD", 49, ""))
        for step, name in enumerate(OF_REFERENCES.split())
    ),
    ("CSIP25", attribute("<mdRef", "MDTYPE", "Dublin Core")),
    ("CSIP59", attribute("<fileSec", "ID", "1st")),
    ("CSIP60", ('<fileGrp ID="docs".*?</fileGrp>', ""), ('<div ID="docs-div".*?</div>', "")),
    ("CSIP113", ('<fileGrp ID="xsd".*?</fileGrp>', ""), ('<div ID="xsd-div".*?</div>', "")),
    ("CSIP108 CSIP114", ('<fileGrp ID="rep".*?</fileGrp>', "")),
    ("CSIP62", ('ID="rep"', 'ID="rep" csip:CONTENTINFORMATIONTYPE="Maps"')),
    ("CSIP63", ('ID="rep"', f'ID="rep" {OTHER_TYPE}"ERMS"')),
    ("CSIP63", ('ID="rep"', 'ID="rep" csip:OTHERCONTENTINFORMATIONTYPE="Maps"')),
    ("CSIP64", attribute('ID="rep"', "USE", "Representations/other")),
    ("CSIP65 CSIP66", ("</fileSec>", '<fileGrp USE="Schemas"/></fileSec>')),
    ("CSIP67", ('ID="xsd-0"', 'ID="docs-0"')),
    ("CSIP68", attribute("<fileSec", "MIMETYPE", "XML")),
    ("CSIP69", attribute("<fileSec", "SIZE", "9")),
    ("CSIP70", attribute("<fileSec", "CREATED", "2024-03-01")),
    ("CSIP71", attribute("<fileSec", "CHECKSUM", "0" * 32)),
    ("CSIP72", attribute("<fileSec", "CHECKSUMTYPE", "md5")),
    ("CSIP76", ("(<FLocat[^>]*>)", r"\1\1")),
    ("CSIP76 CSIP60", ("<FLocat[^>]*>", "")),
    ("CSIP77", attribute("<FLocat", "LOCTYPE", "HANDLE")),
    ("CSIP78", attribute("<FLocat", "xlink:type")),
    ("CSIP79 CSIP60", attribute("<FLocat", "xlink:href", "documentation/other.txt")),
    ("CSIP80 CSIP82", attribute("<structMap", "LABEL", "Folders")),
    ("CSIP81", attribute("<structMap", "TYPE", "LOGICAL")),
    ("CSIP83", attribute("<structMap", "ID")),
    ("CSIP84", ("</structMap>", '<div ID="t" LABEL="maps"><div ID="m" LABEL="Metadata"/></div></structMap>')),
    ("CSIP85", (' ID="top"', "")),
    ("CSIP86", attribute('ID="top"', "LABEL")),
    ("CSIP88 CSIP90", ('<div ID="md-div"', '<div ID="m" LABEL="Metadata"/><div ID="md-div"')),
    ("CSIP89", (' ID="md-div"', "")),
    ("CSIP90", ('"Metadata"', '"metadata"')),
    ("CSIP91", ('ADMID="rightsMD ', 'ADMID="')),
    ("CSIP91", ('ADMID="', 'ADMID="dmdSec ')),
    ("CSIP92", attribute('ID="md-div"', "DMDID")),
    ("CSIP93", ('<div ID="md-div"', '<div ID="m" LABEL="Documentation"/><div ID="md-div"')),
    ("CSIP94", (' ID="docs-div"', "")),
    ("CSIP95", ('LABEL="Documentation"', 'LABEL="documentation"')),
    ("CSIP96 CSIP116", ('FILEID="docs"', 'FILEID="xsd"')),
    ("CSIP97", ('<div ID="md-div"', '<div ID="m" LABEL="Schemas"/><div ID="md-div"')),
    ("CSIP98", (' ID="xsd-div"', "")),
    ("CSIP99", ('LABEL="Schemas"', 'LABEL="SCHEMAS"')),
    ("CSIP100 CSIP118", ('<fptr FILEID="xsd"/>', "")),
    ("CSIP101 CSIP102", ('(<div ID="md-div")', rf"{CONTENT * 2}\1")),
    ("CSIP103", ('(<div ID="md-div")', CONTENT.replace("Rep", "rep") + r"\1")),
    ("CSIP104 CSIP119", ('(<div ID="md-div")', CONTENT.replace('"rep"', '"none"') + r"\1")),
    ("CSIP106", (' ID="rep-div"', "")),
    ("CSIP107", attribute('ID="rep-div"', "LABEL", "Originals")),
    ("CSIP108", attribute("<mptr", "xlink:title", "docs")),
    ("CSIP109", ("<mptr[^>]*>", "")),
    ("CSIP110", attribute("<mptr", "xlink:href")),
    ("CSIP111", attribute("<mptr", "xlink:type")),
    ("CSIP112", attribute("<mptr", "LOCTYPE", "OTHER")),
]
ALLOWED = {
    "as it is": [],
    "version 2.2": [VERSION_2_2],
    "a SIP of CSIP alone": [(PROFILE, "https://earkcsip.dilcis.eu/profile/E-ARK-CSIP.xml"), (SUBMITTER, "")],
    "an AIP": [(PROFILE, "https://example.org/aip.xml"), ('"SIP"', '"AIP"'), (SUBMITTER, "")],
    "the software comes last": [(SOFTWARE + SUBMITTER, SUBMITTER + SOFTWARE)],
    "a submitter with a phone number": [
        (SUBMITTER, ""),
        agent('ROLE="OTHER" OTHERROLE="SUBMITTER" TYPE="INDIVIDUAL"', "<name>N</name><note>1</note>"),
    ],
    "a term with a dash": [("Mixed", "Photographs \N{EN DASH} Digital")],
    "a later content specification": [("MIXED", "citsehpj_v2_0")],
    "a media type with a parameter": [("text/xml", "text/xml; charset=UTF-8")],
    "2.1 needs no top label": [VERSION_2_1, attribute('ID="top"', "LABEL")],
    "2.1 needs no ADMID": [VERSION_2_1, attribute('ID="md-div"', "ADMID")],
    "2.2 needs no fptr": [VERSION_2_2, ('<fptr FILEID="xsd"/>', "")],
    "2.2 allows other media types": [VERSION_2_2, ("text/xml", "XML")],
    "superseded metadata": [attribute("<dmdSec", "STATUS", "SUPERSEDED"), attribute("md-div", "DMDID")],
    "embedded METS": [("</dmdSec>", "<mdWrap><xmlData><mets><metsHdr/></mets></xmlData></mdWrap></dmdSec>")],
}


@pytest.mark.parametrize("case", BROKEN, ids=[case[0].strip() for case in BROKEN])
def test_a_broken_requirement_is_named_and_no_other(case):
    found = findings(changed(*case[1:]))
    assert ids(found) == set(case[0].split())
    assert all(finding.requirement in finding.reason for finding in found if finding.requirement)


def test_every_requirement_in_the_tables_has_a_case():
    named = " ".join(rule.ids for rules in (*RULES.values(), FOLDER_RULES) for rule in rules).split()
    named += [one for four in REFERENCES.values() for one in four if one]
    assert set(named) == {one for case in BROKEN for one in case[0].split()}


@pytest.mark.parametrize("name", ALLOWED)
def test_what_the_specifications_allow_has_no_finding(name):
    assert findings(changed(*ALLOWED[name])) == []


def test_the_mets_file_of_a_representation_is_checked_and_the_finding_gives_the_line():
    files, path = eark.package(), "representations/r/METS.xml"
    files[path] = files[path].replace(b"PHYSICAL", b"physical")
    (finding,) = (finding for finding in findings(files) if finding.code == "requirement")
    line = files[path].partition(b"<structMap")[0].count(b"\n") + 1
    assert finding.reason == (
        f"requirement CSIP81 is broken: the <structMap> element in line {line} must have a valid TYPE"
    )
    assert (finding.path, finding.expected, finding.found) == (path.encode(), "PHYSICAL", "physical")


def test_unlisted_content_and_hidden_files_are_kept_with_a_note():
    found = findings(eark.package() | {"representations/r/data/b": b"", "documentation/.gitkeep": b""})
    assert [(finding.severity, finding.code) for finding in found] == [("note", "unlisted")] * 2


@pytest.mark.parametrize(("name", "code"), [("mets.xml", "requirement"), ("METS_old.xml", "missing")])
def test_the_mets_file_must_have_its_exact_name(name, code):
    files = eark.package()
    files[name] = files.pop("METS.xml")
    assert [(finding.code, finding.requirement) for finding in findings(files)] == [(code, "CSIPSTR4")]


@pytest.mark.parametrize(
    ("name", "value", "code", "severity"),
    [
        ("CREATED", None, "requirement", "note"),
        ("SIZE", None, "size", "note"),
        ("CHECKSUM", None, "no-checksum", "note"),
        ("SIZE", "99", "size", "failed"),
        ("CHECKSUM", "0" * 32, "checksum", "failed"),
        ("xlink:href", "metadata/other/gone.xml", "missing", "failed"),
    ],
)
def test_lenient_forgives_all_but_missing_and_altered_files(name, value, code, severity):
    found = findings(changed(attribute("<rightsMD.*?<mdRef", name, value)), lenient=True)
    assert [(one.code, one.severity) for one in found if one.requirement] == [(code, severity)]


def test_lenient_still_checks_a_file_whose_reference_has_the_wrong_type():
    files = changed(attribute("<FLocat", "LOCTYPE", "HANDLE")) | {"documentation/read.txt": b"READ"}
    assert ids(findings(files, lenient=True)) == {"CSIP71"}


def test_only_the_known_faults_of_commons_ip_are_excused():
    found = findings(changed(COMMONS_IP, (SUBMITTER, ""), attribute("<structMap", "ID")))
    assert (ids(found, "note"), ids(found)) == ({"SIP15"}, {"CSIP83"})


def test_a_top_label_that_only_version_2_0_forbids_is_a_warning():
    found = findings(changed(attribute('ID="top"', "LABEL", "Atlas")))
    assert [(finding.severity, finding.requirement) for finding in found] == [("note", "CSIP86")]


def test_a_package_of_version_1_has_only_its_files_checked():
    files = changed(*VERSION_1, attribute("<structMap", "LABEL", "E-ARK structural map"))
    (note,) = findings(files)
    assert (note.severity, note.code, note.requirement) == ("note", "not-checked", None)
    assert "version 1" in note.reason
    _, altered = findings(files | {"documentation/read.txt": b"READ"})
    assert (altered.severity, altered.code, altered.requirement) == ("failed", "checksum", None)


@pytest.mark.parametrize(
    "locator",
    [
        'LOCTYPE="HANDLE" xlink:href="parent-1"',
        'LOCTYPE="DOI" xlink:href="10.1000/182"',
        'LOCTYPE="OTHER" OTHERLOCTYPE="UUID" xlink:href="6ab98a90"',
        'LOCTYPE="URL" xlink:href="https://example.org/METS.xml"',
        'LOCTYPE="URL" xlink:href="ark:/12025/654"',
        'LOCTYPE="URL" xlink:href="#top"',
        'LOCTYPE="URL" xlink:href="../parent/METS.xml"',
        'LOCTYPE="URL" xlink:href="representations/r/METS.xml#top"',
    ],
)
def test_a_pointer_that_is_not_just_a_path_in_the_package_is_no_missing_file(locator):
    assert findings(changed(("</mets>", f"<structMap><div><mptr {locator}/></div></structMap></mets>"))) == []


def test_metadata_outside_the_package_is_noted_and_a_file_outside_it_is_refused():
    source = '<sourceMD STATUS="SUPERSEDED"><mdRef LOCTYPE="HANDLE" xlink:href="20.500/1"/></sourceMD>'
    (note,) = findings(changed(("<amdSec>", f"<amdSec>{source}")))
    assert (note.severity, note.code) == ("note", "remote")
    files = changed(("documentation/read.txt", "https://example.org/read.txt"))
    del files["documentation/read.txt"]
    assert [(one.severity, one.code, one.requirement) for one in findings(files)] == [
        ("failed", "remote", "CSIP76")
    ]


@pytest.mark.parametrize("version", [[], VERSION_1], ids=["version 2", "version 1"])
@pytest.mark.parametrize("tag", ["mdRef", "mptr", "FLocat"])
def test_a_reference_without_a_path_is_called_that(tag, version):
    found = findings(changed(attribute(f"<{tag}", "xlink:href"), *version))
    (finding,) = (finding for finding in found if finding.code in ("bad-mets", "missing"))
    assert finding.severity == "failed"
    assert f"<{tag}> element has no xlink:href" in finding.reason


def test_a_fault_of_every_file_is_listed_up_to_a_limit_and_then_counted():
    files, path = eark.package({f"data/{n}": b"" for n in range(150)}), "representations/r/METS.xml"
    files[path] = files[path].replace(b"text/xml", b"text xml")
    found = [finding for finding in findings(files) if finding.requirement == "CSIP68"]
    assert len(found) == MAX_FOR_A_REQUIREMENT + 1
    assert "in 150 places" in found[-1].reason


def test_the_command_refuses_and_with_lenient_stores_the_package_unchanged(longhold, archive):
    files = wrapped(changed(attribute("<fileSec", "CREATED")), "maps")
    write("maps.zip", files)
    for options, code, severity in (([], 1, "failed"), (["--lenient"], 0, "note")):
        done = longhold("deposit", "maps.zip", "--json", *options, code=code)
        found = [one for one in done.json["tickets"][0]["findings"] if one["requirement"]]
        assert [(one["severity"], one["requirement"]) for one in found] == [(severity, "CSIP70")]
    assert retrieved(archive, "maps") == files


def test_a_container_without_a_root_folder_is_stored_with_a_warning(archive):
    for name, expected in (("maps.zip", {"CSIPSTR1", None}), ("maps", {None})):
        job = archive.deposit(write(name, eark.package()), check=True).job
        assert ids(archive.findings(job.id), "note") | {None} == expected
