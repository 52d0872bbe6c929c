"""Look at jobs, and steer them."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Struct

from longhold.care.rota import VerifyRequest
from longhold.catalog import jobs, mail
from longhold.catalog.jobs import Wanted
from longhold.catalog.scope import Scope
from longhold.deposit.settling import settle_ended
from longhold.deposit.tickets import Upload, check_is_last
from longhold.desk import holdings
from longhold.desk.visit import Submission, Visit
from longhold.errors import Conflict, Forbidden, NotFound
from longhold.jobs.queue import refuse_if_by_client
from longhold.model import FAILED_STATES, TICKET_KINDS, Holding, Job
from longhold.monitor import post
from longhold.names import is_text
from longhold.nearline.get_target import Placement
from longhold.privilege.access import Requester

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
    visit: Visit,
    wanted: Wanted,
    *,
    owner: str | None = None,
    group: str | None = None,
    after: int | None = None,
    backwards: bool = True,
) -> Iterator[Job]:
    scope = visit.who.scope._replace(owner=owner, group=group)
    texts = wanted.label, wanted.name, wanted.reference, wanted.text, owner, group
    if not all(text is None or is_text(text) for text in texts):
        return iter(())
    return visit.catalog.paged(
        lambda tx, last: jobs.within(tx, scope, wanted, last, _PAGE, backwards),
        after,
        attrgetter("id"),
        _PAGE,
    )


def get(visit: Visit, job_id: int) -> Job:
    with visit.catalog.reading() as tx:
        job = jobs.get(tx, job_id) if 0 < job_id < 2**63 else None
    if job and visit.who.may_read(job):
        return job
    raise NotFound(f"there is no job {job_id}")


def given_paths(visit: Visit, job: Job) -> Iterator[bytes]:
    """What a put or get that is not done was asked for."""
    if job.kind == "get" and (request := _request(visit, job)).requester:
        yield from request.wanted.paths
        return
    last = None
    while True:
        with visit.catalog.reading() as tx:
            if not (page := jobs.next_page(tx, job.id, last, False)):
                return
        last = page[0]
        yield from msgspec.msgpack.decode(page[1], type=list[bytes])


def placement_of(visit: Visit, job: Job) -> Placement | None:
    return _request(visit, job).placement if job.kind == "get" else None


def cancel(visit: Visit, job_id: int) -> Job:
    if not visit.who.may_change(get(visit, job_id)):
        raise Forbidden(f"only its owner and the managers of its group may cancel job {job_id}")
    visit.parts.queue.cancel(job_id, visit.who.actor)
    settle_ended(visit.parts.door, job_id)
    return get(visit, job_id)


def retry(visit: Visit, job_id: int) -> Job:
    """With the rights that the account has now."""
    _check_retry(visit, get(visit, job_id))
    visit.parts.queue.requeue(job_id, True, visit.who.actor)
    return get(visit, job_id)


def may_retry(visit: Visit, job: Job) -> bool:
    try:
        _check_retry(visit, job)
    except (Conflict, Forbidden, NotFound):
        return False
    return True


def _check_retry(visit: Visit, job: Job) -> None:
    request, who = _request(visit, job), visit.who
    refuse_if_by_client(job)
    if not job.origin and not request.upload:
        raise Conflict(f"job {job.id} was made by a command", f"`longhold retry {job.id}` runs it again.")
    if not who.is_admin:
        if job.owner != who.name or request.requester not in (None, visit.requester):
            raise Forbidden(f"job {job.id} runs with another user's rights")
        _require_access(visit, job, request)
    if job.kind in TICKET_KINDS:
        check_is_last(visit.catalog, job.id)


def notify(visit: Visit, job_id: int, is_wanted: bool) -> None:
    """Only ever to the account's own address."""
    job, address = get(visit, job_id), visit.who.account.email
    if not address:
        raise Conflict("your account has no mail address", "Give it one first.")
    if is_wanted:
        post.follow(visit.catalog, visit.parts.settings, job.id, address)
    else:
        with visit.catalog.writing() as tx:
            mail.unfollow(tx, job.id, address)


def is_notified(visit: Visit, job: Job) -> bool:
    with visit.catalog.reading() as tx:
        return visit.who.account.email in mail.followers_of(tx, job.id)


def recent_failures(visit: Visit, number: int) -> list[Job]:
    """Of all groups. Of a job that is not the account's to read, only its kind, state and times are left."""
    with visit.catalog.reading() as tx:
        found = [
            job
            for state in FAILED_STATES
            for job in jobs.within(tx, Scope(), Wanted(state=state), None, number, True)
        ]
    return [
        job if visit.who.meets("use") and visit.who.may_read(job) else _nameless(job)
        for job in sorted(found, key=lambda job: job.ended or job.created, reverse=True)[:number]
    ]


def _nameless(job: Job) -> Job:
    return Job(
        job.id, job.kind, job.state, "", None, None, job.created, job.updated, job.ended, None, job.error_code
    )


def verify(visit: Visit, how: Submission, holding: Holding | None, repair: bool, **options: Any) -> Job:
    """`options` are fields of a `VerifyRequest`."""
    if holding:
        holdings.require_change(visit, holding)
    else:
        visit.who.require("admin")
    visit.parts.check_has_content()
    return visit.queue(
        how, "verify", VerifyRequest(holding.id if holding else None, repair, **options), holding
    )


def _require_access(visit: Visit, job: Job, request: _Request) -> None:
    holding, lost = holdings.of_job(visit, job), Forbidden(f"you have lost a right that job {job.id} had")
    if request.is_admins or not set(request.manages or ()) <= set(visit.who.account.manages):
        raise lost
    if job.kind in ("put", *TICKET_KINDS):
        if holding:
            holdings.require_change(visit, holding)
        visit.group_for(job.group)
    elif not holding and not request.wanted.holding_ids:
        raise lost
    for holding_id in request.wanted.holding_ids:
        holdings.get(visit, holding_id)


def _request(visit: Visit, job: Job) -> _Request:
    with visit.catalog.reading() as tx:
        body = jobs.request_of(tx, job.id)
    return (body and msgspec.msgpack.decode(body, type=_Request | None)) or _Request()
