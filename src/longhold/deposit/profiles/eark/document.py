"""Work out the fields of a METS file's nodes that depend on other elements or on the package's folders."""

import re
from collections.abc import Iterator

import msgspec

from longhold.deposit.inventory import Member
from longhold.deposit.profiles import mets
from longhold.deposit.profiles.base import has_folder
from longhold.deposit.profiles.eark.nodes import FOLDERS, SECTIONS, MetsNode, walk
from longhold.deposit.sip import Sip
from longhold.util.names import as_bytes, as_text, split
from longhold.util.spill import Spill

_METADATA = ("dmdSec", "digiprovMD", "rightsMD")
_REFERS_BY = {"fptr": ("FILEID",), "mptr": ("xlink:title",), "div": tuple(SECTIONS)}
_OTHER_EARK_PROFILE = re.compile(r"dilcis\.eu/|eark-project\.")
_VERSION = re.compile(r"E-ARK-[A-Z]+-v(\d{1,3})-(\d{1,3})")

_encode = msgspec.msgpack.Encoder().encode
_decode_node = msgspec.msgpack.Decoder(MetsNode).decode
_decode_id = msgspec.msgpack.Decoder(tuple[str, int, str]).decode


class Document:
    """One METS file. Its `traits` decide which rules apply to it. They are:

    - package or representation;
    - sip, if the package's METS file claims to be an E-ARK SIP;
    - before-2.1, before-2.2 and since-2.2, for the versions that the file may follow;
    - commons-ip, if that library wrote the file.
    """

    def __init__(self, sip: Sip, member: Member, ids: Spill, unmapped: Spill) -> None:
        self._folder = split(member.path)[0]
        self.traits = {"representation" if self._folder else "package"}
        self._sip = sip
        self._member = member
        self._ids = ids  # The kind, line and USE of the element with each ID.
        self._unmapped = unmapped  # The nodes that the structural map has yet to refer to, by ID.
        self._software: MetsNode | None = None

    def nodes(self) -> Iterator[MetsNode]:
        """Yield each node when all its fields are known. The last is the <mets> node."""
        for event, node, around in walk(self._sip, self._member):
            if event == "start":
                self._start(node, around)
                continue
            if complete := _COMPLETE.get(node.tag):
                complete(self, node, around)
            if node.kind == "metsHdr" and self._software and "package" in self.traits:
                yield MetsNode("software agent", "agent", self._software.line, self._software.fields)
            elif node.kind == "mets":
                for _, body in self._unmapped.items():
                    waiting = _decode_node(body)
                    if node["#CSIP map"]:
                        waiting.fields["in map"] = "no"
                    yield waiting
            if node["needs map"] and node["ID"] and not node["same ID"]:
                self._unmapped.add(node["ID"].encode(), _encode(node))
            else:
                yield node
            if node.tag in _REFERS_BY:
                yield from self._mapped(node)

    def _start(self, node: MetsNode, around: list[MetsNode]) -> None:
        if identifier := node["ID"]:
            if known := self._lookup(identifier):
                node.fields["same ID"] = f"the same ID in line {known[1]}"
            else:
                self._ids.add(identifier.encode(), _encode((node.kind, node.line, node["USE"])))
        if node.kind == "mets":
            self.traits |= _traits(node)
        if node.kind in ("mets", "metsHdr") and "package" in self.traits:
            profile = (around[0] if around else node)["PROFILE"]
            # A SIP may also follow CSIP alone, or a content specification that has its own profile.
            is_sip = node["csip:OAISPACKAGETYPE"] == "SIP" and not _OTHER_EARK_PROFILE.search(profile)
            if is_sip or "earksip." in profile:
                self.traits.add("sip")

    def _lookup(self, identifier: str) -> tuple[str, int, str] | None:
        known = self._ids.get(identifier.encode())
        return _decode_id(known) if known else None

    def _mapped(self, node: MetsNode) -> Iterator[MetsNode]:
        """Yield the file groups and metadata sections that a node of the structural map refers to."""
        for name in _REFERS_BY[node.tag]:
            for identifier in node[name].split():
                if body := self._unmapped.pop(identifier.encode()):
                    yield _decode_node(body)

    def _name_or_note(self, node: MetsNode, around: list[MetsNode]) -> None:
        agent = around[-1].fields
        agent.setdefault(node.kind, node["#text"])
        if node.kind == "note":
            agent.setdefault("note type", node["csip:NOTETYPE"])

    def _agent(self, node: MetsNode, around: list[MetsNode]) -> None:
        if not self._software or _likeness_to_software(node) > _likeness_to_software(self._software):
            self._software = node
        node.kind = _part_of(node)
        around[-1].count(node.kind)
        if node.kind in ("contact", "other agent") and node["TYPE"] in ("INDIVIDUAL", "ORGANIZATION"):
            around[-1].count("submitter")  # The submitter may have any ROLE.

    def _section(self, node: MetsNode, around: list[MetsNode]) -> None:
        if node["STATUS"] != "SUPERSEDED":
            node.fields["needs map"] = "yes"
        if node.kind in _METADATA:
            around[0].fields["has metadata"] = "yes"

    def _location(self, node: MetsNode, around: list[MetsNode]) -> None:
        group = around[2]  # Inside <mets> and <fileSec>.
        group.fields.setdefault("first file", node["xlink:href"])
        if node["xlink:href"].lower().endswith("mets.xml"):
            group.fields["lists METS"] = "yes"

    def _group(self, node: MetsNode, around: list[MetsNode]) -> None:
        if node.kind == "inner group":
            if node["#file"]:
                around[-1].count("file")
            return
        use = node["USE"]
        folder = node.fields["folder"] = use.partition("/")[0].lower()
        if not node["#file"]:
            return
        if use and use.lower() not in FOLDERS and not self._is_folder(use, node["first file"]):
            node.fields["unknown folder"] = use
        if folder == "representations":
            around[0].fields["has content"] = "yes"
            # A representation with its own METS file states its content information type there.
            if node["lists METS"]:
                return
        node.fields["needs map"] = "yes"
        if folder == "representations" and "package" in self.traits:
            node.fields["lists content"] = "yes"

    def _is_folder(self, use: str, href: str) -> bool:
        """The vocabulary's terms start with a capital letter, but the folders' names do not."""
        first, slash, rest = use.strip("/").partition("/")
        names = {use.strip("/"), first.lower() + slash + rest, use.strip("/").lower()}
        if any(
            has_folder(self._sip, base + as_bytes(name)) for base in (self._folder, b"") for name in names
        ):
            return True
        return any(path.lower().startswith(f"{use.lower()}/") for path in _paths(href))

    def _pointer(self, node: MetsNode, around: list[MetsNode]) -> None:
        identifier = node[_REFERS_BY[node.tag][0]]
        if known := self._lookup(identifier):
            node.fields["target"] = known[2] if known[0] in ("fileGrp", "inner group") else "another element"
        elif identifier:
            node.fields["target"] = f"the unknown ID {identifier}"
        if node.tag == "mptr" and node["xlink:href"] and (label := around[-1]["LABEL"]):
            around[-1].fields["has METS"] = "yes"
            allowed = {label.lower(), f"{label.lower().rstrip('/')}/mets.xml"}
            if allowed.isdisjoint(path.lower() for path in _paths(node["xlink:href"])):
                around[-1].fields["other label"] = label

    def _division(self, node: MetsNode, around: list[MetsNode]) -> None:
        root, label = around[0], node["LABEL"]
        if node.kind == "top":
            node.fields["has metadata"] = root["has metadata"]
            if root["has metadata"] or "package" in self.traits:
                node.fields["needs metadata"] = "yes"
            if root["OBJID"] and label != root["OBJID"]:
                node.fields["other label"] = label
        elif node.kind == "metadata":
            for name, kinds in SECTIONS.items():
                for identifier in node[name].split():
                    if not (known := self._lookup(identifier)) or known[0] not in kinds:
                        node.fields[f"unknown {name}"] = identifier
        elif node.kind == "division" and label.lower().startswith("representations/"):
            folder = as_bytes(label.partition("/")[2])
            if self._sip.file(b"%srepresentations/%s/METS.xml" % (self._folder, folder)):
                node.fields["has METS"] = "yes"


