"""A holding's events, and the preservation report."""

from typing import Any

from fastapi import Response

from longhold import as_json
from longhold.care import history, preservation
from longhold.deposit.premis import premis_xml
from longhold.desk import holdings
from longhold.web.api import shapes
from longhold.web.api.asking import Id
from longhold.web.api.paging import Ordinal, Page, Paged, Serial
from longhold.web.routes import Visiting, router

users = router("use", "Preservation")
admins = router("admin", "Preservation")
ROUTERS = [users, admins]

EventKey = tuple[Serial, Ordinal]
_XML = "application/xml"


@users.get("/holdings/{id}/events", response_model=Page[shapes.Event])
def list_events(visit: Visiting, id: Id, pager: Paged) -> Any:
    """Checks, repairs and deletions, oldest first. Those of an ingest are in its package."""
    found = history.happenings(visit.catalog, holdings.get(visit, id).id, pager.after(EventKey))
    return pager.page(found, lambda one: one.place, lambda one: as_json.plain(one.event))


@users.get("/holdings/{id}/premis", response_class=Response, responses={200: {"content": {_XML: {}}}})
def get_premis(visit: Visiting, id: Id) -> Response:
    """The same events, as a PREMIS 3 document."""
    holding = holdings.get(visit, id)
    events = (one.event for one in history.happenings(visit.catalog, holding.id))
    name = f'attachment; filename="premis-{holding.id}.xml"'
    return Response(premis_xml(holding.label, holding.uid, events), 200, {"Content-Disposition": name}, _XML)


@admins.get("/preservation", response_model=dict[str, Any])
def get_report(visit: Visiting) -> Any:
    """As `longhold report --json` gives it."""
    return as_json.report(preservation.report(visit.parts.vault, visit.parts.settings.audit))
