"""Write the parts of a PREMIS 3 document, and the small document that is stored with each package.

The parts are text, so that a document of any size can be sent piece by piece. The schema wants all objects
first, then the events, and then the agents.
"""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.metadata import version
from typing import NamedTuple

from longhold.model import Entry, Event, Finding
from longhold.util.format_names import pronom_names
from longhold.util.names import as_text, quote, show

START = (
    '<?xml version="1.0" encoding="UTF-8"?>\n<premis xmlns="http://www.loc.gov/premis/v3" '
    'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" version="3.0">\n'
)
END = "</premis>\n"

# An element's name, and its text or its child elements.
_Element = tuple[str, "str | Sequence[_Element]"]

# XML cannot hold these characters, or would change them. A surrogate stands for a byte that is not UTF-8.
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_NOT_IN_IDENTIFIER = re.compile("[\x00-\x1f\ufffe\uffff]")
_UNKNOWN = "unknown"
# The usual names of the checksums, where those are more than longhold's names in upper case.
_ALGORITHMS = {
    **{f"sha{bits}": f"SHA-{bits}" for bits in (1, 224, 256, 384, 512)},
    **{f"sha3{bits}": f"SHA3-{bits}" for bits in (256, 512)},
    "adler32": "Adler-32",
}
# An event keeps its tool's name and version only in its detail.
_TOOL_IN_DETAIL = {
    "format identification": re.compile(r"\b(siegfried) v?([0-9][\w.+-]*)"),
    "virus check": re.compile(r"\b(ClamAV) ([0-9][\w.+-]*)"),
}


class Agent(NamedTuple):
    name: str
    kind: str  # "software" or "person"
    version: str | None = None

    @property
    def identifier(self) -> str:
        if self.kind == "person":
            return f"user:{self.name}"
        return self.name if self == _longhold() else f"{self.name}-{self.version}"


def premis_xml(
    identifier: str, own: str, events: Iterable[Event], *, warnings: Sequence[Finding] = ()
) -> bytes:
    """Return the document for one version of a holding, which `own` identifies.

    The `warnings` become the details of the last validation event.
    """
    listed = list(events)
    warned = next((event for event in reversed(listed) if event.type == "validation"), None)
    parts = [START, holding_xml(own, identifier, is_persistent=True)]
    for number, event in enumerate(listed, 1):
        parts.append(
            event_xml(f"{own}#{number}", event, own, agents_of(event), warnings if event is warned else ())
        )
    parts += map(agent_xml, dict.fromkeys(agent for event in listed for agent in agents_of(event)))
    return "".join([*parts, END]).encode()


def holding_xml(own: str, label: str, is_persistent: bool) -> str:
    names = [
        _identifier("object", own),
        _identifier("object", label, "persistent" if is_persistent else "label"),
    ]
    return _object("intellectualEntity", names)


def version_xml(uid: str, number: int) -> str:
    return _object(
        "representation", [_identifier("object", f"{uid}/{number}"), _relationship("represents", uid)]
    )


def file_xml(uid: str, file: Entry) -> str:
    """The identifier has the version that added the file, and its exact path in percent-encoding."""
    path = _NOT_IN_IDENTIFIER.sub(lambda found: _percent_encoded(found[0]), quote(file.path))
    shown_in = f"{file.since} and later" if file.until is None else f"{file.since} to {file.until - 1}"
    place = [("contentLocationType", "versions of the holding"), ("contentLocationValue", shown_in)]
    return _object(
        "file",
        [
            _identifier("object", f"{uid}/{file.since}{path}"),
            ("objectCharacteristics", [*_checksums(file), ("size", str(file.size)), _format(file.format)]),
            ("originalName", as_text(file.path)),
            ("storage", [("contentLocation", place)]),
            _relationship("is included in", f"{uid}/{file.since}"),
        ],
    )


