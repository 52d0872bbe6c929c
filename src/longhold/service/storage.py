"""Check the stored copies, move them between stores, and report on them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from longhold.errors import Forbidden, NotFound, UsageError
from longhold.model import CopySummary, Event, Holding, Job
from longhold.model.reports import Report, Stores
from longhold.service.context import RequestContext, Submission
from longhold.service.holdings import TagFilter, audit_name, tags_in
from longhold.service.lazy import catalog, deposit, integrity, journal, monitoring, nearline, tiering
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
from longhold.util.names import check_tags

if TYPE_CHECKING:
    # The type checker knows a module of `service.lazy` only if something imports it.
    import longhold.deposit.holding_premis  # noqa: F401


class Verify(Request):
    holding: Annotated[
        Number | None,
        Meta(
            description=(
                "The id of the holding to check. An admin may leave it out to check the whole archive."
            )
        ),
    ] = None
    repair: Annotated[
        bool, Meta(description="If true, damaged or missing copies are repaired from the good copies.")
    ] = False
    recall: Annotated[
        bool,
        Meta(
            description=(
                "If true, copies on tape are recalled and read. Otherwise, only their size and the tape "
                "server's checksum are compared."
            )
        ),
    ] = False
    only_due: Annotated[
        bool, Meta(description="If true, only the copies whose regular check is due are checked.")
    ] = False
    max_bytes: Annotated[int | None, Meta(description="The check stops after about this many bytes.")] = None
    max_seconds: Annotated[
        float | None, Meta(description="The check stops after about this many seconds.")
    ] = None


@operation("use", "POST /verifications", effect="job")
def verify(context: RequestContext, request: Verify) -> Job:
    """Start a job that checks the stored copies for damage.

    The job ends in the state `partial` if any copy is still damaged. Its findings name the affected
    holdings and files.
    """
    if request.max_bytes is not None and not 0 < request.max_bytes < 2**63:
        raise UsageError("the size limit must be more than 0 and less than 2^63 bytes")
    if request.max_seconds is not None and not 0 < request.max_seconds < 10**9:
        raise UsageError("the time limit must be more than 0 and less than 1,000,000,000 seconds")
    is_read_only = context.app.is_read_only
    if is_read_only and (request.repair or request.recall):
        raise UsageError("a read-only check cannot repair copies or recall them from tape")
    if holding := _holding_or_all(context, request.holding):
        context.require_change(holding)
    elif not context.who.is_admin:
        raise Forbidden(
            "only an admin may verify the whole archive", "Choose one of your own holdings to verify."
        )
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
    job = context.start_job("verify", job_request, holding)
    if not is_read_only:
        subject = audit_name(holding.label, holding.id) if holding else "the whole archive"
        with context.catalog.writing() as tx:
            context.audit(tx, "repair" if request.repair else "verify", subject, f"job {job.id}")
    return job


class ListEvents(Request):
    id: int
    after: tuple[Serial, Ordinal] | None = None


@operation("use", "GET /holdings/{id}/events")
def list_events(context: RequestContext, request: ListEvents) -> Paged[Event]:
    """List a holding's preservation events, oldest first: each ingest, and each check, repair and deletion.

    A grant does not give access to this list, because the events name deleted files.
    """
    found = journal.holding_events.all_events(
        context.catalog, _with_events(context, request.id), request.after
    )
    return Paged((one.place, one.event) for one in found)


def premis(context: RequestContext, holding_id: int) -> Iterator[bytes]:
    """Return the chunks of a holding's PREMIS document."""
    return deposit.holding_premis.premis_chunks(context.catalog, _with_events(context, holding_id))


def _with_events(context: RequestContext, holding_id: int) -> Holding:
    holding = context.holding(holding_id)
    if not context.who.is_owner_or_in_group(holding):
        raise Forbidden(f"only the owner and the group of '{holding.label}' may see its events")
    return holding


@operation("admin", "GET /preservation")
def get_report(context: RequestContext, request: NoArguments) -> Report:
    """Return the preservation report.

    The report shows which copies exist, when they were checked, and what was damaged, repaired or lost.
    """
    context.app.check_readable()
    return monitoring.preservation.report(context.app.repo, context.app.settings.audit)


class ReportOnHoldings(Request):
    holding: HoldingId | None = None
    tag: TagFilter = []


