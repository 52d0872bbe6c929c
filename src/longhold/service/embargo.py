"""Close a holding to all but its owner and the admins, and open it again."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from longhold.errors import Forbidden, UsageError
from longhold.format.records import EmbargoSet
from longhold.model import Holding
from longhold.model.deletions import LAST_DATE
from longhold.service.context import RequestContext
from longhold.service.holdings import audit_name
from longhold.service.lazy import catalog, journal, service
from longhold.service.operation import ById, Request, operation
from longhold.util.clock import now

if TYPE_CHECKING:
    from longhold.catalog import Transaction


class PlaceEmbargo(Request):
    id: int
    until: Annotated[
        datetime,
        Meta(tz=True, description="The end of the embargo, with a time zone, such as 2040-12-31T23:59:59Z."),
    ]


@operation("use", "PUT /holdings/{id}/embargo", effect="record")
def place_embargo(context: RequestContext, request: PlaceEmbargo) -> Holding:
    """Close a holding to all but its owner and the admins until a given time, or change that time.

    The holding's group, its grants and its links have no access until then. Only the owner or an admin may
    place an embargo. It takes effect at once, even while ingest is paused or the stores are down.
    """
    _require_owner(context, context.holding(request.id))
    if not now() < request.until <= LAST_DATE:
        raise UsageError(
            "the end of an embargo must be in the future, and no later than the year 9999",
            "To end an embargo now, lift it (`longhold embargo LABEL --lift`).",
        )
    until = request.until.astimezone(UTC)
    holding = context.record_urgently(lambda tx: _set(context, tx, request.id, until))
    service.jobs.cancel_jobs_without_access(context, request.id)
    return holding


@operation("use", "DELETE /holdings/{id}/embargo", effect="record")
def lift_embargo(context: RequestContext, request: ById) -> Holding:
    """End a holding's embargo now. Its group, its grants and its links then have their access again."""
    _require_owner(context, context.holding(request.id))
    return context.record(lambda tx: _set(context, tx, request.id, None))


def _set(context: RequestContext, tx: "Transaction", holding_id: int, until: datetime | None) -> Holding:
    _require_owner(context, holding := context.holding_in(tx, holding_id))
    if until != holding.embargo_until:
        journal.records.commit(tx, EmbargoSet(holding.uid, until, context.who.name))
        event, detail = (
            ("embargoed", f"until {until:%Y-%m-%d %H:%M} UTC") if until else ("embargo_lifted", "")
        )
        context.audit(tx, event, audit_name(holding.label, holding.id), detail)
    return catalog.holdings.by_id(tx, holding_id)


def _require_owner(context: RequestContext, holding: Holding) -> None:
    if not context.who.may_pass_embargo(holding):
        raise Forbidden(
            f"only its owner, {holding.owner}, and the admins may place or lift an embargo on "
            f"'{holding.label}'"
        )
