"""Tasks and their leases. A lease is a random token in the task's row; clearing it revokes the lease.

Workers take tasks in the order of their `turn`. Tasks that finish a job come first, and then tasks that plan
a job. The work tasks of a job get consecutive turns, starting at the turn that their role has reached. Large
and small jobs therefore share the workers evenly.
"""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, select, update

from longhold.catalog.prepared import Prepared, insert_all
from longhold.catalog.schema import jobs, payloads, tasks
from longhold.model import role_of
from longhold.util.clock import now

_CLOSING, _OPENING, _FIRST_WORK = range(3)
# The due time of a task without a delay. It is in the past even for a wrong clock.
_AT_ONCE = datetime(1970, 1, 1, tzinfo=UTC)
_UNCLAIMED = {"token": None, "worker": None, "files_done": 0, "size_done": 0}


class Task(NamedTuple):
    id: int
    job_id: int
    kind: str
    step: str
    role: str | None  # None if a command runs the job itself.
    token: str
    worker: str
    due: datetime
    failures: int
    waiting_for: str | None


class Due(NamedTuple):
    task_id: int
    job_id: int
    role: str
    step: str


class Queued(NamedTuple):
    """Selects the queued tasks of a role."""

    role: str
    closing_only: bool = False


# One job, by its id, or the tasks of a role.
Scope = int | Queued

_TASKS = select(*(jobs.c.kind if name == "kind" else tasks.c[name] for name in Task._fields)).join_from(
    tasks, jobs
)
_IS_UNCLAIMED = tasks.c.token.is_(None)
_TIME_HAS_COME = tasks.c.due <= bindparam("now")
_IS_DUE = _IS_UNCLAIMED & (_TIME_HAS_COME | (tasks.c.due > bindparam("latest")))
_HELD = tasks.c.token == bindparam("held")
_CLAIM = Prepared(
    update(tasks).where(tasks.c.id == bindparam("task"), _IS_UNCLAIMED, tasks.c.due == bindparam("was_due"))
)
_CHANGE_HELD = Prepared(update(tasks).where(_HELD))
_FIND_HELD = Prepared(select(tasks.c.id).where(_HELD))
_REMOVE_HELD = Prepared(delete(tasks).where(_HELD))
_PAYLOAD = select(payloads.c.body).where(payloads.c.task_id == tasks.c.id).scalar_subquery()
_OF_JOB = tasks.c.job_id == bindparam("job")
_REMOVE_OTHERS = Prepared(delete(tasks).where(_OF_JOB, tasks.c.id != bindparam("but")))
_NEWEST = Prepared(
    select(tasks.c.id, tasks.c.turn).where(_OF_JOB).order_by(tasks.c.id.desc()).limit(bindparam("count"))
)
_JOB = Prepared(select(jobs.c.kind, jobs.c.runner).where(jobs.c.id == bindparam("job")))


def collect_due(tx: Connection) -> list[Due]:
    """Return a list that will collect the tasks which this transaction makes due for a role."""
    due: list[Due] = []
    tx.info["due"] = due
    return due


def add(tx: Connection, job_id: int, step: str, bodies: Sequence[bytes] = (b"",)) -> None:
    if not bodies:
        return
    kind, runner = _JOB.first(tx, job=job_id)
    role = None if runner else role_of(kind, step)
    first = {"plan": _OPENING, "work": None, "recall": None}.get(step, _CLOSING)
    first = _next_turn(tx, job_id, role) if first is None else first
    row = {"job_id": job_id, "step": step, "role": role, "due": _AT_ONCE, "failures": 0, **_UNCLAIMED}
    insert_all(tx, tasks, [{**row, "turn": first + place} for place in range(len(bodies))])
    ids = sorted(new.id for new in _NEWEST.rows(tx, job=job_id, count=len(bodies)))
    insert_all(
        tx, payloads, [{"task_id": new_id, "body": body} for new_id, body in zip(ids, bodies, strict=True)]
    )
    if role:
        tx.info["due"] += [Due(task_id, job_id, role, step) for task_id in ids]


