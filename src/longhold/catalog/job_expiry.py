"""Remove old jobs, with their steps and findings.

A job that the audit log names keeps its row. That row ties the line to a holding, so that a purge can erase
the line's names and PREMIS can say who added a version.
"""

from datetime import datetime

from sqlalchemy import Connection, delete, exists, func, select, update

from longhold.catalog import jobs as job_table
from longhold.catalog.prepared import Prepared
from longhold.catalog.schema import findings, followers, job_pages, jobs, steps, tickets
from longhold.model import JOB_KINDS

WINDOW = 1000  # The number of ids that one transaction looks at.
_EXPIRED = "expired"  # The fingerprint and the only step of a job of which only the row is left.

_FIRST_CREATED = Prepared(select(jobs.c.created).order_by(jobs.c.id).limit(1))
_later = jobs.alias()
# The newest job of each kind stays, and so does the last success. Schedules go by them, and the highest id
# must stay taken.
_IS_SUPERSEDED = exists().where(
    _later.c.kind == jobs.c.kind,
    _later.c.id > jobs.c.id,
    jobs.c.name.is_(None) | jobs.c.origin.is_not(None) | (_later.c.name == jobs.c.name),
    (jobs.c.state != "done") | (_later.c.state == "done"),
)
_IS_UNSETTLED = exists().where(tickets.c.job_id == jobs.c.id, ~tickets.c.settled)
# A purge finds a download package through its job.
_HAS_DOWNLOAD = (
    (jobs.c.kind == "retrieve")
    & (jobs.c.state == "done")
    & jobs.c.runner.is_(None)
    & (jobs.c.fingerprint != "")
    & ~exists().where(steps.c.job_id == jobs.c.id, steps.c.name == "purged")
)


def first_created(tx: Connection) -> datetime | None:
    created: datetime | None = _FIRST_CREATED.scalar(tx)
    return created


def next_id(tx: Connection, start: int) -> int | None:
    found: int | None = tx.scalar(select(func.min(jobs.c.id)).where(jobs.c.id >= start))
    return found


def due(tx: Connection, start: int, before: datetime) -> list[tuple[int, bool]]:
    """Return each job of one window that has expired, with whether its row must stay."""
    query = select(*jobs.c["id", "kind", "state", "label"]).where(
        jobs.c.id.between(start, start + WINDOW - 1),
        jobs.c.ended < before,
        jobs.c.fingerprint != _EXPIRED,
        ~_IS_UNSETTLED,
        ~_HAS_DOWNLOAD,
        _IS_SUPERSEDED,
    )
    return [(job_id, _is_audited(*facts)) for job_id, *facts in tx.execute(query)]


def _is_audited(kind: str, state: str, label: str | None) -> bool:
    if kind == "deposit":
        return state == "done"
    return bool(label) and JOB_KINDS[kind].is_audited


def expire(tx: Connection, expired: list[tuple[int, bool]], explanation: str) -> None:
    ids, kept = [job_id for job_id, _ in expired], [job_id for job_id, stays in expired if stays]
    for table in (findings, steps, job_pages, followers):
        tx.execute(delete(table).where(table.c.job_id.in_(ids)))
    tx.execute(delete(jobs).where(jobs.c.id.in_(set(ids) - set(kept))))
    tx.execute(
        update(jobs).where(jobs.c.id.in_(kept)).values(request=b"", context=None, fingerprint=_EXPIRED)
    )
    for job_id in kept:
        job_table.add_step(tx, job_id, _EXPIRED, explanation)
