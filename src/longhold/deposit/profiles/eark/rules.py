"""The mandatory requirements of CSIP and E-ARK SIP, versions 2.0 to 2.2, as tables.

A rule says which value a field of a node must have. `nodes` lists the kinds of nodes, and
`document` works out the fields with names in lower case.
"""

import re
from typing import NamedTuple

from longhold.deposit.profiles.eark import values as v
from longhold.deposit.profiles.eark.values import Value, one_of, optional
from longhold.deposit.profiles.mets import Requirements

Condition = tuple[str, Value]  # A field, and the values of it for which the condition holds.


class Rule(NamedTuple):
    ids: str  # There are several if the specification says the same thing twice.
    field: str
    value: Value
    must: str = ""  # What the node must do. By default it must have the field as an attribute.
    when: Condition | None = None
    only: str = ""  # The traits that the METS file must have for the rule to apply. See `Document`.
    commons_ip: Condition | None = None  # When commons-ip itself breaks the rule, which is then a warning.
    refuses: bool = True


class FolderRule(NamedTuple):
    ids: str
    path: str  # A pattern for the files that must be listed.
    must: str
    unless: str = ""  # A field of the package's <mets> node that lifts the rule.


# The references to files, whose existence, size and checksum `references` checks.
REFERENCES = {
    "dmdSec": Requirements("CSIP24", "CSIP27", "CSIP29", "CSIP30"),
    "digiprovMD": Requirements("CSIP38", "CSIP41", "CSIP43", "CSIP44"),
    "rightsMD": Requirements("CSIP51", "CSIP54", "CSIP56", "CSIP57"),
    "file": Requirements("CSIP79", "CSIP69", "CSIP71", "CSIP72"),
    "FLocat": Requirements("CSIP76"),
    "mptr": Requirements("CSIP110"),
}
REPRESENTATION_METS = re.compile(rb"representations/[^/]+/METS\.xml")

_TYPE, _OTHER_TYPE = "csip:CONTENTINFORMATIONTYPE", "csip:OTHERCONTENTINFORMATIONTYPE"
_ALWAYS: Condition = ("", v.NOTHING)
_HAS_NOTE: Condition = ("note", v.TEXT)
_NOT_OTHER = Value("not OTHER", lambda text: text != "OTHER")


def _id(ids: str) -> list[Rule]:
    return [
        Rule(ids, "ID", v.XML_ID),
        Rule(ids, "same ID", v.NOTHING, "have an ID that no other element has"),
    ]


def _listed(ids: str) -> Rule:
    must = "be listed in the Metadata <div> of the CSIP <structMap>"
    return Rule(ids, "in map", optional(v.YES), must, only="before-2.1", commons_ip=_ALWAYS)


def _section(first: int, status: int, listed: str) -> list[Rule]:
    return [
        *_id(f"CSIP{first}"),
        Rule(f"CSIP{status}", "STATUS", optional(v.STATUS)),
        _listed(listed),
    ]


def _link(location_type: int, link_type: int) -> list[Rule]:
    return [
        Rule(f"CSIP{location_type}", "LOCTYPE", one_of("URL")),
        Rule(f"CSIP{link_type}", "xlink:type", one_of("simple")),
    ]


def _file(media_type: int) -> list[Rule]:
    """CSIP numbers these attributes in the same order for files and for each kind of metadata."""
    return [
        Rule(f"CSIP{media_type}", "MIMETYPE", v.MEDIA_TYPE, only="before-2.2"),
        Rule(f"CSIP{media_type}", "MIMETYPE", v.TEXT, only="since-2.2"),
        Rule(f"CSIP{media_type + 2}", "CREATED", v.DATE_TIME),
        Rule(f"CSIP{media_type + 4}", "CHECKSUMTYPE", optional(v.CHECKSUM_TYPE), commons_ip=_ALWAYS),
    ]


def _metadata(first: int) -> list[Rule]:
    return [
        *_link(first, first + 1),
        Rule(f"CSIP{first + 3}", "MDTYPE", v.METADATA_TYPE, commons_ip=("MDTYPE", v.TEXT)),
        *_file(first + 4),
        # `references` reports these three for a file that is inside the package.
        *(
            Rule(f"CSIP{first + step}", name, v.TEXT, when=("outside", v.YES))
            for step, name in ((5, "SIZE"), (7, "CHECKSUM"), (8, "CHECKSUMTYPE"))
        ),
    ]


def _agent(kind: str, types: Value, name: str, note: str) -> list[Rule]:
    return [
        Rule(kind, "TYPE", types, only="sip"),
        Rule(name, "name", v.TEXT, "have a <name>", only="sip since-2.2", commons_ip=_ALWAYS),
        Rule(note, "note type", v.IDENTIFICATION, "give its <note> the right csip:NOTETYPE", _HAS_NOTE, "sip",
             _ALWAYS),
    ]  # fmt: skip


