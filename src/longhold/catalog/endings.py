"""The paths that a pack's index names without adding an entry, so that a purge can find their names.

Those are the lines that end an entry, and what is left of the lines of purged entries.
"""

from collections.abc import Iterable

from sqlalchemy import ColumnElement, Connection, delete, exists, select, update

from longhold.catalog.schema import endings, packs
from longhold.catalog.sql_helpers import insert_rows
from longhold.model import Entry


def is_ending(line: Entry) -> bool:
    return line.kind in ("gone", "deleted") or (
        line.kind == "directory" and line == Entry(line.path, "directory")
    )


def add(tx: Connection, pack: int, listed: Iterable[Entry]) -> None:
    paths = [line.path for line in listed if line.kind != "file" and is_ending(line)]
    insert_rows(tx, endings, [(pack, place, path) for place, path in enumerate(paths)])


def replace(tx: Connection, pack: int, listed: Iterable[Entry]) -> None:
    forget(tx, pack)
    add(tx, pack, listed)
    note_known(tx, pack)


def note_known(tx: Connection, pack: int) -> None:
    tx.execute(update(packs).where(packs.c.number == pack).values(knows_endings=True))


def forget(tx: Connection, pack: int) -> None:
    tx.execute(delete(endings).where(endings.c.pack == pack))


def of_pack(tx: Connection, pack: int) -> set[bytes]:
    return set(tx.scalars(select(endings.c.path).where(endings.c.pack == pack)))


def packs_with(tx: Connection, holding_id: int) -> list[int]:
    return _packs(tx, holding_id, exists().where(endings.c.pack == packs.c.number))


def packs_to_read(tx: Connection, holding_id: int) -> list[int]:
    """Return the packs that may have endings which the catalog lacks, such as those of release 0.1.0."""
    is_rewritten = packs.c.has_strays | (packs.c.origin != packs.c.number)
    unknown = [~packs.c.knows_endings, ~packs.c.is_unlisted]
    # A first version ends no path, unless its put was resumed or it has been repacked.
    if not tx.scalar(select(exists().where(packs.c.holding_id == holding_id, is_rewritten))):
        unknown.append(packs.c.version > 1)
    return _packs(tx, holding_id, *unknown)


def _packs(tx: Connection, holding_id: int, *conditions: ColumnElement[bool]) -> list[int]:
    """Leave out the packs that have been replaced, or are about to be."""
    successors = packs.alias()
    is_current = packs.c.retired.is_(None), ~exists().where(successors.c.replaces == packs.c.number)
    query = select(packs.c.number).where(packs.c.holding_id == holding_id, *is_current, *conditions)
    return list(tx.scalars(query.order_by(packs.c.number)))
