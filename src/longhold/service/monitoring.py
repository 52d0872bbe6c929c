"""Watch the archive's health and workers, pause and resume them, and read the audit log."""

from operator import attrgetter
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

from longhold.errors import UsageError
from longhold.model import AuditLine, Heartbeat, Pause, Resolution, Statistics, Workload
from longhold.model.reports import Overview
from longhold.service.context import RequestContext
from longhold.service.lazy import catalog, deposit, monitoring
from longhold.service.operation import NoArguments, Paged, Request, Serial, operation


@operation("monitor", "GET /health")
def get_health(context: RequestContext, request: NoArguments) -> Overview:
    """Return the archive's health as the dashboard shows it: alerts, pauses, workers and stores."""
    context.app.check_readable()
    return monitoring.overview.overview(context.app.monitor)


class GetStatistics(Request):
    resolution: Annotated[Resolution, Meta(description="The length of each period.")] = "day"


@operation("monitor", "GET /statistics")
def get_statistics(context: RequestContext, request: GetStatistics) -> Statistics:
    """Count the incoming data (`ingest`) and outgoing data (`retrieval`) in each period.

    The oldest period comes first. The figures can be half a minute old.
    """
    if request.resolution not in get_args(Resolution):
        raise UsageError(f"the resolution must be one of {', '.join(get_args(Resolution))}")
    return context.app.monitor.statistics.get(request.resolution)


class Workers(Struct):
    workers: list[Heartbeat]
    tasks: dict[str, Workload]
    pauses: list[Pause]


@operation("monitor", "GET /workers")
def list_workers(context: RequestContext, request: NoArguments) -> Workers:
    """List the running workers, the number of tasks that are waiting for each role, and the pauses."""
    return Workers(
        list_heartbeats(context, request), get_workload(context, request), list_pauses(context, request)
    )


@operation("monitor")
def list_pauses(context: RequestContext, request: NoArguments) -> list[Pause]:
    return context.app.pauses.all()


@operation("monitor")
def list_heartbeats(context: RequestContext, request: NoArguments) -> list[Heartbeat]:
    return context.app.workers.alive()


@operation("monitor")
def get_workload(context: RequestContext, request: NoArguments) -> dict[str, Workload]:
    return context.app.workers.workload()


class ChangePause(Request):
    what: Annotated[
        Literal["ingest", "retrieval"],
        Meta(description="`ingest` is adding data, and `retrieval` is reading data."),
    ]


@operation("admin", "PUT /pauses/{what}", effect="change")
def pause(context: RequestContext, request: ChangePause) -> Pause:
    """Pause `ingest` (puts, deposits and changes) or `retrieval` (gets and downloads).

    Tasks that have already started will finish. Other affected jobs wait until the pause ends. Affected
    downloads and changes to holdings are refused with status 503.
    """
    context.app.check_readable()
    return context.app.pauses.pause(request.what, context.who.actor)


@operation("admin", "DELETE /pauses/{what}", effect="change")
def resume(context: RequestContext, request: ChangePause) -> Pause | None:
    """End the pause of `ingest` or `retrieval`, so that the waiting jobs continue."""
    context.app.check_readable()
    return context.app.pauses.resume(request.what, context.who.actor)


class Retried(Struct):
    tickets: list[int]


@operation("admin", "POST /outage/retry", effect="change", status=202)
def retry_after_outage(context: RequestContext, request: NoArguments) -> Retried:
    """Retry every ticket (the job for a deposited package) that failed because a store was down."""
    if context.is_local:
        context.app.check_broker()
    return Retried(deposit.outage.retry_failed(context.app.deposit, context.who.actor))


class ReadAuditLog(Request):
    actor: Annotated[str | None, Meta(description="Include only the actions of this user.")] = None
    event: Annotated[str | None, Meta(description="Include only events with this name.")] = None
    after: Serial | None = None


@operation("admin", "GET /audit")
def read_audit_log(context: RequestContext, request: ReadAuditLog) -> Paged[AuditLine]:
    """List the audit log's entries about sign-ins, changes and deletions, newest first."""
    wanted = catalog.audit.AuditFilter(request.actor, request.event)
    return Paged.by(attrgetter("id"), catalog.audit.audit_lines(context.catalog, wanted, request.after))