def _division(label: str, identifier: str, spelling: str) -> list[Rule]:
    return [*_id(identifier), Rule(spelling, "LABEL", one_of(label))]


def _to_group(ids: str, field: str, use: str) -> Rule:
    value = v.matching(f"a group whose USE starts with {use}", rf"(?i){use}(/.*)?")
    return Rule(ids, "target", value, f"have the ID of a {use} <fileGrp> as its {field}")


def _in_map(pointer: str, target: str, use: str) -> list[Rule]:
    must, when = "be pointed at by an <fptr> in the CSIP <structMap>", ("folder", one_of(use))
    return [Rule(f"{pointer} {target}", "in map", optional(v.YES), must, when, "before-2.2")]


# fmt: off
RULES: dict[str, list[Rule]] = {
    "mets": [
        Rule("CSIP1", "OBJID", v.TEXT),
        Rule("CSIP2", "TYPE", v.CATEGORY, commons_ip=("TYPE", one_of("Dataset"))),
        Rule("CSIP2 CSIP3", "csip:OTHERTYPE", v.TEXT, when=("TYPE", v.OTHER), commons_ip=_ALWAYS),
        Rule("CSIP3", "csip:OTHERTYPE", v.OWN_CATEGORY, when=("TYPE", v.OTHER), commons_ip=_ALWAYS),
        Rule("CSIP4", _TYPE, optional(v.INFORMATION_TYPE), commons_ip=(_TYPE, one_of("GEODATA", "Dataset"))),
        Rule("CSIP4", _TYPE, v.TEXT, only="representation"),
        Rule("CSIP4 CSIP5", _OTHER_TYPE, v.TEXT, when=(_TYPE, v.OTHER), commons_ip=_ALWAYS),
        Rule("CSIP6", "PROFILE", v.URL),
        Rule("SIP2", "PROFILE", v.SIP_PROFILE, only="sip"),
        Rule("CSIP117", "#metsHdr", v.ONE, "have one <metsHdr>"),
        Rule("CSIP80 CSIP82", "#CSIP map", v.ONE, "have one <structMap> with the LABEL CSIP"),
    ],
    "metsHdr": [
        Rule("CSIP7", "CREATEDATE", v.DATE_TIME),
        Rule("CSIP8", "LASTMODDATE", optional(v.PAST)),
        Rule("CSIP9", "csip:OAISPACKAGETYPE", v.PACKAGE_TYPE),
        Rule("SIP4", "csip:OAISPACKAGETYPE", one_of("SIP"), only="sip"),
        Rule("CSIP10", "#software", v.SOME, "have an <agent> for the software that made the package",
             only="package"),
        Rule("SIP15", "#submitter", v.SOME, "have an <agent> for the person or organisation that submits "
             "the package", only="sip", commons_ip=_ALWAYS),
    ],
    "software agent": [
        Rule("CSIP11", "ROLE", one_of("CREATOR")),
        Rule("CSIP12", "TYPE", one_of("OTHER")),
        Rule("CSIP13", "OTHERTYPE", one_of("SOFTWARE")),
        Rule("CSIP14", "name", v.TEXT, "have a <name> with the name of the software"),
        Rule("CSIP14", "#name", v.AT_MOST_ONE, "have only one <name>"),
        Rule("CSIP15", "note", v.TEXT, "have a <note> with the version of the software"),
        Rule("CSIP15", "#note", v.AT_MOST_ONE, "have only one <note>"),
        Rule("CSIP16", "note type", one_of("SOFTWARE VERSION"), "give its <note> the right csip:NOTETYPE",
             ("#note", v.SOME)),
    ],
    "archival creator": _agent("SIP11", v.PERSON_OR_ORGANIZATION, "SIP12", "SIP14"),
    "submitter": [
        Rule("SIP16", "ROLE", v.TEXT, only="sip"),
        *_agent("SIP17", v.PERSON_OR_ORGANIZATION, "SIP18", "SIP20"),
    ],
    "contact": [Rule("SIP24", "name", v.TEXT, "have a <name>", only="sip", commons_ip=_ALWAYS)],
    "preserver": _agent("SIP28", one_of("ORGANIZATION"), "SIP29", "SIP31"),
    "dmdSec": [*_section(18, 20, "CSIP92"), Rule("CSIP19", "CREATED", v.DATE_TIME)],
    "dmdSec/mdRef": _metadata(22),
    "digiprovMD": _section(33, 34, "CSIP91"),
    "digiprovMD/mdRef": _metadata(36),
    "rightsMD": _section(46, 47, "CSIP91"),
    "rightsMD/mdRef": _metadata(49),
    "techMD": [_listed("CSIP91")],
    "sourceMD": [_listed("CSIP91")],
    "fileSec": _id("CSIP59"),
    "fileGrp": [
        Rule("CSIP62", _TYPE, optional(v.INFORMATION_TYPE)),
        Rule("CSIP62", _TYPE, v.TEXT, when=("lists content", v.YES)),
        Rule("CSIP63", _OTHER_TYPE, v.OWN_INFORMATION_TYPE, when=(_TYPE, v.OTHER)),
        Rule("CSIP63", _OTHER_TYPE, v.NOTHING, f"not have {_OTHER_TYPE} unless its {_TYPE} is OTHER",
             (_TYPE, _NOT_OTHER)),
        Rule("CSIP64", "USE", v.TEXT),
        Rule("CSIP64", "unknown folder", v.NOTHING, "have the path of a folder of the package as its USE"),
        *_id("CSIP65"),
        Rule("CSIP66", "#file", v.SOME, "contain a <file>", commons_ip=_ALWAYS),
        *_in_map("CSIP96", "CSIP116", "documentation"),
        *_in_map("CSIP100", "CSIP118", "schemas"),
        *_in_map("CSIP104", "CSIP119", "representations"),
    ],
    "file": [*_id("CSIP67"), *_file(68), Rule("CSIP76", "#FLocat", v.AT_MOST_ONE, "have only one <FLocat>")],
    "FLocat": _link(77, 78),
    "CSIP map": [
        Rule("CSIP81", "TYPE", one_of("PHYSICAL")),
        *_id("CSIP83"),
        Rule("CSIP84", "#top", v.ONE, "have one top <div>"),
    ],
    "top": [
        *_id("CSIP85"),
        Rule("CSIP86", "LABEL", v.TEXT, only="before-2.1"),
        Rule("CSIP86", "other label", v.NOTHING, "have the OBJID as its LABEL if the package follows "
             "CSIP 2.0", only="before-2.1", refuses=False),
        Rule("CSIP88 CSIP90", "#metadata", v.SOME, "contain a <div> with the LABEL Metadata",
             ("needs metadata", v.YES), commons_ip=("has metadata", v.NOTHING)),
        Rule("CSIP88 CSIP90", "#metadata", v.AT_MOST_ONE, "contain only one Metadata <div>"),
        Rule("CSIP93", "#documentation", v.AT_MOST_ONE, "contain only one Documentation <div>"),
        Rule("CSIP97", "#schemas", v.AT_MOST_ONE, "contain only one Schemas <div>"),
        Rule("CSIP101", "#representations", v.AT_MOST_ONE, "contain only one Representations <div>"),
    ],
    "metadata": [
        *_division("Metadata", "CSIP89", "CSIP90"),
        Rule("CSIP91", "unknown ADMID", v.NOTHING, "list only administrative metadata sections in ADMID"),
        Rule("CSIP92", "unknown DMDID", v.NOTHING, "list only <dmdSec> elements in DMDID"),
    ],
    "documentation": _division("Documentation", "CSIP94", "CSIP95"),
    "documentation/fptr": [_to_group("CSIP96 CSIP116", "FILEID", "Documentation")],
    "schemas": _division("Schemas", "CSIP98", "CSIP99"),
    "schemas/fptr": [_to_group("CSIP100 CSIP118", "FILEID", "Schemas")],
    "representations": _division("Representations", "CSIP102", "CSIP103"),
    "representations/fptr": [_to_group("CSIP104 CSIP119", "FILEID", "Representations")],
    "division": [
        *_id("CSIP106"),
        Rule("CSIP107", "LABEL", v.TEXT),
        Rule("CSIP107", "other label", v.NOTHING, "have the path of its representation's folder as its "
             "LABEL, such as Representations/rep1"),
        Rule("CSIP109", "#division/mptr", v.ONE, "have one <mptr> to the METS file of its representation",
             ("has METS", v.YES)),
    ],
    "division/mptr": [_to_group("CSIP108", "xlink:title", "Representations"), *_link(112, 111)],
}

_INSIDE = "(representations/[^/]+/)?"
FOLDER_RULES = [
    FolderRule("CSIP17", f"{_INSIDE}metadata/descriptive/.+", "be described by a <dmdSec>", "#dmdSec"),
    FolderRule("CSIP21", f"{_INSIDE}metadata/descriptive/.+", "be listed by the <mdRef> of a <dmdSec>"),
    FolderRule("CSIP31", f"{_INSIDE}metadata/preservation/.+", "be described in an <amdSec>", "#amdSec"),
    FolderRule("CSIP32", f"{_INSIDE}metadata/preservation/.+", "be listed by the <mdRef> of a <digiprovMD>"),
    FolderRule("CSIP60", f"{_INSIDE}documentation/.+", "be listed in a Documentation <fileGrp>"),
    FolderRule("CSIP113", rf"{_INSIDE}schemas/.+\.xsd", "be listed in a Schemas <fileGrp>"),
    FolderRule("CSIP114", r"representations/[^/]+/METS\.xml", "be listed in a Representations <fileGrp>"),
    FolderRule("CSIP114", "representations/[^/]+/data/.+", "be listed in a Representations <fileGrp>",
               "has content"),
]
# fmt: on
