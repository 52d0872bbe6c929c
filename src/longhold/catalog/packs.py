"""Packs, their copies, and the damage found in those."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, exists, insert, select

from longhold.catalog.schema import copies, damage, packs
from longhold.model import CopyState, Pack

_PACK = [packs.c[name] for name in Pack.__struct_fields__]


class Copy(NamedTuple):
    store: str
    state: CopyState
    damaged_offsets: frozenset[int] = frozenset()

    def holds(self, offset: int) -> bool:
        """Whether, for all that is known, the file at this offset can be relied on."""
        return self.has_index and offset not in self.damaged_offsets

    def has_lost(self, offset: int) -> bool:
        return self.state == "missing" or offset in self.damaged_offsets

    @property
    def has_index(self) -> bool:
        return self.state in ("good", "damaged")


class StoredPack(NamedTuple):
    number: int
    holding_id: int
    pack: Pack


def by_number(tx: Connection, number: int) -> StoredPack | None:
    return next(iter(_select(tx, packs.c.number == number)), None)


def is_known(tx: Connection, pack_id: str) -> bool:
    return bool(_select(tx, packs.c.id == pack_id))


def page(
    tx: Connection, after: int, holding_id: int | None = None, not_in_store: str | None = None
) -> list[StoredPack]:
    conditions = [packs.c.number > after]
    if holding_id is not None:
        conditions.append(packs.c.holding_id == holding_id)
    if not_in_store is not None:
        there = (copies.c.pack == packs.c.number) & (copies.c.store == not_in_store)
        conditions.append(~exists().where(there, copies.c.state == "good"))
    return _select(tx, *conditions)


def _select(tx: Connection, *conditions: ColumnElement[bool]) -> list[StoredPack]:
    query = select(packs.c.number, packs.c.holding_id, *_PACK).where(*conditions)
    rows = tx.execute(query.order_by(packs.c.number).limit(500))
    return [StoredPack(row[0], row[1], Pack(*row[2:])) for row in rows]


def copies_of(tx: Connection, number: int) -> list[Copy]:
    found = []
    for store, state in tx.execute(
        select(copies.c.store, copies.c.state).where(copies.c.pack == number)
    ).all():
        offsets = select(damage.c.position).where(damage.c.pack == number, damage.c.store == store)
        found.append(Copy(store, state, frozenset(() if state == "good" else tx.scalars(offsets))))
    return found


def set_copy(tx: Connection, number: int, copy: Copy, verified: datetime | None = None) -> None:
    for table in (copies, damage):
        tx.execute(delete(table).where(table.c.pack == number, table.c.store == copy.store))
    tx.execute(
        insert(copies), {"pack": number, "store": copy.store, "state": copy.state, "verified": verified}
    )
    if copy.damaged_offsets:
        rows = [{"pack": number, "store": copy.store, "position": offset} for offset in copy.damaged_offsets]
        tx.execute(insert(damage), rows)


def add_damage(
    tx: Connection, number: int, store: str, state: CopyState, offsets: Iterable[int] = ()
) -> None:
    """Add to what is known. Only a full check makes a copy good again."""
    for copy in copies_of(tx, number):
        if copy.store == store:
            if state == "damaged" and not copy.has_index:
                state = "broken"
            set_copy(tx, number, Copy(store, state, copy.damaged_offsets.union(offsets)))


def holdings_with_damage(tx: Connection) -> list[int]:
    query = select(packs.c.holding_id).join(copies, copies.c.pack == packs.c.number)
    return list(tx.scalars(query.where(copies.c.state != "good").distinct().order_by(packs.c.holding_id)))


def forget_copies(tx: Connection, except_in: Collection[str] = ()) -> None:
    """Drop the copies of unknown packs, and those in any other store than the ones named."""
    for table in (copies, damage):
        unknown = ~exists().where(packs.c.number == table.c.pack)
        tx.execute(delete(table).where(unknown | table.c.store.not_in(except_in)))