def event_xml(
    identifier: str, event: Event, subject: str, agents: Iterable[Agent], details: Iterable[Finding] = ()
) -> str:
    notes = (("eventOutcomeDetail", [("eventOutcomeDetailNote", _note(finding))]) for finding in details)
    children: list[_Element] = [
        _identifier("event", identifier),
        ("eventType", event.type),
        ("eventDateTime", event.time.isoformat()),
        ("eventDetailInformation", [("eventDetail", event.detail)]),
        ("eventOutcomeInformation", [("eventOutcome", event.outcome), *notes]),
        *map(_link_to_agent, agents),
        _identifier("linkingObject", subject),
    ]
    return _xml([("event", children)])


def agents_of(event: Event, user: str | None = None) -> list[Agent]:
    agents = [_longhold()]
    if event.type in _TOOL_IN_DETAIL and (tool := _TOOL_IN_DETAIL[event.type].search(event.detail)):
        agents.append(Agent(tool[1], "software", tool[2]))
    return [*agents, Agent(user, "person")] if user else agents


def agent_xml(agent: Agent) -> str:
    facts = {"agentName": agent.name, "agentType": agent.kind, "agentVersion": agent.version}
    known = ((name, text) for name, text in facts.items() if text)
    return _xml([("agent", [_identifier("agent", agent.identifier), *known])])


@cache
def _longhold() -> Agent:
    return Agent("longhold", "software", version("longhold"))


def _checksums(file: Entry) -> Iterator[_Element]:
    own = [("sha256", file.known_sha256.hex(), "longhold")] if file.known_sha256 else []
    given = ((*checksum.split(":", 1), "depositor") for checksum in file.checksums)
    for algorithm, digest, originator in (*own, *given):
        name = _ALGORITHMS.get(algorithm) or algorithm.upper()
        yield (
            "fixity",
            [
                ("messageDigestAlgorithm", name),
                ("messageDigest", digest),
                ("messageDigestOriginator", originator),
            ],
        )


def _format(puid: str | None) -> _Element:
    name = pronom_names().get(puid, _UNKNOWN) if puid else _UNKNOWN
    children: list[_Element] = [("formatDesignation", [("formatName", name)])]
    if puid:
        children.append(("formatRegistry", [("formatRegistryName", "PRONOM"), ("formatRegistryKey", puid)]))
    return "format", children


def _note(finding: Finding) -> str:
    parts = {
        "path": None if finding.path is None else as_text(finding.path),
        "requirement": finding.requirement,
        "reason": finding.reason,
        "expected": finding.expected,
        "found": finding.found,
    }
    return "; ".join(f"{name}: {text}" for name, text in parts.items() if text is not None)


def _link_to_agent(agent: Agent) -> _Element:
    name, children = _identifier("linkingAgent", agent.identifier)
    return name, [
        *children,
        ("linkingAgentRole", "implementer" if agent.kind == "person" else "executing program"),
    ]


def _relationship(kind: str, other: str) -> _Element:
    kinds = ("relationshipType", "structural"), ("relationshipSubType", kind)
    return "relationship", [*kinds, _identifier("relatedObject", other)]


def _identifier(of: str, value: str, kind: str = "local") -> tuple[str, Sequence[_Element]]:
    return f"{of}Identifier", [(f"{of}IdentifierType", kind), (f"{of}IdentifierValue", value)]


def _object(kind: str, children: Sequence[_Element]) -> str:
    return f'  <object xsi:type="{kind}">\n{_xml(children, "    ")}  </object>\n'


def _xml(elements: Sequence[_Element], indent: str = "  ") -> str:
    return "".join(
        [
            f"{indent}<{name}>{_escaped(content)}</{name}>\n"
            if isinstance(content, str)
            else f"{indent}<{name}>\n{_xml(content, indent + '  ')}{indent}</{name}>\n"
            for name, content in elements
        ]
    )


def _escaped(text: str) -> str:
    """Write what XML cannot hold as longhold's listings show it, such as \\xff."""
    return html.escape(_NOT_XML.sub(lambda found: show(found[0]), text), quote=False)


def _percent_encoded(text: str) -> str:
    return "".join(f"%{byte:02X}" for byte in text.encode())
