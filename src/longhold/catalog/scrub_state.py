"""Which copies have gone longest without a check, and how far the scrub has come in each store."""

from datetime import UTC, datetime
from typing import Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, tuple_

from longhold.catalog.schema import copies, cursors, packs
from longhold.catalog.sql_helpers import Among, only
from longhold.catalog.tiers import microseconds

Measure = Literal["checked", "read_back"]

PAGE = 500


class Waiting(NamedTuple):
    since: int
    pack: int
    store: str
    size: int


class Cursor(NamedTuple):
    place: str | None  # None when the scrub has reached the end.
    began: datetime


def longest_waiting(
    tx: Connection,
    store: str,
    measure: Measure,
    before: datetime,
    holding_id: int | None,
    after: Waiting | None,
) -> list[Waiting]:
    key = copies.c[measure], copies.c.pack
    query = select(*key, copies.c.store, packs.c.size).join_from(
        copies, packs, copies.c.pack == packs.c.number
    )
    query = query.where(copies.c.store == store, key[0] < microseconds(before), copies.c.state != "obsolete")
    if holding_id:
        query = query.where(packs.c.holding_id == holding_id)
    if after:
        query = query.where(key[0] >= after.since, tuple_(*key) > after[:2])
    return list(map(Waiting._make, tx.execute(query.order_by(*key).limit(PAGE))))


def count_before(
    tx: Connection, store: str, measure: Measure, before: datetime | None, among: Among = None
) -> int:
    """Count the copies last checked before this time. If `before` is None, count those never checked."""
    is_earlier = copies.c[measure] < (microseconds(before) if before else 1)
    query = select(func.count()).where(copies.c.store == store, is_earlier, *_counted(among))
    return tx.execute(query).scalar_one()


def count_after(tx: Connection, store: str, measure: Measure, time: datetime, among: Among = None) -> int:
    is_later = copies.c[measure] > microseconds(time)
    query = select(func.count()).where(copies.c.store == store, is_later, *_counted(among))
    return tx.execute(query).scalar_one()


def oldest(tx: Connection, store: str, measure: Measure, among: Among = None) -> datetime | None:
    column = copies.c[measure]
    query = select(column).where(copies.c.store == store, column > 0, *_counted(among))
    since = tx.scalar(query.order_by(column).limit(1))
    return datetime.fromtimestamp(since / 10**6, UTC) if since else None


def _counted(among: Among) -> list[ColumnElement[bool]]:
    own_packs = None if among is None else select(packs.c.number).where(packs.c.holding_id.in_(among))
    return [copies.c.state != "obsolete", *only(copies.c.pack, own_packs)]


def last_checks(tx: Connection, number: int) -> dict[str, tuple[int, int]]:
    """Return, for each store, when the pack's copy was last checked and when it was last read in full."""
    query = select(copies.c.store, copies.c.checked, copies.c.read_back).where(copies.c.pack == number)
    return {store: (checked, read_back) for store, checked, read_back in tx.execute(query)}


def cursor_of(tx: Connection, store: str, what: str) -> Cursor | None:
    query = select(cursors.c.place, cursors.c.began).where(cursors.c.store == store, cursors.c.what == what)
    return next(map(Cursor._make, tx.execute(query).all()), None)


def set_cursor(tx: Connection, store: str, what: str, cursor: Cursor) -> None:
    tx.execute(delete(cursors).where(cursors.c.store == store, cursors.c.what == what))
    tx.execute(insert(cursors), {"store": store, "what": what, **cursor._asdict()})


def newest_check(tx: Connection, store: str) -> datetime | None:
    found = tx.scalar(select(func.max(copies.c.checked)).where(copies.c.store == store))
    return datetime.fromtimestamp(found / 10**6, UTC) if found else None