def _next_turn(tx: Connection, job_id: int, role: str | None) -> int:
    last = _NEWEST.first(tx, job=job_id, count=1)
    return max(_current_turn(tx, role), last.turn + 1 if last else 0)


def _current_turn(tx: Connection, role: str | None) -> int:
    waiting = select(tasks.c.turn).where(
        tasks.c.role == role, tasks.c.turn >= _FIRST_WORK, _IS_UNCLAIMED, _TIME_HAS_COME
    )
    reached = tx.scalar(waiting.order_by(tasks.c.turn).limit(1), {"now": now()}) if role else None
    return reached or _FIRST_WORK


def _split(scope: Scope) -> tuple[Queued | None, dict[str, int]]:
    """Return the part of the scope that shapes a query, and the query's values. All jobs share one query."""
    return (None, {"job": scope}) if isinstance(scope, int) else (scope, {})


def _within(queued: Queued | None) -> ColumnElement[bool]:
    if queued is None:
        return _OF_JOB
    own = tasks.c.role == queued.role
    return own & (tasks.c.turn == _CLOSING) if queued.closing_only else own


@cache
def _due_query(queued: Queued | None, limit: int, with_payload: bool) -> Prepared:
    order = (tasks.c.turn, tasks.c.job_id) if queued else (tasks.c.id,)
    query = _TASKS.where(_within(queued), _IS_DUE).order_by(*order).limit(limit)
    return Prepared(query.add_columns(_PAYLOAD) if with_payload else query)


def _find_due(
    tx: Connection, scope: Scope, longest_delay: timedelta, limit: int, with_payload: bool
) -> list[Any]:
    queued, values = _split(scope)
    return _due_query(queued, limit, with_payload).rows(tx, now=now(), latest=now() + longest_delay, **values)


def due(tx: Connection, scope: Scope, longest_delay: timedelta, limit: int = 1) -> list[Task]:
    """Return the due tasks in queue order.

    A task that is due more than `longest_delay` ahead was dated by a wrong clock, and counts as due now.
    """
    return [Task(*row) for row in _find_due(tx, scope, longest_delay, limit, with_payload=False)]


def first_due(tx: Connection, scope: Scope, longest_delay: timedelta) -> tuple[Task, bytes] | None:
    """Return the first due task and its payload."""
    row = next(iter(_find_due(tx, scope, longest_delay, 1, with_payload=True)), None)
    return (Task(*row[:-1]), bytes(row[-1])) if row else None


def claim(tx: Connection, task: Task, worker: str, until: datetime) -> Task | None:
    """Take a lease on the task. Return None if another worker was quicker."""
    lease: dict[str, Any] = {
        "token": secrets.token_hex(16),
        "worker": worker,
        "due": until,
        "waiting_for": None,
    }
    is_ours = _CLAIM.run(tx, task=task.id, was_due=task.due, **lease) == 1
    return task._replace(**lease) if is_ours else None


def unclaimed(tx: Connection, job_id: int) -> Task:
    """Return the job's only unclaimed task."""
    return Task(*tx.execute(_TASKS.where(tasks.c.job_id == job_id, _IS_UNCLAIMED)).one())


@cache
def _claimed_query(queued: Queued | None) -> Prepared:
    return Prepared(_TASKS.where(_within(queued), tasks.c.token > ""))


def claimed(tx: Connection, scope: Scope) -> list[Task]:
    queued, values = _split(scope)
    return [Task(*row) for row in _claimed_query(queued).rows(tx, **values)]


def renew(tx: Connection, task: Task, until: datetime, **values: Any) -> bool:
    """Extend the lease. Return False if the lease was lost."""
    return _CHANGE_HELD.run(tx, held=task.token, due=until, **{"waiting_for": None, **values}) == 1


def is_held(tx: Connection, task: Task) -> bool:
    return _FIND_HELD.scalar(tx, held=task.token) is not None


