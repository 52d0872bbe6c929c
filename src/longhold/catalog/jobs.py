"""Jobs, with their steps, their findings and their paged lists."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from longhold.catalog import journal, notices, totals
from longhold.catalog.prepared import Prepared, insert_all, insert_row, one_of
from longhold.catalog.schema import (
    accounts,
    claims,
    findings,
    holdings,
    job_pages,
    jobs,
    needs,
    steps,
    tasks,
    tickets,
)
from longhold.catalog.scope import Scope
from longhold.catalog.sql_helpers import contains_text
from longhold.errors import Conflict, LongholdError
from longhold.model import (
    ACTIVE_STATES,
    FAILED_STATES,
    LONG_JOB,
    RESUMABLE_STATES,
    Finding,
    Job,
    JobState,
    Step,
    Tally,
    process_of,
)
from longhold.util.clock import now

PAGE = 1000

# A job stores the holding's uid, because a new holding has no id until its first pack is committed.
_HOLDING = select(holdings.c.id).where(holdings.c.uid == jobs.c.holding).scalar_subquery().label("holding")
_SUMMARY = select(
    *(column for column in jobs.c if column.name not in ("request", "context", "holding")), _HOLDING
)
_STORED = [name for name in Job.__struct_fields__ if name in jobs.c]
_THIS = jobs.c.id == bindparam("job")
_INSERT = insert(jobs)
_CHANGE = Prepared(update(jobs).where(_THIS))
_GET = Prepared(_SUMMARY.where(_THIS))
_TALLY, _REQUEST, _CONTEXT, _OWNER = (
    Prepared(select(column).where(_THIS)) for column in jobs.c["tally", "request", "context", "owner"]
)
_OWNER_EMAIL = select(accounts.c.email).where(
    accounts.c.name == jobs.c.owner, accounts.c.notify, ~accounts.c.disabled
)
_ENDING = Prepared(
    select(jobs.c.kind, jobs.c.tally, jobs.c.created, _OWNER_EMAIL.scalar_subquery()).where(_THIS)
)
_ITS_TASKS = tasks.c.job_id == bindparam("job")
_WAITING = select(tasks.c.waiting_for).where(_ITS_TASKS, tasks.c.waiting_for.is_not(None))
_PROGRESS = Prepared(
    select(
        func.sum(tasks.c.files_done),
        func.sum(tasks.c.size_done),
        func.count(func.nullif(tasks.c.step != "plan", True)),
        _WAITING.limit(1).correlate(None).scalar_subquery(),
    ).where(_ITS_TASKS)
)
_WORKERS = Prepared(select(tasks.c.worker).where(_ITS_TASKS, tasks.c.token.is_not(None)).distinct())
_LAST_STEP = Prepared(
    select(steps.c.name).where(steps.c.job_id == bindparam("job")).order_by(steps.c.id.desc()).limit(1)
)
_RUNNERS = Prepared(
    select(jobs.c.id, jobs.c.runner, jobs.c.seen).where(
        one_of(jobs.c.state, ACTIVE_STATES), jobs.c.runner.is_not(None)
    )
)
_LOCK_HOLDER = Prepared(select(jobs.c.id, jobs.c.owner).where(jobs.c.lock_name == bindparam("name")))
_NEWEST_LIKE = Prepared(select(func.max(jobs.c.id)).where(jobs.c.fingerprint == bindparam("like")))
_FINDINGS = Prepared(
    select(findings)
    .where(findings.c.job_id == bindparam("job"), findings.c.id > bindparam("after"))
    .order_by(findings.c.id)
    .limit(PAGE)
)
_REMOVE_FROM = {
    table: Prepared(delete(table).where(table.c.job_id == bindparam("job")))
    for table in (tasks, needs, claims, job_pages, findings)
}


class Runner(NamedTuple):
    job_id: int
    name: str
    seen: datetime


class JobFilter(NamedTuple):
    """The conditions for a list of jobs. A job must match every field that is set."""

    kind: Sequence[str] = ()
    state: str | Sequence[str] | None = None
    label: str | None = None
    name: str | None = None
    reference: str | None = None
    error_code: str | None = None
    holding: str | None = None  # The holding's uid.
    text: str | None = None  # A part of the job's label, or the whole file name of its package.


def add(tx: Connection, kind: str, owner: str, label: str | None, request: bytes, fingerprint: str) -> int:
    row = {"kind": kind, "owner": owner, "label": label, "request": request, "fingerprint": fingerprint}
    start = {"state": "queued", "tally": b"{}", "seen": now(), "created": now()}
    start["last_record"] = journal.last_number(tx)
    key = tx.execute(_INSERT, {**row, **start}).inserted_primary_key
    assert key
    return int(key[0])


def change(tx: Connection, job_id: int, **values: Any) -> None:
    _CHANGE.run(tx, job=job_id, **{"seen": now(), **values})


def end(tx: Connection, job_id: int, state: JobState, error: LongholdError | None = None) -> None:
    """End a job, and revoke the leases of all its tasks, so that they can commit nothing more."""
    for table in (tasks, needs, claims):
        _REMOVE_FROM[table].run(tx, job=job_id)
    _note_end(tx, job_id, state)
    message, code = (str(error), error.code) if error else (None, None)
    change(tx, job_id, state=state, ended=now(), lock_name=None, error=message, error_code=code)
    add_step(tx, job_id, state, message or "")
    if state == "done":  # The pages are kept only for a retry.
        _REMOVE_FROM[job_pages].run(tx, job=job_id)


def _note_end(tx: Connection, job_id: int, state: JobState) -> None:
    """Add the job to the statistics. If it ran long, queue a mail to an owner who has asked for one."""
    kind, body, created, email = _ENDING.first(tx, job=job_id)
    tally = msgspec.json.decode(body, type=Tally)
    amounts = int(state == "done"), int(state in FAILED_STATES), tally.files, tally.size
    totals.add_activity(tx, kind, now(), totals.Amounts(*amounts))
    if email and now() - created >= LONG_JOB:
        notices.follow(tx, job_id, email)


def get(tx: Connection, job_id: int) -> Job | None:
    row = _GET.first(tx, job=job_id)
    return _job(tx, row) if row else None


def within(
    tx: Connection, scope: Scope, wanted: JobFilter, after: int | None, limit: int, backwards: bool
) -> list[Job]:
    query = select(jobs.c.id)
    if wanted.text:
        named = select(tickets.c.job_id).where(tickets.c.file_name == wanted.text.encode())
        query = query.where(contains_text(jobs.c.label, wanted.text) | jobs.c.id.in_(named))
    for name, value in wanted._replace(text=None)._asdict().items():
        if value:
            query = query.where(jobs.c[name].in_([value] if isinstance(value, str) else value))
    if after is not None:
        query = query.where(jobs.c.id < after if backwards else jobs.c.id > after)
    order = jobs.c.id.desc() if backwards else jobs.c.id
    parts = (query.where(*part).order_by(order).limit(limit) for part in scope.parts(jobs))
    ids = sorted({job_id for part in parts for job_id in tx.scalars(part)}, reverse=backwards)[:limit]
    return [_job(tx, row) for row in tx.execute(_SUMMARY.where(jobs.c.id.in_(ids)).order_by(order)).all()]


def is_within(tx: Connection, scope: Scope, job_id: int) -> bool:
    return tx.scalar(select(jobs.c.id).where(jobs.c.id == job_id, *scope.conditions(jobs))) is not None


def count_with_error(tx: Connection, code: str) -> int:
    return tx.execute(select(func.count()).where(jobs.c.error_code == code)).scalar_one()


# A schedule names its jobs. So does a recall for a reader, which is a job of the kind "stage".
IS_SCHEDULED = jobs.c.name.is_not(None) & jobs.c.origin.is_(None) & (jobs.c.kind != "stage")


def is_scheduled(tx: Connection, job_id: int) -> bool:
    return tx.scalar(select(jobs.c.id).where(jobs.c.id == job_id, IS_SCHEDULED)) is not None


def with_reference(tx: Connection, owner: str, reference: str) -> tuple[int, str] | None:
    """Return the id and the fingerprint of the owner's job with this reference."""
    query = select(jobs.c.id, jobs.c.fingerprint).where(jobs.c.reference == reference, jobs.c.owner == owner)
    row = tx.execute(query).first()
    return (row.id, row.fingerprint) if row else None


