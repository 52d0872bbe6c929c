"""Read a METS file as a stream of nodes, which are its elements in the form in which the rules see them.

A node's kind says what part the element plays. Its fields are its attributes and the number of its children
of each kind, such as "#file". `document` adds the fields that depend on other elements.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from longhold.deposit import xml
from longhold.deposit.inventory import Member
from longhold.deposit.profiles import mets
from longhold.deposit.sip import Sip

FOLDERS = ("documentation", "schemas", "representations")
SECTIONS = {"DMDID": ("dmdSec",), "ADMID": ("amdSec", "digiprovMD", "rightsMD", "techMD", "sourceMD")}
# The children that each kind of node has. Other elements, such as embedded metadata, are passed over.
_CHILDREN = {
    "": {"mets": "mets"},
    "mets": {name: name for name in ("metsHdr", "dmdSec", "amdSec", "fileSec")} | {"structMap": "CSIP map"},
    "metsHdr": {"agent": "agent"},
    "agent": {"name": "name", "note": "note"},
    "amdSec": {name: name for name in SECTIONS["ADMID"][1:]},
    **{name: {"mdRef": f"{name}/mdRef"} for name in ("dmdSec", "digiprovMD", "rightsMD")},
    "fileSec": {"fileGrp": "fileGrp"},
    **{name: {"fileGrp": "inner group", "file": "file"} for name in ("fileGrp", "inner group")},
    "file": {"FLocat": "FLocat", "file": "file"},
    "CSIP map": {"div": "top"},
    "top": {"div": "division", "fptr": "fptr"},
    "division": {"div": "inner div", "fptr": "fptr", "mptr": "division/mptr"},
    **{name: {"div": "inner div", "fptr": f"{name}/fptr"} for name in FOLDERS},
    **{name: {"div": "inner div", "fptr": "fptr"} for name in ("metadata", "inner div")},
}

_PREFIXES = {"{http://www.w3.org/1999/xlink": "xlink", "{http://www.w3.org/2001/xmlschema-instance": "xsi"}
# The namespace has "DILCIS" in capitals, but commons-ip used to write it in lower case.
_PREFIXES["{https://dilcis.eu/xml/mets/csipextensionmets"] = "csip"


@dataclass(slots=True)
class MetsNode:
    kind: str
    tag: str
    line: int
    fields: dict[str, str]

    def __getitem__(self, field: str) -> str:
        return self.fields.get(field, "")

    def count(self, kind: str) -> None:
        field = f"#{kind}"
        self.fields[field] = str(int(self.fields.get(field, 0)) + 1)


def walk(sip: Sip, member: Member) -> Iterator[tuple[str, MetsNode, list[MetsNode]]]:
    """Yield "start" or "end", the node, and the nodes around it from <mets> inwards."""
    around: list[MetsNode] = []
    skipped = 0  # The depth inside an element that is passed over.
    for event, element in xml.parse(sip, member, events=("start", "end")):
        if event == "end":
            if skipped:
                skipped -= 1
            else:
                node = around.pop()
                if node.kind in ("name", "note"):
                    node.fields["#text"] = (element.text or "").strip()
                yield event, node, around
            xml.forget(element)
        elif skipped or not (new := _node(element, around[-1].kind if around else "")):
            skipped += 1
        else:
            if around:
                around[-1].count(new.kind)
            yield event, new, around
            around.append(new)


def _node(element: xml.Element, parent: str) -> MetsNode | None:
    namespace, _, tag = str(element.tag).rpartition("}")
    kind = _CHILDREN.get(parent, {}).get(tag)
    if not kind or namespace != mets.NS[:-1] or (kind == "CSIP map" and element.get("LABEL") != "CSIP"):
        return None
    fields = {_prefixed(name): value.strip() for name, value in element.items()}
    if kind == "division" and (label := fields.get("LABEL", "").lower()) in ("metadata", *FOLDERS):
        kind = label
    if tag == "mdRef" and not mets.is_path(element):
        fields["outside"] = "yes"
    return MetsNode(kind, tag, element.sourceline or 0, fields)


@lru_cache(maxsize=256)
def _prefixed(attribute: str) -> str:
    """Return the name as the specifications write it. Any other attribute cannot be mistaken for a field."""
    namespace, _, name = attribute.rpartition("}")
    if not namespace and name.isupper():
        return name
    return f"{_PREFIXES.get(namespace.lower(), namespace)}:{name}"
