"""A holding's events, and the preservation report."""

from typing import Any

from fastapi import Response

from longhold.deposit.premis import premis_xml
from longhold.desk import holdings
from longhold.journal import check_events
from longhold.model import as_json
from longhold.monitoring import preservation
from longhold.web.api import shapes
from longhold.web.api.asking import Id
from longhold.web.api.paging import Ordinal, Page, Paged, Serial
from longhold.web.routes import Context, router

users = router("use", "Preservation")
admins = router("admin", "Preservation")
ROUTERS = [users, admins]

EventKey = tuple[Serial, Ordinal]
_XML = "application/xml"


@users.get("/holdings/{id}/events", response_model=Page[shapes.Event])
def list_events(context: Context, id: Id, pager: Paged) -> Any:
    """Checks, repairs and deletions, oldest first. Those of an ingest are in its package."""
    found = check_events.events_of(context.catalog, holdings.get(context, id).id, pager.after(EventKey))
    return pager.page(found, lambda one: one.place, lambda one: as_json.plain(one.event))


@users.get("/holdings/{id}/premis", response_class=Response, responses={200: {"content": {_XML: {}}}})
def get_premis(context: Context, id: Id) -> Response:
    """The same events, as a PREMIS 3 document."""
    holding = holdings.get(context, id)
    events = (one.event for one in check_events.events_of(context.catalog, holding.id))
    name = f'attachment; filename="premis-{holding.id}.xml"'
    return Response(premis_xml(holding.label, holding.uid, events), 200, {"Content-Disposition": name}, _XML)


@admins.get("/preservation", response_model=dict[str, Any])
def get_report(context: Context) -> Any:
    """As `longhold report --json` gives it."""
    return as_json.report(preservation.report(context.app.repo, context.app.settings.audit))