def _job(tx: Connection, row: Any) -> Job:
    tally, planning, waiting_for = msgspec.json.decode(row.tally, type=Tally), False, None
    step, workers = None, []
    if row.state in ACTIVE_STATES:
        step = last_step(tx, row.id)
        files, size, plans, waiting_for = _PROGRESS.first(tx, job=row.id)
        tally += Tally(files=int(files or 0), size=int(size or 0))
        planning = bool(plans)
        workers = sorted({process_of(worker) for (worker,) in _WORKERS.rows(tx, job=row.id)})
    stored = {name: getattr(row, name) for name in _STORED}
    return Job(
        **{**stored, "tally": tally, "group": row.group_name, "updated": min(row.seen, now())},
        planning=planning,
        waiting_for=waiting_for,
        step=step,
        workers=workers,
    )


def request_of(tx: Connection, job_id: int) -> bytes:
    return bytes(_REQUEST.scalar(tx, job=job_id))


def context_of(tx: Connection, job_id: int) -> bytes | None:
    context: bytes | None = _CONTEXT.scalar(tx, job=job_id)
    return context


def newest_like(tx: Connection, fingerprint: str) -> Job | None:
    job_id = _NEWEST_LIKE.scalar(tx, like=fingerprint)
    return get(tx, job_id) if job_id else None