_COMPLETE = {
    "name": Document._name_or_note,
    "note": Document._name_or_note,
    "agent": Document._agent,
    **dict.fromkeys((*_METADATA, "techMD", "sourceMD"), Document._section),
    "FLocat": Document._location,
    "fileGrp": Document._group,
    "fptr": Document._pointer,
    "mptr": Document._pointer,
    "div": Document._division,
}


def _traits(root: MetsNode) -> set[str]:
    # Versions 2.0 and 2.1 were published under the same PROFILE, which has no version in it.
    named = _VERSION.search(root["PROFILE"])
    version = (int(named[1]), int(named[2])) if named else (2, 0)
    traits = {
        "before-2.1": version < (2, 1),
        "before-2.2": version < (2, 2),
        "since-2.2": version >= (2, 2),
        # The header names the program that calls the library, so the library is known by its schema file.
        "commons-ip": "schemas/mets1_12.xsd" in root["xsi:schemaLocation"],
    }
    return {trait for trait, holds in traits.items() if holds}


def _part_of(agent: MetsNode) -> str:
    """Return the kind of an agent. The specification tells the kinds apart only by ROLE and TYPE."""
    role, kind = agent["ROLE"], agent["TYPE"]
    if agent["OTHERTYPE"] == "SOFTWARE" or (role, kind) == ("CREATOR", "OTHER"):
        return "software"
    if role in ("ARCHIVIST", "PRESERVATION"):
        return "archival creator" if role == "ARCHIVIST" else "preserver"
    if role and kind == "INDIVIDUAL" and not agent["note type"]:
        return "contact"
    return "submitter" if role in ("CREATOR", "") or agent["OTHERROLE"] == "SUBMITTER" else "other agent"


def _likeness_to_software(agent: MetsNode) -> tuple[bool, ...]:
    """Rank the agents, so that findings are about the agent that was meant to be the mandatory one."""
    return (
        agent["OTHERTYPE"] == "SOFTWARE",
        agent["TYPE"] == "OTHER",
        agent["ROLE"] == "CREATOR",
        agent["note type"] == "SOFTWARE VERSION",
        bool(agent["name"] and agent["note"]),
    )


def _paths(href: str) -> Iterator[str]:
    return map(as_text, mets.spellings(href, (b"",), literal_first=False))