@operation("use", "GET /preservation/holdings")
def report_on_holdings(context: RequestContext, request: ReportOnHoldings) -> Report:
    """Return the preservation report for one holding, or for the holdings that have some tags.

    It covers only your own holdings and those of your groups, and not those that are shared with you.
    """
    context.app.check_readable()
    if request.holding and not context.who.is_owner_or_in_group(holding := context.holding(request.holding)):
        raise Forbidden(f"only the owner and the group of '{holding.label}' may see its report")
    check_tags(tags := tags_in(request.tag))
    among = catalog.holdings.among(context.scope._replace(with_shared=False), tags, request.holding)
    report = monitoring.preservation.report(
        context.app.repo, context.app.settings.audit, among, context.who.is_admin
    )
    if not report.holdings:
        raise NotFound("none of your holdings has these tags" if tags else "you have no holdings")
    return report


@operation("admin", "GET /stores")
def list_stores(context: RequestContext, request: NoArguments) -> Stores:
    """List the stores, each with its state, its size, what it lacks and when it was last checked."""
    context.app.check_readable()
    return Stores(monitoring.store_list.list_stores(context.app.repo, context.app.current_settings()))


@operation("use", "GET /copies")
def get_all_copies(context: RequestContext, request: NoArguments) -> CopySummary:
    """Count the copies that each store has, and the copies that are still missing.

    Copies are counted in packs. A pack is a tar file in a store that contains some of a holding's files.
    """
    return tiering.copy_summary.summarize(context.app.repo, None)


@operation("use", "GET /holdings/{id}/copies")
def get_copies(context: RequestContext, request: ById) -> CopySummary:
    """Count the copies of one holding that each store has, and the copies that are still missing.

    Copies are counted in packs. A pack is a tar file in a store that contains some of the holding's files.
    """
    return tiering.copy_summary.summarize(context.app.repo, context.holding(request.id).id)


@operation("admin", "POST /migrations", effect="job")
def migrate(context: RequestContext, request: NoArguments) -> Job:
    """Start a job that copies new data to every store that must have a copy (policy.copies)."""
    context.app.check_has_content()
    return context.start_job("migrate", tiering.migrate.MigrateRequest())


class Evict(Request):
    holding: Annotated[
        Number | None,
        Meta(description="The id of a holding. Only its data is removed, however full the cache is."),
    ] = None
    everything: Annotated[
        bool,
        Meta(
            description=(
                "If true, everything that can safely be removed is removed, however full the cache is."
            )
        ),
    ] = False


@operation("admin", "POST /evictions", effect="job")
def evict(context: RequestContext, request: Evict) -> Job:
    """Start a job that frees space in the cache stores.

    If a cache is fuller than policy.evict_above, the job removes the least recently used data until the
    cache is no fuller than policy.evict_to. It also empties the stores in policy.drain. Data is removed
    only if every permanent store has a good copy of it.
    """
    holding, policy = _holding_or_all(context, request.holding), context.app.current_settings().policy
    if context.is_local and not (policy.cache or policy.drain):
        raise UsageError(
            "there is no store from which data may be removed",
            "Data is removed only from cache stores (policy.cache) and from stores that are being emptied "
            "(policy.drain), and the settings name neither.",
        )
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
    """Start a job that recalls files from tape, so that a later download need not wait."""
    holding = context.holding(request.holding)
    if request.paths and not context.is_local:
        check_selection(request.paths)
    number = context.version(holding, request.version).number
    return context.start_job("stage", nearline.stage.StageRequest(holding.id, number, request.paths), holding)


def stage_pack(context: RequestContext, holding: Holding, number: int) -> Job:
    """Return a job that recalls this pack for a download."""
    context = replace(context, submission=Submission("api", name=f"pack {number}"))
    return context.add_job(
        lambda tx: nearline.stage.recall_for_reader(tx, context.app.queue, context.who.name, holding, number),
        holding=holding,
    )


@operation("admin", "PUT /holdings/{id}/pin", effect="change")
def pin(context: RequestContext, request: ById) -> None:
    """Pin a holding, so that its data is not removed from the cache.

    Only an admin may pin a holding, because all users share the cache.
    """
    _set_pinned(context, request.id, True)


@operation("admin", "DELETE /holdings/{id}/pin", effect="change")
def unpin(context: RequestContext, request: ById) -> None:
    """Remove a holding's pin, so that its data can be removed from the cache again."""
    _set_pinned(context, request.id, False)


def _set_pinned(context: RequestContext, holding_id: int, is_pinned: bool) -> None:
    holding = context.holding(holding_id)
    with context.catalog.writing() as tx:
        catalog.tiers.set_pinned(tx, holding.id, is_pinned)
        context.audit(tx, "pinned" if is_pinned else "unpinned", audit_name(holding.label, holding.id))


def _holding_or_all(context: RequestContext, holding_id: int | None) -> Holding | None:
    return None if holding_id is None else context.holding(holding_id)