def runners(tx: Connection) -> list[Runner]:
    """Return the commands that run a job themselves, for the jobs that have not ended."""
    return [Runner(*row) for row in _RUNNERS.rows(tx)]


def last_seen(tx: Connection, job_id: int) -> datetime:
    seen: datetime = tx.execute(select(jobs.c.seen).where(_THIS), {"job": job_id}).scalar_one()
    return seen


def any_running(tx: Connection) -> int | None:
    """Return a job that a command or a worker is running. A job that is only queued does not count."""
    claimed: int | None = tx.scalar(select(tasks.c.job_id).where(tasks.c.token.is_not(None)).limit(1))
    return next((runner.job_id for runner in runners(tx)), claimed)


def last_error(tx: Connection, kind: str, name: str) -> str | None:
    """Return the error of the last finished job of this kind and name, or None if that job had none."""
    query = select(jobs.c.error).where(jobs.c.kind == kind, jobs.c.name == name, jobs.c.ended.is_not(None))
    error: str | None = tx.scalar(query.order_by(jobs.c.id.desc()).limit(1))
    return error


def running_before(tx: Connection, kinds: Sequence[str], record: int) -> int | None:
    """Return a running job of these kinds that was made before the record with this number."""
    is_earlier = func.coalesce(jobs.c.last_record, 0) < record
    query = select(jobs.c.id).where(jobs.c.state == "running", jobs.c.kind.in_(kinds), is_earlier)
    job_id: int | None = tx.scalar(query.limit(1))
    return job_id


def active(tx: Connection) -> list[int]:
    return list(tx.scalars(select(jobs.c.id).where(jobs.c.state.in_(ACTIVE_STATES))))


def require_none_running(tx: Connection) -> None:
    if job := any_running(tx):
        raise Conflict(
            f"job {job} is running, and this operation needs all jobs to be stopped",
            f"Wait until the job has ended, or cancel it (`longhold cancel {job}`).",
        )


def lock_holder(tx: Connection, name: str, owner: str | None = None) -> int | None:
    holder = _LOCK_HOLDER.first(tx, name=name)
    return holder.id if holder and owner in (None, holder.owner) else None


def owner_of(tx: Connection, job_id: int) -> str:
    return str(_OWNER.scalar(tx, job=job_id))


def report(tx: Connection, job_id: int, tally: Tally, found: Sequence[Finding]) -> None:
    rows = [{"job_id": job_id, **msgspec.structs.asdict(item)} for item in found]
    insert_all(tx, findings, rows)
    total = tally_of(tx, job_id) + tally
    for finding in found:
        total.count_finding(finding)
    change(tx, job_id, tally=msgspec.json.encode(total))


