"""Queries for eviction: what each store holds, what was least recently used, and what is pinned."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import Connection, and_, delete, exists, func, insert, or_, select, update

from longhold.catalog.schema import copies, needs, packs, pins
from longhold.catalog.totals import PACKS, Total, Totals
from longhold.util.clock import now

# A copy's last use, and its pack's number.
Place = tuple[int, int]

_COPIES_WITH_PACKS = copies.join(packs, copies.c.pack == packs.c.number)
_TOTALS = func.count(), func.coalesce(func.sum(packs.c.size), 0)
_IS_PINNED = exists().where(pins.c.holding_id == packs.c.holding_id)
_IS_NOT_OBSOLETE = copies.c.state != "obsolete"
_IS_NEEDED = exists().where(needs.c.pack == packs.c.number)


def microseconds(time: datetime | None = None) -> int:
    """Return the time, by default the present, in microseconds since 1970."""
    return round((time or now()).timestamp() * 10**6)


def touch(tx: Connection, numbers: Collection[int]) -> None:
    tx.execute(update(copies).where(copies.c.pack.in_(numbers)).values(used=microseconds()))


def correct_future_uses(tx: Connection, store: str, latest: datetime) -> None:
    """Reset last-use times that a wrong clock put in the future. Those packs would never be evicted."""
    tx.execute(
        update(copies)
        .where(copies.c.store == store, copies.c.used > microseconds(latest))
        .values(used=microseconds())
    )


def last_use(tx: Connection, number: int) -> int:
    return tx.scalar(select(func.max(copies.c.used)).where(copies.c.pack == number)) or 0


def totals_of(tx: Connection, holding_id: int) -> Totals:
    """Return the totals of the holding's packs, and of their good copies in each store."""
    own = (packs.c.holding_id == holding_id) & packs.c.retired.is_(None)
    number, size = tx.execute(select(*_TOTALS).select_from(packs).where(own)).one()
    good = (
        select(copies.c.store, *_TOTALS).select_from(_COPIES_WITH_PACKS).where(copies.c.state == "good", own)
    )
    rows = tx.execute(good.group_by(copies.c.store))
    found = {(store, "good"): Total(count, int(stored)) for store, count, stored in rows}
    return Totals({PACKS: Total(number, int(size)), **found})


def has_copies(tx: Connection, store: str) -> bool:
    return bool(tx.scalar(select(exists().where(copies.c.store == store, _IS_NOT_OBSOLETE))))


def least_used(tx: Connection, store: str, after: Place, holding_id: int | None) -> list[Place]:
    used, pack = copies.c.used, copies.c.pack
    later = or_(used > after[0], and_(used == after[0], pack > after[1]))
    only = () if holding_id is None else (packs.c.holding_id == holding_id,)
    query = (
        select(used, pack)
        .select_from(_COPIES_WITH_PACKS)
        .where(copies.c.store == store, _IS_NOT_OBSOLETE, used >= after[0], later, *only)
    )
    return [(when, number) for when, number in tx.execute(query.order_by(used, pack).limit(500))]


def eviction_blockers(tx: Connection, number: int) -> tuple[bool, bool]:
    """Return whether the pack's holding is pinned, and whether a running job needs the pack."""
    query = select(_IS_PINNED, _IS_NEEDED).select_from(packs).where(packs.c.number == number)
    is_pinned, is_needed = tx.execute(query).one()
    return bool(is_pinned), bool(is_needed)


def verified_in(tx: Connection, number: int) -> set[str]:
    query = select(copies.c.store).where(copies.c.pack == number, copies.c.state == "good")
    return set(tx.scalars(query.where(copies.c.verified.is_not(None))))


def is_pinned(tx: Connection, holding_id: int) -> bool:
    return bool(tx.scalar(select(exists().where(pins.c.holding_id == holding_id))))


def set_pinned(tx: Connection, holding_id: int, pinned: bool) -> None:
    tx.execute(delete(pins).where(pins.c.holding_id == holding_id))
    if pinned:
        tx.execute(insert(pins), {"holding_id": holding_id})
