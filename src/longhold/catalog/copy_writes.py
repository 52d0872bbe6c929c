"""Write the rows that hold the state of each copy of a pack. `packio.copy_states` decides what to write."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import Connection, bindparam, delete, exists, insert, select, update

from longhold.catalog import totals
from longhold.catalog.packs import Copy
from longhold.catalog.prepared import Prepared, insert_row
from longhold.catalog.schema import copies, damage, losses, packs
from longhold.catalog.tiers import microseconds

_SIZE_AND_RETIRED = Prepared(select(packs.c.size, packs.c.retired).where(packs.c.number == bindparam("pack")))
_COPY = (copies.c.pack == bindparam("of")) & (copies.c.store == bindparam("at"))
_KEPT = Prepared(select(copies.c.used, copies.c.checked, copies.c.read_back, copies.c.parity).where(_COPY))
_STATE = Prepared(select(copies.c.state).where(_COPY))
_REMOVE = [
    Prepared(delete(table).where(table.c.pack == bindparam("of"), table.c.store == bindparam("at")))
    for table in (copies, damage)
]
_CHANGE = Prepared(update(copies).where(_COPY))


def set_copy(
    tx: Connection, number: int, copy: Copy, verified: datetime | None = None, was_read: bool = True
) -> None:
    """Add or replace a copy. A copy of a retired pack is always stored as obsolete.

    `verified` is when the copy was read or, if not `was_read`, when its server confirmed its checksum.
    """
    old = _KEPT.first(tx, of=number, at=copy.store)
    if old:
        remove_copy(tx, number, copy.store)
    size, retired = _SIZE_AND_RETIRED.first(tx, pack=number)
    if retired:
        copy = Copy(copy.store, "obsolete")
    times = old._asdict() if old else {"used": microseconds(), "checked": 0, "read_back": 0}
    times |= (
        dict.fromkeys(("checked", "read_back")[: 1 + was_read], microseconds(verified)) if verified else {}
    )
    insert_row(
        tx, copies, {"pack": number, "store": copy.store, "state": copy.state, "verified": verified} | times
    )
    totals.grow(tx, (copy.store, copy.state), 1, size)
    if copy.damaged_offsets:
        rows = [{"pack": number, "store": copy.store, "position": offset} for offset in copy.damaged_offsets]
        tx.execute(insert(damage), rows)


def set_verified(tx: Connection, number: int, store: str, verified: datetime) -> None:
    times = {"verified": verified, "checked": microseconds(verified), "read_back": microseconds(verified)}
    _CHANGE.run(tx, of=number, at=store, **times)


def set_checked(tx: Connection, number: int, store: str, checked: datetime | None) -> None:
    time = microseconds(checked) if checked else 0
    _CHANGE.run(tx, of=number, at=store, checked=time)


def set_parity(tx: Connection, number: int, store: str, state: str | None) -> None:
    _CHANGE.run(tx, of=number, at=store, parity=state)


def set_loss(tx: Connection, number: int, files: int | None) -> None:
    """Store how many files the pack has lost. None means that the pack is not beyond repair."""
    tx.execute(delete(losses).where(losses.c.pack == number))
    if files is not None:
        tx.execute(insert(losses), {"pack": number, "files": files})


def remove_copy(tx: Connection, number: int, store: str) -> None:
    if state := _STATE.scalar(tx, of=number, at=store):
        totals.grow(tx, (store, state), -1, -(_SIZE_AND_RETIRED.scalar(tx, pack=number) or 0))
    for statement in _REMOVE:
        statement.run(tx, of=number, at=store)


def remove_copies(tx: Connection, except_in: Collection[str]) -> None:
    """Remove the copies of unknown packs, and all copies outside the named stores."""
    for table in (copies, damage):
        unknown = ~exists().where(packs.c.number == table.c.pack)
        tx.execute(delete(table).where(unknown | table.c.store.not_in(except_in)))
    tx.execute(delete(losses).where(~exists().where(copies.c.pack == losses.c.pack)))


def remove_copies_in(tx: Connection, store: str) -> None:
    for (name, state), total in totals.read(tx).items():
        if name == store:
            totals.grow(tx, (name, state), -total.number, -total.size)
    for table in (copies, damage):
        tx.execute(delete(table).where(table.c.store == store))
