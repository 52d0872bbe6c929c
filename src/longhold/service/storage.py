"""Check the stored copies, move them between stores, and report on them."""

from dataclasses import replace
from typing import Annotated

from msgspec import Meta

from longhold.errors import Forbidden, UsageError
from longhold.model import CopySummary, Event, Holding, Job
from longhold.model.reports import Report
from longhold.service.context import RequestContext, Submission
from longhold.service.holdings import audit_name
from longhold.service.lazy import catalog, integrity, journal, monitoring, nearline, tiering
from longhold.service.nearline import PathsOrAll, check_selection
from longhold.service.operation import (
    MAX_LIST_BODY,
    ById,
    HoldingId,
    NoArguments,
    Number,
    Ordinal,
    Paged,
    Request,
    Serial,
    VersionNumber,
    operation,
)


class Verify(Request):
    holding: Annotated[
        Number | None, Meta(description="The holding's id. Only an admin may leave it out, to check all.")
    ] = None
    repair: Annotated[bool, Meta(description="Repair bad copies from the other copies.")] = False
    recall: Annotated[bool, Meta(description="Read copies on tape, and not only their checksums.")] = False
    only_due: Annotated[bool, Meta(description="Check only the copies whose next check is due.")] = False
    max_bytes: int | None = None
    max_seconds: float | None = None


@operation("use", "POST /verifications", effect="job")
def verify(context: RequestContext, request: Verify) -> Job:
    """Read the copies back. The job ends as `partial` if any copy stays damaged."""
    if request.max_bytes is not None and not 0 < request.max_bytes < 2**63:
        raise UsageError("the limit on bytes must be above 0 and below 2^63")
    if request.max_seconds is not None and not 0 < request.max_seconds < 10**9:
        raise UsageError("the time limit must be above 0 and below 1,000,000,000 seconds")
    is_read_only = context.app.is_read_only
    if is_read_only and (request.repair or request.recall):
        raise UsageError("a read-only check cannot repair, and cannot recall from tape")
    if holding := _holding_or_all(context, request.holding):
        context.require_change(holding)
    elif not context.who.is_admin:
        raise Forbidden("only an admin may verify the whole archive", "Name one of your holdings.")
    if not is_read_only:
        context.app.check_has_content()
    job_request = integrity.scrub_schedule.VerifyRequest(
        request.holding,
        request.repair,
        request.recall,
        request.only_due,
        max_bytes=request.max_bytes,
        max_seconds=request.max_seconds,
        read_only=is_read_only,
    )
    return context.start_job("verify", job_request, holding)


class ListEvents(Request):
    id: int
    after: tuple[Serial, Ordinal] | None = None


@operation("use", "GET /holdings/{id}/events")
def list_events(context: RequestContext, request: ListEvents) -> Paged[Event]:
    """List a holding's checks, repairs and deletions, oldest first."""
    found = journal.check_events.events_of(context.catalog, context.holding(request.id).id, request.after)
    return Paged((numbered.place, numbered.event) for numbered in found)


@operation("admin", "GET /preservation")
def get_report(context: RequestContext, request: NoArguments) -> Report:
    """Say how well the archive's content is kept, as `longhold report` does."""
    context.app.check_readable()
    return monitoring.preservation.report(context.app.repo, context.app.settings.audit)


@operation("use", "GET /copies")
def get_all_copies(context: RequestContext, request: NoArguments) -> CopySummary:
    """Count the copies that each store has, and those that it lacks."""
    return tiering.copy_summary.summarize(context.app.repo, None)


@operation("use", "GET /holdings/{id}/copies")
def get_copies(context: RequestContext, request: ById) -> CopySummary:
    """Count the copies of this holding's packs that each store has, and those that it lacks."""
    return tiering.copy_summary.summarize(context.app.repo, context.holding(request.id).id)


@operation("admin", "POST /migrations", effect="job")
def migrate(context: RequestContext, request: NoArguments) -> Job:
    """Make the copies that the policy asks for."""
    context.app.check_has_content()
    return context.start_job("migrate", tiering.migrate.MigrateRequest())


class Evict(Request):
    holding: Annotated[
        Number | None, Meta(description="Evict the holding with this id, whatever the watermarks say.")
    ] = None
    everything: Annotated[bool, Meta(description="Evict all that may be evicted.")] = False


@operation("admin", "POST /evictions", effect="job")
def evict(context: RequestContext, request: Evict) -> Job:
    """Free the caches down to their low watermark."""
    holding, policy = _holding_or_all(context, request.holding), context.app.current_settings().policy
    if context.is_local and not (policy.cache or policy.drain):
        raise UsageError("there is nothing to evict from", "Only policy.cache and policy.drain are evicted.")
    context.app.check_has_content()
    return context.start_job(
        "evict", tiering.evict.EvictRequest(request.holding, request.everything), holding
    )


class Stage(Request):
    holding: HoldingId
    paths: PathsOrAll = []
    version: VersionNumber = None


@operation("use", "POST /stagings", effect="job", max_body=MAX_LIST_BODY)
def stage(context: RequestContext, request: Stage) -> Job:
    """Recall files from tape, so that a later get need not wait."""
    holding = context.holding(request.holding)
    if request.paths and not context.is_local:
        check_selection(request.paths)
    number, runs_here = context.version(holding, request.version).number, not context.submission.for_workers
    return context.start_job(
        "stage", nearline.stage.StageRequest(holding.id, number, request.paths, runs_here), holding
    )


def stage_pack(context: RequestContext, holding: Holding, number: int) -> Job:
    """Return a job that recalls this pack for a download."""
    context = replace(context, submission=Submission("api", name=f"pack {number}"))
    return context.add_job(
        lambda tx: nearline.stage.recall_for_reader(tx, context.app.queue, context.who.name, holding, number),
        holding=holding,
    )


@operation("admin", "PUT /holdings/{id}/pin", effect="change")
def pin(context: RequestContext, request: ById) -> None:
    """Keep the holding from being evicted. Only an admin may do so, because all users share the cache."""
    _set_pinned(context, request.id, True)


@operation("admin", "DELETE /holdings/{id}/pin", effect="change")
def unpin(context: RequestContext, request: ById) -> None:
    _set_pinned(context, request.id, False)


def _set_pinned(context: RequestContext, holding_id: int, is_pinned: bool) -> None:
    holding = context.holding(holding_id)
    with context.catalog.writing() as tx:
        catalog.tiers.set_pinned(tx, holding.id, is_pinned)
        context.audit(tx, "pinned" if is_pinned else "unpinned", audit_name(holding.label, holding.id))


def _holding_or_all(context: RequestContext, holding_id: int | None) -> Holding | None:
    return None if holding_id is None else context.holding(holding_id)
