"""Queries for deletions, and the timers that measure grace periods and retention periods."""

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, bindparam, delete, exists, func, insert, select, true

from longhold.catalog.entries import Reading
from longhold.catalog.prepared import Prepared
from longhold.catalog.schema import deletions, erasures, holdings, timers
from longhold.catalog.scope import Scope
from longhold.model import Deletion

PAGE = 100

_IS_PENDING = deletions.c.state == "pending"
_IS_NOT_ERASED = (deletions.c.state == "purged") & ~exists().where(erasures.c.deletion == deletions.c.id)


def get(tx: Connection, deletion_id: int) -> Deletion | None:
    return next(iter(_select(tx, deletions.c.id == deletion_id)), None) if 0 < deletion_id < 2**63 else None


def pending(tx: Connection, scope: Scope, after: int = 0, label: str | None = None) -> list[Deletion]:
    """Return a page of the pending deletions, oldest first."""
    conditions = [_IS_PENDING, deletions.c.id > after, *scope.conditions(deletions)]
    conditions += [] if label is None else [deletions.c.label == label]
    return _select(tx, *conditions)


def newest_pending(
    tx: Connection, scope: Scope, before: int | None, holding_id: int | None
) -> list[Deletion]:
    """Return a page of the pending deletions, newest first."""
    query = select(deletions.c.body).where(_IS_PENDING, _in_holding(holding_id), *scope.conditions(deletions))
    query = query if before is None else query.where(deletions.c.id < before)
    bodies = tx.scalars(query.order_by(deletions.c.id.desc()).limit(PAGE))
    return [msgspec.msgpack.decode(body, type=Deletion) for body in bodies]


def is_within(tx: Connection, scope: Scope, deletion_id: int) -> bool:
    query = select(deletions.c.id).where(deletions.c.id == deletion_id, *scope.conditions(deletions))
    return tx.scalar(query) is not None


def pending_of(tx: Connection, holding_id: int) -> list[Deletion]:
    return _select(tx, _IS_PENDING, deletions.c.holding_id == holding_id, limit=None)


def not_erased(tx: Connection, holding_id: int) -> list[Deletion]:
    """Return the purged deletions whose names are not erased yet."""
    return _select(tx, _IS_NOT_ERASED, deletions.c.holding_id == holding_id, limit=None)


def holdings_not_erased(tx: Connection, limit: int | None = None) -> list[int]:
    query = select(deletions.c.holding_id).where(_IS_NOT_ERASED).distinct().order_by(deletions.c.holding_id)
    return list(tx.scalars(query.limit(limit)))


def retention_date(tx: Connection, deletion: Deletion) -> datetime | None:
    """Return the retention date of a holding that this pending deletion has removed as a whole."""
    stash = tx.execute(select(deletions.c.stash).where(deletions.c.id == deletion.id)).scalar_one()
    until: datetime | None = msgspec.msgpack.decode(stash)[holdings.name][0]["retain_until"]
    return until


def last_number_at(tx: Connection, deletion_id: int) -> int:
    """Return the holding's last version number at the time of the deletion.

    Later versions were made without the deleted entries.
    """
    return int(tx.execute(select(deletions.c.last_number).where(deletions.c.id == deletion_id)).scalar_one())


def _select(tx: Connection, *conditions: ColumnElement[bool], limit: int | None = PAGE) -> list[Deletion]:
    bodies = tx.scalars(select(deletions.c.body).where(*conditions).order_by(deletions.c.id).limit(limit))
    return [msgspec.msgpack.decode(body, type=Deletion) for body in bodies]


_SMALL_PAGE = 20  # Each deletion may list 2 MiB of paths.


def last_deletion(tx: Connection, holding_id: int | None) -> int:
    """Return the id of the newest deletion in one holding, or in all if `holding_id` is None."""
    return tx.scalar(select(func.max(deletions.c.id)).where(_in_holding(holding_id))) or 0


_AFTER = (
    select(deletions.c.id, deletions.c.body)
    .where(deletions.c.id > bindparam("after"))
    .order_by(deletions.c.id)
    .limit(_SMALL_PAGE)
)
_ALL_AFTER = Prepared(_AFTER)
_OF_HOLDING_AFTER = Prepared(_AFTER.where(deletions.c.holding_id == bindparam("holding")))


def deletions_after(reading: Reading, holding_id: int | None, after: int) -> Iterator[Deletion]:
    """Yield the deletions with an id above `after`, including those that were undone or purged."""
    while True:
        with reading() as tx:
            if holding_id is None:
                rows = _ALL_AFTER.rows(tx, after=after)
            else:
                rows = _OF_HOLDING_AFTER.rows(tx, holding=holding_id, after=after)
        yield from (msgspec.msgpack.decode(row.body, type=Deletion) for row in rows)
        if len(rows) < _SMALL_PAGE:
            return
        after = rows[-1].id


def _in_holding(holding_id: int | None) -> ColumnElement[bool]:
    return true() if holding_id is None else deletions.c.holding_id == holding_id


_MICROSECOND = timedelta(microseconds=1)


class Timer(NamedTuple):
    started: datetime
    boot: str
    uptime: timedelta


# The id of a deletion and its due time, or the id of a holding and its retention date. A rebuild keeps the
# timers, and may give an id to another subject or bring a later retention date, so both must match.
Period = tuple[int, datetime]


def find_timers(tx: Connection, periods: Collection[Period]) -> dict[Period, Timer]:
    rows = tx.execute(select(timers).where(timers.c.subject.in_([subject for subject, _ in periods])))
    return {(row.subject, row.ends): Timer(row.started, row.boot, row.uptime * _MICROSECOND) for row in rows}


def start_timer(tx: Connection, period: Period, timer: Timer) -> None:
    subject, ends = period
    remove_timer(tx, subject)
    row = {"subject": subject, "ends": ends, "started": timer.started, "boot": timer.boot}
    tx.execute(insert(timers), row | {"uptime": timer.uptime // _MICROSECOND})


def remove_timer(tx: Connection, subject: int) -> None:
    tx.execute(delete(timers).where(timers.c.subject == subject))
