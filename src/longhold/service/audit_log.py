"""Read the audit log of one holding."""

from operator import attrgetter
from typing import Annotated

from msgspec import Meta

from longhold.errors import NotFound
from longhold.model import AuditLine
from longhold.service.context import RequestContext
from longhold.service.lazy import catalog
from longhold.service.operation import Paged, Request, Serial, operation


class ReadHoldingsAuditLog(Request):
    id: int
    actor: Annotated[str | None, Meta(description="Include only the actions of this user.")] = None
    event: Annotated[str | None, Meta(description="Include only events with this name, such as `read`.")] = (
        None
    )
    after: Serial | None = None


@operation("admin", "GET /holdings/{id}/audit")
def read_holdings_audit_log(context: RequestContext, request: ReadHoldingsAuditLog) -> Paged[AuditLine]:
    """List the audit log's entries about one holding, newest first. The holding may have been deleted."""
    with context.catalog.reading() as tx:
        is_known = 0 < request.id < 2**63 and (
            catalog.holdings.find(tx, request.id) or catalog.deletions.last_deletion(tx, request.id)
        )
    if not is_known:
        raise NotFound(f"there is no holding {request.id}")
    wanted = catalog.audit.AuditFilter(request.actor, request.event, holdings=[request.id])
    return Paged.by(attrgetter("id"), catalog.audit.audit_lines(context.catalog, wanted, request.after))
