"""When each grace period and retention period began, by the wall clock and by the boot clock."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select

from longhold.catalog.schema import timers

_MICROSECOND = timedelta(microseconds=1)


class Timer(NamedTuple):
    started: datetime
    boot: str
    uptime: timedelta


# The id of a deletion and its due time, or the id of a holding and its retention date. A rebuild keeps the
# timers, and may give an id to another subject or bring a later retention date, so both must match.
Period = tuple[int, datetime]


def find(tx: Connection, periods: Collection[Period]) -> dict[Period, Timer]:
    rows = tx.execute(select(timers).where(timers.c.subject.in_([subject for subject, _ in periods])))
    return {(row.subject, row.ends): Timer(row.started, row.boot, row.uptime * _MICROSECOND) for row in rows}


def start(tx: Connection, period: Period, timer: Timer) -> None:
    subject, ends = period
    remove(tx, subject)
    row = {"subject": subject, "ends": ends, "started": timer.started, "boot": timer.boot}
    tx.execute(insert(timers), row | {"uptime": timer.uptime // _MICROSECOND})


def remove(tx: Connection, subject: int) -> None:
    tx.execute(delete(timers).where(timers.c.subject == subject))
