"""The bundles, index bundles and ledgers in tape stores, and where each pack lies in them."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, delete, exists, insert, select, update

from longhold.catalog.schema import bundled, packs, shelved


class Shelved(NamedTuple):
    object_key: str
    size: int
    adler32: int
    written: datetime
    on_tape: bool = False  # Until then it is only in the server's buffer.


class Slot(NamedTuple):
    bundle: str
    position: int
    size: int


_SHELVED = select(*(shelved.c[name] for name in Shelved._fields))


def add(tx: Connection, store: str, objects: Iterable[Shelved]) -> None:
    tx.execute(insert(shelved), [{"store": store, **one._asdict()} for one in objects])


def get(tx: Connection, store: str, key: str) -> Shelved | None:
    row = tx.execute(_SHELVED.where(_these(store, [key]))).first()
    return Shelved(*row) if row else None


def buffered(tx: Connection, store: str) -> list[Shelved]:
    query = _SHELVED.where(shelved.c.store == store, shelved.c.on_tape.is_(False))
    return [Shelved(*row) for row in tx.execute(query.order_by(shelved.c.object_key))]


def sizes_on_tape(tx: Connection, store: str, folder: str) -> list[tuple[str, int]]:
    query = select(shelved.c.object_key, shelved.c.size).where(
        shelved.c.store == store, shelved.c.on_tape.is_(True)
    )
    return [(key, size) for key, size in tx.execute(query) if key.startswith(f"{folder}/")]


def set_on_tape(tx: Connection, store: str, keys: Collection[str]) -> None:
    tx.execute(update(shelved).where(_these(store, keys)).values(on_tape=True))


def remove(tx: Connection, store: str, keys: Collection[str]) -> None:
    tx.execute(delete(shelved).where(_these(store, keys)))


def place(tx: Connection, store: str, bundle: str, positions: dict[int, int]) -> None:
    """By the packs' numbers. A pack that an earlier bundle has lost moves to this one."""
    unplace(tx, store, positions)
    rows = [
        {"pack": pack, "store": store, "bundle": bundle, "position": at} for pack, at in positions.items()
    ]
    tx.execute(insert(bundled), rows)


def unplace(tx: Connection, store: str, numbers: Collection[int]) -> None:
    tx.execute(delete(bundled).where(bundled.c.store == store, bundled.c.pack.in_(numbers)))


def slot_of(tx: Connection, store: str, pack_id: str) -> Slot | None:
    query = select(bundled.c.bundle, bundled.c.position, packs.c.size).where(
        packs.c.id == pack_id, bundled.c.pack == packs.c.number, bundled.c.store == store
    )
    row = tx.execute(query).first()
    return Slot(*row) if row else None


def packs_in(tx: Connection, store: str, bundle: str) -> list[int]:
    return list(
        tx.scalars(select(bundled.c.pack).where(bundled.c.store == store, bundled.c.bundle == bundle))
    )


def has_packs_after(tx: Connection, store: str, number: int) -> bool:
    return bool(tx.scalar(select(exists().where(bundled.c.pack > number, bundled.c.store == store))))


def forget(tx: Connection, store: str) -> None:
    table: Table
    for table in (shelved, bundled):
        tx.execute(delete(table).where(table.c.store == store))


def _these(store: str, keys: Collection[str]) -> ColumnElement[bool]:
    return (shelved.c.store == store) & shelved.c.object_key.in_(keys)