def tally_of(tx: Connection, job_id: int) -> Tally:
    """Return the job's stored totals, without the progress of its running tasks."""
    return msgspec.json.decode(_TALLY.scalar(tx, job=job_id), type=Tally)


def set_counts(tx: Connection, job_id: int, **counts: int) -> None:
    change(tx, job_id, tally=msgspec.json.encode(msgspec.structs.replace(tally_of(tx, job_id), **counts)))


def remove_findings(tx: Connection, job_id: int) -> None:
    _REMOVE_FROM[findings].run(tx, job=job_id)
    set_counts(tx, job_id, failed=0, skipped=0, notes=0)


def clear_results(tx: Connection, job_id: int) -> None:
    _REMOVE_FROM[findings].run(tx, job=job_id)
    change(tx, job_id, tally=b"{}", context=None, ended=None, error=None, error_code=None)


def findings_page(tx: Connection, job_id: int, after: int) -> list[tuple[int, Finding]]:
    rows = _FINDINGS.rows(tx, job=job_id, after=after)
    return [
        (
            row.id,
            Finding(row.severity, row.code, row.path, row.reason, row.expected, row.found, row.requirement),
        )
        for row in rows
    ]


def has_finding(tx: Connection, job_id: int, code: str, reason: str | None = None) -> bool:
    query = select(findings.c.reason).where(findings.c.job_id == job_id, findings.c.code == code)
    return reason in tx.scalars(query).all() if reason else tx.scalar(query.limit(1)) is not None


def first_fault(tx: Connection, job_id: int) -> str | None:
    """Return the code of the job's first finding that is a failure."""
    query = select(findings.c.code).where(findings.c.job_id == job_id, findings.c.severity == "failed")
    code: str | None = tx.scalar(query.order_by(findings.c.id).limit(1))
    return code


def add_step(tx: Connection, job_id: int, name: str, detail: str = "") -> None:
    insert_row(tx, steps, {"job_id": job_id, "time": now(), "name": name, "detail": detail})


def enter_step(tx: Connection, job_id: int, name: str) -> None:
    if last_step(tx, job_id) != name:
        add_step(tx, job_id, name)


def waiting_since(tx: Connection, job_id: int, step: str) -> datetime:
    """Enter the step, and return since when the job has been in it."""
    enter_step(tx, job_id, step)
    query = select(steps.c.time).where(steps.c.job_id == job_id).order_by(steps.c.id.desc()).limit(1)
    time: datetime = tx.execute(query).scalar_one()
    return time


def last_step(tx: Connection, job_id: int) -> str | None:
    name: str | None = _LAST_STEP.scalar(tx, job=job_id)
    return name


def steps_of(tx: Connection, job_id: int) -> list[Step]:
    query = select(steps.c.time, steps.c.name, steps.c.detail).where(steps.c.job_id == job_id)
    return [Step(*row) for row in tx.execute(query.order_by(steps.c.id))]


def add_pages(tx: Connection, job_id: int, bodies: Iterable[bytes]) -> None:
    for body in bodies:
        tx.execute(insert(job_pages), {"job_id": job_id, "body": body})


def resumable_with_pages(tx: Connection, kind: str, owner: str) -> list[tuple[int, bytes]]:
    """Return the id and the request of each stopped or failed job that has pages."""
    query = select(jobs.c.id, jobs.c.request).where(jobs.c.kind == kind, jobs.c.state.in_(RESUMABLE_STATES))
    query = query.where(jobs.c.owner == owner, jobs.c.id.in_(select(job_pages.c.job_id)))
    return [(row.id, row.request) for row in tx.execute(query) if row.request]


def move_pages(tx: Connection, old_job: int, new_job: int) -> None:
    tx.execute(update(job_pages).where(job_pages.c.job_id == old_job).values(job_id=new_job))


def next_page(tx: Connection, job_id: int, last: int | None, backwards: bool) -> tuple[int, bytes] | None:
    number = job_pages.c.id
    query = select(number, job_pages.c.body).where(job_pages.c.job_id == job_id)
    if last is not None:
        query = query.where(number < last if backwards else number > last)
    row = tx.execute(query.order_by(number.desc() if backwards else number).limit(1)).first()
    return (row.id, row.body) if row else None