def postpone(tx: Connection, task: Task, until: datetime, waiting_for: str | None, failures: int) -> bool:
    """Give up the lease, and make the task due again at `until`. Return False if the lease was lost."""
    was_held = renew(tx, task, until, waiting_for=waiting_for, failures=failures, **_UNCLAIMED)
    if was_held and task.role and until <= now():
        tx.info["due"].append(Due(task.id, task.job_id, task.role, task.step))
    return was_held


def move_to_end(tx: Connection, task: Task) -> None:
    """Move a work task to the end of its role's queue, so that polling tasks do not starve the others."""
    last = tx.scalar(select(func.max(tasks.c.turn)).where(tasks.c.role == task.role)) or 0
    tx.execute(
        update(tasks).where(_HELD, tasks.c.turn >= _FIRST_WORK).values(turn=last + 1), {"held": task.token}
    )


def remove(tx: Connection, task: Task) -> bool:
    """Remove the task. Return False if the lease was lost."""
    return _REMOVE_HELD.run(tx, held=task.token) == 1


def remove_all(tx: Connection, job_id: int, but: int = 0) -> None:
    _REMOVE_OTHERS.run(tx, job=job_id, but=but)


def remove_unstarted(tx: Connection, job_id: int) -> int:
    """Remove the job's work tasks that have not started, and return their number."""
    idle = tasks.c.step == "work", tasks.c.token.is_(None), tasks.c.waiting_for.is_(None)
    return tx.execute(delete(tasks).where(tasks.c.job_id == job_id, *idle)).rowcount


def count(tx: Connection, job_id: int) -> int:
    return tx.execute(select(func.count()).where(tasks.c.job_id == job_id)).scalar_one()


def has_earlier(tx: Connection, task: Task) -> bool:
    """Return whether the task's job has an unfinished task that was added before this one."""
    query = select(tasks.c.id).where(tasks.c.job_id == task.job_id, tasks.c.id < task.id)
    return tx.scalar(query.limit(1)) is not None


def any_left(tx: Connection, job_id: int) -> bool:
    return bool(_NEWEST.rows(tx, job=job_id, count=1))


def has_step(tx: Connection, job_id: int, step: str) -> bool:
    return tx.scalar(select(tasks.c.id).where(tasks.c.job_id == job_id, tasks.c.step == step)) is not None


def wake(tx: Connection, job_id: int, waiting_for: str) -> None:
    asleep = (tasks.c.job_id == job_id) & (tasks.c.waiting_for == waiting_for) & tasks.c.token.is_(None)
    woken = tx.execute(
        select(tasks.c.id, tasks.c.role, tasks.c.step).where(asleep).order_by(tasks.c.id)
    ).all()
    if not woken:
        return
    first = _current_turn(tx, woken[0].role)
    turns = [{"task": task.id, "turn": first + place} for place, task in enumerate(woken)]
    tx.execute(update(tasks).where(tasks.c.id == bindparam("task"), tasks.c.token.is_(None)), turns)
    tx.execute(update(tasks).where(asleep).values(due=_AT_ONCE, waiting_for=None))
    tx.info["due"] += [Due(task_id, job_id, role, step) for task_id, role, step in woken if role]


def wake_all(tx: Connection, waiting_for: str) -> None:
    asleep = select(tasks.c.job_id).where(tasks.c.waiting_for == waiting_for).distinct()
    for job_id in tx.scalars(asleep).all():
        wake(tx, job_id, waiting_for)


def postpone_step(tx: Connection, task: Task, until: datetime, waiting_for: str) -> None:
    """Postpone this unclaimed task, and the job's other unclaimed tasks of the same step."""
    alike = tasks.c.job_id == task.job_id, tasks.c.step == task.step, tasks.c.token.is_(None)
    tx.execute(update(tasks).where(*alike).values(due=until, waiting_for=waiting_for))


def unclaimed_by_role(tx: Connection, job_id: int | None = None) -> dict[str, int]:
    query = select(tasks.c.role, func.count()).where(tasks.c.role.is_not(None), tasks.c.token.is_(None))
    if job_id is not None:
        query = query.where(tasks.c.job_id == job_id)
    return dict(tx.execute(query.group_by(tasks.c.role)).all())
