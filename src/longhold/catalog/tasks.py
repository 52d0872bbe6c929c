"""Tasks and their leases. A lease is a random token in the task's row; clearing it revokes the lease."""

import secrets
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from longhold.catalog.columns import now
from longhold.catalog.schema import jobs, payloads, tasks

_UNCLAIMED = {"token": None, "worker": None, "files_done": 0, "size_done": 0}


class Task(NamedTuple):
    id: int
    job_id: int
    kind: str
    step: str
    token: str
    worker: str
    due: datetime
    failures: int


class Queued(NamedTuple):
    """The tasks that a role takes: some steps of the jobs of one kind that no command runs itself."""

    kind: str
    steps: tuple[str, ...]


# One job, by its id, or the tasks of a role.
Scope = int | Queued

_TASKS = select(*(jobs.c.kind if name == "kind" else tasks.c[name] for name in Task._fields)).join_from(
    tasks, jobs
)


def add(tx: Connection, job_id: int, step: str, payload: bytes = b"") -> None:
    row = {"job_id": job_id, "step": step, "due": now(), "failures": 0, **_UNCLAIMED}
    key = tx.execute(insert(tasks), row).inserted_primary_key
    assert key
    tx.execute(insert(payloads), {"task_id": key[0], "body": payload})


def _within(scope: Scope) -> ColumnElement[bool]:
    if isinstance(scope, int):
        return tasks.c.job_id == scope
    return (jobs.c.kind == scope.kind) & jobs.c.runner.is_(None) & tasks.c.step.in_(scope.steps)


def next_due(tx: Connection, scope: Scope) -> Task | None:
    query = _TASKS.where(_within(scope), tasks.c.token.is_(None), tasks.c.due <= now())
    row = tx.execute(query.order_by(tasks.c.job_id, tasks.c.id).limit(1)).first()
    return Task(*row) if row else None


def claim(tx: Connection, task: Task, worker: str, until: datetime) -> Task:
    lease: dict[str, Any] = {"token": secrets.token_hex(16), "worker": worker, "due": until}
    tx.execute(update(tasks).where(tasks.c.id == task.id).values(**lease, waiting_for=None))
    return task._replace(**lease)


def payload_of(tx: Connection, task: Task) -> bytes:
    return bytes(tx.execute(select(payloads.c.body).where(payloads.c.task_id == task.id)).scalar_one())


def claimed(tx: Connection, scope: Scope) -> list[Task]:
    return [Task(*row) for row in tx.execute(_TASKS.where(_within(scope), tasks.c.token.is_not(None)))]


def renew(tx: Connection, task: Task, until: datetime, files_done: int, size_done: int) -> bool:
    """False if the lease was lost."""
    values = {"due": until, "files_done": files_done, "size_done": size_done}
    return tx.execute(update(tasks).where(tasks.c.token == task.token).values(values)).rowcount == 1


def is_held(tx: Connection, task: Task) -> bool:
    return tx.scalar(select(tasks.c.id).where(tasks.c.token == task.token)) is not None


def postpone(tx: Connection, task: Task, due: datetime, waiting_for: str, failures: int) -> None:
    values = {**_UNCLAIMED, "due": due, "waiting_for": waiting_for, "failures": failures}
    tx.execute(update(tasks).where(tasks.c.token == task.token).values(values))


def remove(tx: Connection, task: Task) -> None:
    tx.execute(delete(tasks).where(tasks.c.token == task.token))


def remove_others(tx: Connection, task: Task) -> None:
    tx.execute(delete(tasks).where(tasks.c.job_id == task.job_id, tasks.c.id != task.id))


def count(tx: Connection, job_id: int) -> int:
    return tx.execute(select(func.count()).where(tasks.c.job_id == job_id)).scalar_one()


def any_left(tx: Connection, job_id: int) -> bool:
    return tx.scalar(select(tasks.c.id).where(tasks.c.job_id == job_id).limit(1)) is not None
