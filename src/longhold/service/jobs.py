"""List jobs and their findings, and cancel or retry them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from typing import Annotated, Literal, TypeAlias

import msgspec
from msgspec import Meta, Struct

from longhold.accounts.principal import Principal
from longhold.errors import Conflict, Forbidden, NotFound, UsageError
from longhold.model import ACTIVE_STATES, JOB_KINDS, TICKET_KINDS, Finding, Job, JobState, Step
from longhold.nearline.get_target import Placement
from longhold.privilege.access import Requester
from longhold.service.context import RequestContext
from longhold.service.lazy import catalog, deposit, jobs, monitoring, notifications, service
from longhold.service.nearline import requester_of
from longhold.service.operation import INTERNAL, ById, Ordinal, Paged, Request, Serial, operation

_Kind: TypeAlias = Literal[*JOB_KINDS]  # type: ignore[valid-type]


class _Selection(Struct):
    holding_ids: list[int] = []
    paths: list[bytes] = []


class _SavedRequest(Struct):
    """The fields that matter here, of the saved request of any kind of job."""

    requester: Requester | None = None
    identifier: str | None = None
    placement: Placement | None = None
    upload: object = None
    target: bytes = b""
    manages: list[str] | None = None
    is_admins: bool = False
    wanted: _Selection = msgspec.field(default_factory=_Selection)


class ListJobs(Request):
    kind: Annotated[list[_Kind], Meta(description="Include only jobs of these kinds.")] = []
    state: Annotated[JobState | None, Meta(description="Include only jobs in this state.")] = None
    label: Annotated[str | None, Meta(description="Include only jobs for this label.")] = None
    owner: Annotated[str | None, Meta(description="Include only jobs of this user.")] = None
    reference: Annotated[
        str | None, Meta(description="Include only jobs with this idempotency key or NLDS transaction id.")
    ] = None
    after: Serial | None = None


@operation("use", "GET /jobs")
def list_jobs(context: RequestContext, request: ListJobs) -> Paged[Job]:
    """List your own jobs, and the puts and tickets of your groups. The newest comes first."""
    context.notice_interrupted_jobs()
    wanted = catalog.jobs.JobFilter(request.kind, request.state, request.label, reference=request.reference)
    found = service.queries.jobs_by_age(context, wanted, owner=request.owner, after=request.after)
    return Paged.by(attrgetter("id"), found)


@operation("use", "GET /jobs/{id}", can_wait=True)
def get_job(context: RequestContext, request: ById) -> Job:
    """Return one job or ticket, with its state and counts."""
    context.notice_interrupted_jobs()
    return context.job(request.id)


class ListSteps(Request):
    id: int
    after: Ordinal = 0


@operation("use", "GET /jobs/{id}/steps")
def list_steps(context: RequestContext, request: ListSteps) -> Paged[Step]:
    """List the history of a job or ticket."""
    steps = context.app.queue.steps(context.job(request.id).id)
    return Paged(enumerate(steps[request.after :], request.after + 1))


class ListFindings(Request):
    id: int
    after: Serial = 0


@operation("use", "GET /jobs/{id}/findings")
def list_findings(context: RequestContext, request: ListFindings) -> Paged[Finding]:
    """List what has failed, was skipped or is worth a note in a job or ticket."""
    return Paged(context.app.queue.numbered_findings(context.job(request.id).id, request.after))


@operation("use", "GET /jobs/{id}/obstacles")
def list_obstacles(context: RequestContext, request: ById) -> list[str]:
    """List the reasons why the job cannot run now, such as a pause or a missing worker."""
    return list(monitoring.blockers.blockers_of(context.app.monitor, context.job(request.id)))


@operation("use", "POST /jobs/{id}/cancel", effect="change")
def cancel_job(context: RequestContext, request: ById) -> Job:
    """Stop a job. Whatever it has stored or restored stays."""
    if not context.who.may_change(job := context.job(request.id)):
        raise Forbidden(
            f"job {request.id} can be cancelled only by its owner and by the managers of its group"
        )
    if job.kind in TICKET_KINDS:
        deposit.tickets.check_is_last(context.catalog, job.id)
    context.app.queue.cancel(request.id, context.who.actor)
    if context.is_local:
        context.app.recover()
    deposit.ticket_cleanup.clean_up_ended(context.app.deposit, request.id)
    return context.job(request.id)


@operation("use", "POST /jobs/{id}/retry", effect="change", status=202)
def retry_job(context: RequestContext, request: ById) -> Job:
    """Retry one of your jobs that did not end as `done`. Work that it has finished is not repeated."""
    _check_retry(context, get_job(context, request))
    if context.is_local:
        context.app.check_current()
        context.app.recover()
        if context.submission.for_workers:
            context.app.check_broker()
    context.app.queue.requeue(request.id, context.submission.for_workers, context.who.actor)
    return context.job(request.id)


def may_retry(context: RequestContext, job: Job) -> bool:
    try:
        _check_retry(context, job)
    except (Conflict, Forbidden, NotFound):
        return False
    return True


def typed_identifier(context: RequestContext, job: Job) -> str | None:
    """Return the identifier that was given with a deposit, and not one that was found in the package."""
    return _saved_request(context, job).identifier


def _check_retry(context: RequestContext, job: Job) -> None:
    """A job is retried with the rights that the account has now."""
    saved, who = _saved_request(context, job), context.who
    jobs.queue.refuse_if_by_client(job)
    if context.is_local:
        if context.submission.for_workers and not _workers_can_run(job, saved):
            raise UsageError(
                f"job {job.id} needs your own file permissions, so a worker cannot run it",
                "Retry it without queueing it (`longhold retry JOB`).",
            )
    elif not job.origin and not saved.upload:
        raise Conflict(
            f"job {job.id} was started by a command on the server itself",
            f"An operator can retry it there (`longhold retry {job.id}`).",
        )
    if not who.is_admin:
        if job.owner != who.name or saved.requester not in (None, requester_of(context)):
            raise Forbidden(f"job {job.id} runs with another user's rights, so you cannot retry it")
        _require_same_access(context, job, saved)
    if job.kind in TICKET_KINDS:
        deposit.tickets.check_is_last(context.catalog, job.id)


def _workers_can_run(job: Job, saved: _SavedRequest) -> bool:
    """A package or DIP at a path that the user has chosen needs the user's own rights."""
    if job.kind in ("put", "get") or job.origin:
        return True
    if job.kind == "retrieve":
        return not saved.target.startswith(b"/")
    return job.kind == "deposit" and saved.upload is not None


