"""Write events as a PREMIS 3 document."""

from collections.abc import Iterable
from importlib.metadata import version

from lxml import etree
from lxml.builder import ElementMaker

from longhold.model import Event

_NS, _XSI = "http://www.loc.gov/premis/v3", "http://www.w3.org/2001/XMLSchema-instance"
_P = ElementMaker(namespace=_NS, nsmap={None: _NS, "xsi": _XSI})


def premis_xml(identifier: str, own: str, events: Iterable[Event]) -> bytes:
    """Return the document. `own` identifies the events' subject: a holding's uid, or one of its versions."""
    agent = "longhold"
    document = _P.premis(
        _P.object(
            {f"{{{_XSI}}}type": "intellectualEntity"},
            _identifier("object", "local", own),
            _identifier("object", "persistent", identifier),
        ),
        *(
            _P.event(
                _identifier("event", "local", f"{own}#{number}"),
                _P.eventType(event.type),
                _P.eventDateTime(event.time.isoformat()),
                _P.eventDetailInformation(_P.eventDetail(event.detail)),
                _P.eventOutcomeInformation(_P.eventOutcome(event.outcome)),
                _identifier("linkingAgent", "local", agent),
                _identifier("linkingObject", "local", own),
            )
            for number, event in enumerate(events, 1)
        ),
        _P.agent(
            _identifier("agent", "local", agent),
            _P.agentName(agent),
            _P.agentType("software"),
            _P.agentVersion(version("longhold")),
        ),
        version="3.0",
    )
    return etree.tostring(document, xml_declaration=True, encoding="UTF-8", pretty_print=True)


def _identifier(of: str, kind: str, value: str) -> etree._Element:
    return _P(f"{of}Identifier", _P(f"{of}IdentifierType", kind), _P(f"{of}IdentifierValue", value))
