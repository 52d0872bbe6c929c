"""Look at jobs, and steer them."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Struct

from longhold.catalog import jobs, mail
from longhold.catalog.jobs import JobFilter
from longhold.catalog.scope import Scope
from longhold.deposit.ticket_cleanup import clean_up_ended
from longhold.deposit.tickets import Upload, check_is_last
from longhold.desk import holdings
from longhold.desk.visit import RequestContext, Submission
from longhold.errors import Conflict, Forbidden, NotFound
from longhold.integrity.scrub_schedule import VerifyRequest
from longhold.jobs.queue import refuse_if_by_client
from longhold.model import FAILED_STATES, TICKET_KINDS, Holding, Job
from longhold.nearline.get_target import Placement
from longhold.notifications import outbox
from longhold.privilege.access import Requester
from longhold.util.names import is_text

_PAGE = 100


class _Wanted(Struct):
    holding_ids: list[int] = []
    paths: list[bytes] = []


class _Request(Struct):
    """What the requests of all kinds of job may have."""

    requester: Requester | None = None
    placement: Placement | None = None
    upload: Upload | None = None
    manages: list[str] | None = None
    is_admins: bool = False
    wanted: _Wanted = msgspec.field(default_factory=_Wanted)


def listed(
    context: RequestContext,
    wanted: JobFilter,
    *,
    owner: str | None = None,
    group: str | None = None,
    after: int | None = None,
    backwards: bool = True,
) -> Iterator[Job]:
    scope = context.who.scope._replace(owner=owner, group=group)
    texts = wanted.label, wanted.name, wanted.reference, wanted.text, owner, group
    if not all(text is None or is_text(text) for text in texts):
        return iter(())
    return context.catalog.paged(
        lambda tx, last: jobs.within(tx, scope, wanted, last, _PAGE, backwards),
        after,
        attrgetter("id"),
        _PAGE,
    )


def get(context: RequestContext, job_id: int) -> Job:
    with context.catalog.reading() as tx:
        job = jobs.get(tx, job_id) if 0 < job_id < 2**63 else None
    if job and context.who.may_read(job):
        return job
    raise NotFound(f"there is no job {job_id}")


def given_paths(context: RequestContext, job: Job) -> Iterator[bytes]:
    """What a put or get that is not done was asked for."""
    if job.kind == "get" and (request := _request(context, job)).requester:
        yield from request.wanted.paths
        return
    last = None
    while True:
        with context.catalog.reading() as tx:
            if not (page := jobs.next_page(tx, job.id, last, False)):
                return
        last = page[0]
        yield from msgspec.msgpack.decode(page[1], type=list[bytes])


def placement_of(context: RequestContext, job: Job) -> Placement | None:
    return _request(context, job).placement if job.kind == "get" else None


def cancel(context: RequestContext, job_id: int) -> Job:
    if not context.who.may_change(get(context, job_id)):
        raise Forbidden(f"only its owner and the managers of its group may cancel job {job_id}")
    context.app.queue.cancel(job_id, context.who.actor)
    clean_up_ended(context.app.door, job_id)
    return get(context, job_id)


def retry(context: RequestContext, job_id: int) -> Job:
    """With the rights that the account has now."""
    _check_retry(context, get(context, job_id))
    context.app.queue.requeue(job_id, True, context.who.actor)
    return get(context, job_id)


def may_retry(context: RequestContext, job: Job) -> bool:
    try:
        _check_retry(context, job)
    except (Conflict, Forbidden, NotFound):
        return False
    return True


def _check_retry(context: RequestContext, job: Job) -> None:
    request, who = _request(context, job), context.who
    refuse_if_by_client(job)
    if not job.origin and not request.upload:
        raise Conflict(f"job {job.id} was made by a command", f"`longhold retry {job.id}` runs it again.")
    if not who.is_admin:
        if job.owner != who.name or request.requester not in (None, context.requester):
            raise Forbidden(f"job {job.id} runs with another user's rights")
        _require_access(context, job, request)
    if job.kind in TICKET_KINDS:
        check_is_last(context.catalog, job.id)


def notify(context: RequestContext, job_id: int, is_wanted: bool) -> None:
    """Only ever to the account's own address."""
    job, address = get(context, job_id), context.who.account.email
    if not address:
        raise Conflict("your account has no mail address", "Give it one first.")
    if is_wanted:
        outbox.follow(context.catalog, context.app.settings, job.id, address)
    else:
        with context.catalog.writing() as tx:
            mail.unfollow(tx, job.id, address)


def is_notified(context: RequestContext, job: Job) -> bool:
    with context.catalog.reading() as tx:
        return context.who.account.email in mail.followers_of(tx, job.id)


def recent_failures(context: RequestContext, number: int) -> list[Job]:
    """Of all groups. Of a job that is not the account's to read, only its kind, state and times are left."""
    with context.catalog.reading() as tx:
        found = [
            job
            for state in FAILED_STATES
            for job in jobs.within(tx, Scope(), JobFilter(state=state), None, number, True)
        ]
    return [
        job if context.who.meets("use") and context.who.may_read(job) else _nameless(job)
        for job in sorted(found, key=lambda job: job.ended or job.created, reverse=True)[:number]
    ]


def _nameless(job: Job) -> Job:
    return Job(
        job.id, job.kind, job.state, "", None, None, job.created, job.updated, job.ended, None, job.error_code
    )


def verify(
    context: RequestContext, how: Submission, holding: Holding | None, repair: bool, **options: Any
) -> Job:
    """`options` are fields of a `VerifyRequest`."""
    if holding:
        holdings.require_change(context, holding)
    else:
        context.who.require("admin")
    context.app.check_has_content()
    return context.queue(
        how, "verify", VerifyRequest(holding.id if holding else None, repair, **options), holding
    )


def _require_access(context: RequestContext, job: Job, request: _Request) -> None:
    holding, lost = holdings.of_job(context, job), Forbidden(f"you have lost a right that job {job.id} had")
    if request.is_admins or not set(request.manages or ()) <= set(context.who.account.manages):
        raise lost
    if job.kind in ("put", *TICKET_KINDS):
        if holding:
            holdings.require_change(context, holding)
        context.group_for(job.group)
    elif not holding and not request.wanted.holding_ids:
        raise lost
    for holding_id in request.wanted.holding_ids:
        holdings.get(context, holding_id)


def _request(context: RequestContext, job: Job) -> _Request:
    with context.catalog.reading() as tx:
        body = jobs.request_of(tx, job.id)
    return (body and msgspec.msgpack.decode(body, type=_Request | None)) or _Request()