def _require_same_access(context: RequestContext, job: Job, saved: _SavedRequest) -> None:
    holding = service.queries.holding_of_job(context, job)
    lost = Forbidden(f"you no longer have a permission that job {job.id} needs, so you cannot retry it")
    if saved.is_admins or not set(saved.manages or ()) <= set(context.who.account.manages):
        raise lost
    if job.kind in ("put", *TICKET_KINDS):
        if holding:
            context.require_change(holding)
        elif job.holding:
            context.holding(job.holding)  # It raises if the holding is under embargo.
        context.group_for(job.group)
    elif JOB_KINDS[job.kind].is_for_admins or not (holding or saved.wanted.holding_ids):
        raise lost
    elif job.kind in ("verify", "identify", "scan") and holding:
        context.require_change(holding)
    for holding_id in saved.wanted.holding_ids:
        context.holding(holding_id)


def cancel_jobs_without_access(context: RequestContext, holding_id: int) -> None:
    """Cancel the jobs on a holding whose owners may no longer read it.

    A restore that waits for a worker or for tape would otherwise deliver its files much later.
    """
    kinds = [kind for kind in JOB_KINDS if not JOB_KINDS[kind].is_for_admins and kind not in TICKET_KINDS]
    for state in ACTIVE_STATES:
        for job in list(service.queries.jobs_of_everybody(context, catalog.jobs.JobFilter(kinds, state))):
            if job.origin and _uses(context, job, holding_id) and _has_lost_access(context, job, holding_id):
                with suppress(Conflict):  # The job has just ended.
                    context.app.queue.cancel(job.id, context.who.actor)


def _uses(context: RequestContext, job: Job, holding_id: int) -> bool:
    if job.holding is None and job.kind == "get":  # A get of the NLDS client may search several holdings.
        return holding_id in _saved_request(context, job).wanted.holding_ids
    return job.holding == holding_id


def _has_lost_access(context: RequestContext, job: Job, holding_id: int) -> bool:
    with context.catalog.reading() as tx:
        account, holding = catalog.accounts.get(tx, job.owner), catalog.holdings.find(tx, holding_id)
        if not (account and holding):
            return False
        return not replace(context, who=Principal(account, None)).may_read(tx, holding)


class AskForMail(Request):
    id: int
    address: Annotated[str | None, INTERNAL] = None


@operation("use", "PUT /jobs/{id}/notification", effect="change")
def ask_for_mail(context: RequestContext, request: AskForMail) -> None:
    """Send a mail to your account's address when the job ends, or at once if it has ended."""
    job, address = context.job(request.id), request.address
    if address not in (None, context.who.account.email) and not context.is_local:
        raise Forbidden(
            "the server sends email only to the address of your account",
            "You can set that address on your account page.",
        )
    address = _own_address(context) if address is None else address
    notifications.outbox.follow(context.catalog, context.app.settings, job.id, address)


@operation("use", "DELETE /jobs/{id}/notification", effect="change")
def ask_for_no_mail(context: RequestContext, request: ById) -> None:
    """Cancel the email that you asked for about this job."""
    job, address = context.job(request.id), _own_address(context)
    with context.catalog.writing() as tx:
        catalog.notices.unfollow(tx, job.id, address)


def gets_mail(context: RequestContext, job: Job) -> bool:
    with context.catalog.reading() as tx:
        return context.who.account.email in catalog.notices.followers_of(tx, job.id)


def _own_address(context: RequestContext) -> str:
    if address := context.who.account.email:
        return address
    raise Conflict("your account has no email address", "Add one on your account page.")


def given_paths(context: RequestContext, job: Job) -> Iterator[bytes]:
    """Yield the paths that an unfinished put or get was asked for."""
    if job.kind == "get" and (saved := _saved_request(context, job)).requester:
        yield from saved.wanted.paths
        return
    last = None
    while True:
        with context.catalog.reading() as tx:
            if not (page := catalog.jobs.next_page(tx, job.id, last, False)):
                return
        last = page[0]
        yield from msgspec.msgpack.decode(page[1], type=list[bytes])


def placement_of(context: RequestContext, job: Job) -> Placement | None:
    return _saved_request(context, job).placement if job.kind == "get" else None


def _saved_request(context: RequestContext, job: Job) -> _SavedRequest:
    with context.catalog.reading() as tx:
        body = catalog.jobs.request_of(tx, job.id)
    return (body and msgspec.msgpack.decode(body, type=_SavedRequest | None)) or _SavedRequest()
