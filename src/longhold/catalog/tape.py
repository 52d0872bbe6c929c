"""The bundles, index bundles and ledgers in tape stores, and the position of each pack in them."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Table,
    bindparam,
    delete,
    exists,
    func,
    insert,
    select,
    true,
    update,
)

from longhold.catalog.prepared import Prepared
from longhold.catalog.schema import bundled, packs, rebundled, tape_objects
from longhold.format.bundle import bundle_key
from longhold.format.layout import BUNDLES
from longhold.util.iterate import batched


class TapeObject(NamedTuple):
    object_key: str
    size: int
    adler32: int
    written: datetime  # Once the object is on tape, this is when it was last read back.
    on_tape: bool = False  # False while the object is only in the server's disk buffer.
    is_stale: bool = False
    has_unknown: bool = False
    manifest_time: datetime | None = None
    parity_offset: int | None = None


class Slot(NamedTuple):
    bundle: str
    position: int
    size: int


_OBJECTS = select(*(tape_objects.c[name] for name in TapeObject._fields))


def add(tx: Connection, store: str, objects: Iterable[TapeObject]) -> None:
    tx.execute(insert(tape_objects), [{"store": store, **item._asdict()} for item in objects])


_OBJECT = Prepared(
    _OBJECTS.where(tape_objects.c.store == bindparam("store"), tape_objects.c.object_key == bindparam("key"))
)


def get(tx: Connection, store: str, key: str) -> TapeObject | None:
    row = _OBJECT.first(tx, store=store, key=key)
    return TapeObject(*row) if row else None


def buffered(tx: Connection, store: str) -> list[TapeObject]:
    query = _OBJECTS.where(tape_objects.c.store == store, tape_objects.c.on_tape.is_(False))
    return [TapeObject(*row) for row in tx.execute(query.order_by(tape_objects.c.object_key))]


def on_tape_in(tx: Connection, store: str, folder: str) -> list[TapeObject]:
    query = _OBJECTS.where(tape_objects.c.store == store, _under(folder), tape_objects.c.on_tape)
    return [TapeObject(*row) for row in tx.execute(query)]


def newest_manifest_time(tx: Connection, store: str) -> datetime | None:
    """Return the time in the newest bundle's manifest.

    Release 0.1.0 did not store that time, so its bundles use the slightly later time of the write.
    """
    time = func.max(func.coalesce(tape_objects.c.manifest_time, tape_objects.c.written))
    newest: datetime | None = tx.scalar(select(time).where(tape_objects.c.store == store, _under(BUNDLES)))
    return newest


def set_on_tape(tx: Connection, store: str, keys: Collection[str]) -> None:
    tx.execute(update(tape_objects).where(_with_keys(store, keys)).values(on_tape=True))


def note_read(tx: Connection, store: str, key: str, time: datetime) -> None:
    tx.execute(update(tape_objects).where(_with_keys(store, [key])).values(written=time))


def remove(tx: Connection, store: str, keys: Collection[str]) -> None:
    tx.execute(delete(tape_objects).where(_with_keys(store, keys)))


def stale(tx: Connection) -> list[tuple[str, str]]:
    """Return the store and key of each bundle on tape that must be replaced."""
    query = select(tape_objects.c.store, tape_objects.c.object_key).where(tape_objects.c.is_stale == true())
    query = query.where(tape_objects.c.on_tape, ~tape_objects.c.has_unknown)
    return sorted((store, key) for store, key in tx.execute(query) if key.startswith(BUNDLES))


def stale_with_unknown(tx: Connection) -> list[tuple[str, str]]:
    query = select(tape_objects.c.store, tape_objects.c.object_key).where(tape_objects.c.is_stale == true())
    found = tx.execute(query.where(tape_objects.c.has_unknown))
    return [(store, key) for store, key in found if key.startswith(BUNDLES)]


def set_stale(tx: Connection, store: str, keys: Iterable[str]) -> None:
    tx.execute(update(tape_objects).where(_with_keys(store, list(keys))).values(is_stale=True))


def set_has_unknown(tx: Connection, store: str, key: str) -> None:
    tx.execute(update(tape_objects).where(_with_keys(store, [key])).values(has_unknown=True))


def place(tx: Connection, store: str, bundle: str, positions: dict[int, int]) -> None:
    """Record the packs' positions in a bundle, by pack number. A pack leaves any earlier bundle."""
    unplace(tx, store, positions)
    _add_slots(tx, bundled, store, bundle, positions)


def unplace(tx: Connection, store: str, numbers: Collection[int]) -> None:
    for table in (bundled, rebundled):
        these = (table.c.store == store) & table.c.pack.in_(numbers)
        set_stale(tx, store, map(bundle_key, set(tx.scalars(select(table.c.bundle).where(these)))))
        tx.execute(delete(table).where(these))


def place_later(tx: Connection, store: str, bundle: str, positions: dict[int, int]) -> None:
    """Record the packs' future positions. Reads use the old positions until this bundle is on tape."""
    _add_slots(tx, rebundled, store, bundle, positions)


def take_later_places(tx: Connection, store: str, bundle: str) -> dict[int, int]:
    these = (rebundled.c.store == store) & (rebundled.c.bundle == bundle)
    positions = dict(tx.execute(select(rebundled.c.pack, rebundled.c.position).where(these)).all())
    tx.execute(delete(rebundled).where(these))
    return positions


def to_move(tx: Connection, store: str, numbers: Iterable[int]) -> list[int]:
    """Return those packs that are in a bundle and are not being moved to another."""
    is_moving = exists().where(rebundled.c.pack == bundled.c.pack, rebundled.c.store == store)
    query = select(bundled.c.pack).where(bundled.c.store == store, ~is_moving).order_by(bundled.c.pack)
    return [
        pack for batch in batched(numbers, 500) for pack in tx.scalars(query.where(bundled.c.pack.in_(batch)))
    ]


def _add_slots(tx: Connection, table: Table, store: str, bundle: str, positions: dict[int, int]) -> None:
    rows = [
        {"pack": pack, "store": store, "bundle": bundle, "position": at} for pack, at in positions.items()
    ]
    if rows:
        tx.execute(insert(table), rows)


_SLOT = Prepared(
    select(bundled.c.bundle, bundled.c.position, packs.c.size).where(
        packs.c.id == bindparam("pack"),
        bundled.c.pack == packs.c.number,
        bundled.c.store == bindparam("store"),
    )
)


def slot_of(tx: Connection, store: str, pack_id: str) -> Slot | None:
    row = _SLOT.first(tx, store=store, pack=pack_id)
    return Slot(*row) if row else None


def packs_in(tx: Connection, store: str, bundle: str) -> list[int]:
    return list(
        tx.scalars(select(bundled.c.pack).where(bundled.c.store == store, bundled.c.bundle == bundle))
    )


def has_packs_after(tx: Connection, store: str, number: int) -> bool:
    return bool(tx.scalar(select(exists().where(bundled.c.pack > number, bundled.c.store == store))))


def forget(tx: Connection, store: str) -> None:
    table: Table
    for table in (tape_objects, bundled, rebundled):
        tx.execute(delete(table).where(table.c.store == store))


def _under(folder: str) -> ColumnElement[bool]:
    return (tape_objects.c.object_key > f"{folder}/") & (tape_objects.c.object_key < f"{folder}0")


def _with_keys(store: str, keys: Collection[str]) -> ColumnElement[bool]:
    return (tape_objects.c.store == store) & tape_objects.c.object_key.in_(keys)
