"""Look at jobs, and steer them."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from longhold.care.verify import VerifyRequest
from longhold.catalog import jobs
from longhold.catalog.jobs import Wanted
from longhold.deposit.settling import settle_ended
from longhold.deposit.tickets import Upload, check_is_last
from longhold.desk import holdings
from longhold.desk.visit import Submission, Visit
from longhold.errors import Conflict, Forbidden, NotFound
from longhold.model import TICKET_KINDS, Holding, Job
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
    while all(
        text is None or is_text(text) for text in (wanted.label, wanted.name, wanted.reference, owner, group)
    ):
        with visit.catalog.reading() as tx:
            page = jobs.within(tx, scope, wanted, after, _PAGE, backwards)
        yield from page
        if len(page) < _PAGE:
            return
        after = page[-1].id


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
    job, who = get(visit, job_id), visit.who
    request = _request(visit, job)
    if not job.origin and not request.upload:
        raise Conflict(f"job {job_id} was made by a command", f"`longhold retry {job_id}` runs it again.")
    if not who.is_admin:
        if job.owner != who.name or request.requester not in (None, visit.requester):
            raise Forbidden(f"job {job_id} runs with another user's rights")
        _require_access(visit, job, request)
    if job.kind in TICKET_KINDS:
        check_is_last(visit.catalog, job_id)
    visit.parts.queue.requeue(job_id, True, who.actor)
    return get(visit, job_id)


def verify(visit: Visit, how: Submission, holding: Holding | None) -> Job:
    if holding:
        holdings.require_change(visit, holding)
    else:
        visit.who.require("admin")
    visit.parts.check_has_content()
    return visit.queue(how, "verify", VerifyRequest(holding.id if holding else None), holding)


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
