"""Running totals of holdings, packs, and each store's copies by their state."""

from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, insert, literal, select, update

from longhold.catalog.schema import copies, holdings, packs, totals

# A store's name and a copy state, or else `HOLDINGS` or `PACKS`.
Key = tuple[str, str]
HOLDINGS, PACKS = ("", "holdings"), ("", "packs")

_GROW = (
    update(totals)
    .where(totals.c.store == bindparam("of"), totals.c.what == bindparam("kind"))
    .values(number=totals.c.number + bindparam("more"), size=totals.c.size + bindparam("bytes"))
)
_SIZE = func.coalesce(func.sum(packs.c.size), 0)
_COUNTS = (
    select(*map(literal, HOLDINGS), func.count(), literal(0)).select_from(holdings),
    select(*map(literal, PACKS), func.count(), _SIZE).where(packs.c.retired.is_(None)),
    select(copies.c.store, copies.c.state, func.count(), _SIZE)
    .join_from(copies, packs, copies.c.pack == packs.c.number)
    .group_by(copies.c.store, copies.c.state),
)


class Total(NamedTuple):
    number: int = 0
    size: int = 0


class Totals(dict[Key, Total]):
    def __missing__(self, key: Key) -> Total:
        return Total()

    def of(self, store: str, *states: str) -> Total:
        return Total(*map(sum, zip(*(self[store, state] for state in states), strict=True)))


def read(tx: Connection) -> Totals:
    rows = tx.execute(select(totals).where(totals.c.number != 0))
    return Totals({(store, what): Total(number, size) for store, what, number, size in rows})


def grow(tx: Connection, key: Key, number: int, size: int = 0) -> None:
    if not tx.execute(_GROW, {"of": key[0], "kind": key[1], "more": number, "bytes": size}).rowcount:
        tx.execute(insert(totals), {"store": key[0], "what": key[1], "number": number, "size": size})


def counted(tx: Connection) -> Totals:
    """Count the totals from the tables themselves, which is slow in a large catalog."""
    rows = (row for query in _COUNTS for row in tx.execute(query).all())
    return Totals({(store, what): Total(number, int(size)) for store, what, number, size in rows if number})


def recount(tx: Connection) -> None:
    tx.execute(delete(totals))
    for key, total in counted(tx).items():
        grow(tx, key, *total)
