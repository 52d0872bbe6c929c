"""Remove old jobs, with their steps and findings.

A put, a stored deposit and a retrieval keep their rows. Such a row ties lines of the audit log, or a download
package, to a holding, so that a purge can find and erase them.
"""

from datetime import datetime

from sqlalchemy import Connection, case, delete, exists, func, select, update

from longhold.catalog import jobs as job_table
from longhold.catalog.prepared import Prepared
from longhold.catalog.schema import findings, followers, job_pages, jobs, steps, tickets
from longhold.errors import StoreDown
from longhold.model import JOB_KINDS

WINDOW = 1000  # The number of ids that one transaction looks at.
_EXPIRED = "expired"  # The only step of a job of which only the row is left.

_FIRST_CREATED = Prepared(select(jobs.c.created).order_by(jobs.c.id).limit(1))
_later = jobs.alias()
# The newest job of each kind stays, and so does the last success. Schedules go by them, and the highest id
# must stay taken.
_IS_SUPERSEDED = exists().where(
    _later.c.kind == jobs.c.kind,
    _later.c.id > jobs.c.id,
    ~job_table.IS_SCHEDULED | (_later.c.name == jobs.c.name),
    (jobs.c.state != "done") | (_later.c.state == "done"),
)
_IS_UNSETTLED = exists().where(tickets.c.job_id == jobs.c.id, ~tickets.c.settled)
_IS_EXPIRED = exists().where(steps.c.job_id == jobs.c.id, steps.c.name == _EXPIRED)
_WAITS_FOR_RETRY = jobs.c.error_code.is_not_distinct_from(StoreDown.code)
# The job's request has the name of its download package.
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
    query = select(*jobs.c["id", "kind", "state", "label", "holding"]).where(
        jobs.c.id.between(start, start + WINDOW - 1),
        jobs.c.ended < before,
        ~_IS_EXPIRED,
        ~_WAITS_FOR_RETRY,
        ~_IS_UNSETTLED,
        ~_HAS_DOWNLOAD,
        _IS_SUPERSEDED,
    )
    return [(job_id, _keeps_its_row(*facts)) for job_id, *facts in tx.execute(query)]


def _keeps_its_row(kind: str, state: str, label: str | None, holding: str | None) -> bool:
    if kind == "deposit":  # It may have been interrupted after it stored its package.
        return state == "done" or holding is not None
    return bool(label) and (kind == "retrieve" or JOB_KINDS[kind].is_audited)


def expire(tx: Connection, expired: list[tuple[int, bool]], explanation: str) -> None:
    ids, kept = [job_id for job_id, _ in expired], [job_id for job_id, stays in expired if stays]
    for table in (findings, steps, job_pages, followers):
        tx.execute(delete(table).where(table.c.job_id.in_(ids)))
    tx.execute(delete(jobs).where(jobs.c.id.in_(set(ids) - set(kept))))
    # No command may resume the job by its fingerprint, but an idempotency key is still checked against it.
    fingerprint = case((jobs.c.reference.is_(None), _EXPIRED), else_=jobs.c.fingerprint)
    tx.execute(
        update(jobs).where(jobs.c.id.in_(kept)).values(request=b"", context=None, fingerprint=fingerprint)
    )
    for job_id in kept:
        job_table.add_step(tx, job_id, _EXPIRED, explanation)
