"""Apply the records that replace a pack by its successor, and find the repacks that are still to be done."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from msgspec.structs import asdict
from sqlalchemy import ColumnElement, Connection, exists, func, insert, select, update

from longhold.catalog import (
    contents,
    copy_writes,
    deletions,
    endings,
    folders,
    journal,
    quotas,
    schema,
    totals,
    trash,
)
from longhold.catalog import packs as pack_table
from longhold.catalog.entries import extras_of, from_row
from longhold.catalog.schema import entries, packs
from longhold.format.records import PackRepacked, PacksRetired, Shifts, shifted
from longhold.model import Entry
from longhold.util.iterate import batched
from longhold.util.names import split

_TABLES = (entries, schema.trash)
_INHERITED = ("holding_id", "version", "origin", "group_name", "is_unlisted")
_SUCCESSORS = packs.alias()
_HAS_SUCCESSOR = exists().where(_SUCCESSORS.c.replaces == packs.c.number)
_IS_IN_USE = packs.c.retired.is_(None) & packs.c.replaces.is_(None)


class RepackStatus(NamedTuple):
    number: int
    holding_id: int
    origin: int
    dirty: int | None
    replaces: int | None
    retired: int | None
    is_unlisted: bool


def add_successor(tx: Connection, number: int, change: PackRepacked, knows_endings: bool) -> None:
    if old := _row(tx, change.replaces):
        own: dict[str, Any] = {"number": number, "replaces": change.replaces, "content": change.content}
        own |= {"knows_endings": knows_endings, "in_nlds": change.in_nlds or 0}
        tx.execute(
            insert(packs), {name: getattr(old, name) for name in _INHERITED} | own | asdict(change.pack)
        )
        totals.grow(tx, totals.PACKS, 1, change.pack.size)
        _change(tx, change.replaces, dirty=None)


def retire(tx: Connection, number: int, change: PacksRetired) -> None:
    moves: dict[int, tuple[int, Shifts]] = {}
    for retired, successor in change.packs:
        if not (old := _row(tx, retired)) or old.retired or (successor and not _row(tx, successor)):
            continue
        _change(tx, retired, retired=number, dirty=None, replaces=None)
        contents.drop(tx, old.holding_id)
        endings.forget(tx, retired)
        copy_writes.set_loss(tx, retired, None)
        totals.grow(tx, totals.PACKS, -1, -old.size)
        for copy in pack_table.copies_of(tx, retired):
            copy_writes.set_copy(tx, retired, copy)  # It becomes obsolete.
        if old.replaces:  # This successor was given up before it took over, so a new one is needed.
            tx.execute(update(packs).where(packs.c.number == old.replaces, _IS_IN_USE).values(dirty=number))
        else:
            quotas.grow(tx, old.group_name, -old.content)
        if successor and (new := _row(tx, successor)):
            _change(tx, successor, replaces=None)
            quotas.grow(tx, new.group_name, new.content)
            repacked = journal.record(tx, successor).change
            assert isinstance(repacked, PackRepacked)
            moves[retired], holding_id = (successor, repacked.shifts), old.holding_id
    if moves:
        _move_entries(tx, holding_id, moves)


def retire_unrecorded(tx: Connection, retired: int, successor: int) -> None:
    """Retire a pack in a rebuild, when the record that retired it is lost.

    The successor is marked for another repack, because purges of the old pack did not reach it.
    """
    retire(tx, successor, PacksRetired([(retired, successor)]))
    _change(tx, successor, dirty=successor, lists_purged=True)


def _move_entries(tx: Connection, holding_id: int, moves: dict[int, tuple[int, Shifts]]) -> None:
    for table in _TABLES:
        touched = table.c.pack.in_(moves) | table.c.content_pack.in_(moves)
        for rows in trash.listed(tx, table, holding_id, touched):
            changes = [trash.key_of(row) | _moved(from_row(b"/", row), moves) for row in rows]
            tx.execute(update(table).where(trash.keyed(table)), changes)


def _moved(entry: Entry, moves: dict[int, tuple[int, Shifts]]) -> dict[str, Any]:
    if entry.has_content and (move := moves.get(entry.location[0])):
        entry.offset = shifted(move[1], entry.offset)
        entry.content_pack = entry.content_pack and move[0]
    pack = moves[entry.pack][0] if entry.pack in moves else entry.pack
    return {
        "pack": pack,
        "position": entry.offset,
        "extras": extras_of(entry),
        "content_pack": entry.content_pack,
    }


def status_of(tx: Connection, number: int) -> RepackStatus:
    return _select(tx, packs.c.number == number)[0]


def can_repack(tx: Connection, number: int) -> bool:
    """Return whether the pack is in use and has no successor yet."""
    return bool(_select(tx, packs.c.number == number, _IS_IN_USE, ~_HAS_SUCCESSOR))


def with_files_in_nlds(tx: Connection, after: int, last: int, limit: int) -> list[int]:
    """Return the packs that list files which are still to be converted."""
    wanted = packs.c.in_nlds > 0, packs.c.number > after, packs.c.number <= last, _IS_IN_USE, ~_HAS_SUCCESSOR
    return list(tx.scalars(select(packs.c.number).where(*wanted).order_by(packs.c.number).limit(limit)))


def files_in_nlds(tx: Connection, holding_id: int | None) -> int:
    own = [packs.c.holding_id == holding_id] if holding_id else []
    return int(tx.scalar(select(func.sum(packs.c.in_nlds)).where(_IS_IN_USE, *own)) or 0)


def dirty(tx: Connection, limit: int | None = None) -> list[RepackStatus]:
    """Return the packs that hold purged content."""
    return _select(tx, packs.c.dirty > 0, limit=limit)


def mark_dirty(tx: Connection, number: int) -> None:
    tx.execute(update(packs).where(packs.c.number == number, packs.c.retired.is_(None)).values(dirty=number))


def must_keep_endings(tx: Connection, number: int) -> bool:
    """Return whether an older pack may still list purged entries that this pack ends.

    A replay removes the entries of a deleted version by the version that ends them. A deletion of paths needs
    no such line, and neither does a deleted package, since each package begins with no entries.
    """
    own = _row(tx, number)
    older = (packs.c.version < own.version) | (packs.c.has_strays & (packs.c.origin < own.origin))
    is_pending = packs.c.lists_purged & packs.c.retired.is_(None)
    if not _select(tx, packs.c.holding_id == own.holding_id, older, is_pending, limit=1):
        return False
    return any(one.versions and one.door == "nearline" for one in deletions.not_erased(tx, own.holding_id))


def has_dirty(tx: Connection, holding_id: int) -> bool:
    """Return whether any pack of the holding must still be replaced."""
    is_pending = packs.c.dirty.is_not(None) | packs.c.replaces.is_not(None)
    return bool(_select(tx, packs.c.holding_id == holding_id, is_pending, limit=1))


def is_being_purged(tx: Connection, holding_id: int, except_in: Collection[str] = ()) -> bool:
    """Return whether any pack of the holding must still be replaced, or removed from any other store."""
    has_copy = exists().where(schema.copies.c.pack == packs.c.number, schema.copies.c.store.not_in(except_in))
    is_obsolete = packs.c.retired.is_not(None) & has_copy
    return has_dirty(tx, holding_id) or bool(
        _select(tx, packs.c.holding_id == holding_id, is_obsolete, limit=1)
    )


def successors(tx: Connection, limit: int | None = None) -> list[RepackStatus]:
    """Return the successors that have not taken over yet."""
    return _select(tx, packs.c.replaces > 0, limit=limit)


def in_place_of(tx: Connection, origin: int) -> int | None:
    """Return the pack that is now in use for the original pack `origin`, if there is one."""
    return next((status.number for status in _select(tx, packs.c.origin == origin, _IS_IN_USE)), None)


def origin_of(tx: Connection, number: int) -> int:
    """Return the number of the original pack, which shows when the entries were put."""
    return status_of(tx, number).origin


def retired_among(tx: Connection, numbers: Collection[int]) -> list[int]:
    return [
        status.number
        for status in _select(tx, packs.c.number.in_(list(numbers)), packs.c.retired.is_not(None))
    ]


def stable_among(tx: Connection, numbers: Collection[int]) -> set[int]:
    """Return the packs whose content a new entry may refer to, because no repack can be dropping any of it.

    A purge repacks a dirty pack. A repair repacks one that has no good copy, and leaves out its strays.
    """
    has_good_copy = exists().where(schema.copies.c.pack == packs.c.number, schema.copies.c.state == "good")
    stable = _IS_IN_USE, ~_HAS_SUCCESSOR, packs.c.dirty.is_(None), ~packs.c.has_strays | has_good_copy
    queries = (
        select(packs.c.number).where(packs.c.number.in_(batch), *stable) for batch in batched(numbers, 500)
    )
    return {number for query in queries for number in tx.scalars(query)}


def has_unlisted(tx: Connection, holding_id: int) -> bool:
    """Return whether the holding has a pack whose index the last rebuild could not read."""
    return bool(_select(tx, packs.c.holding_id == holding_id, packs.c.is_unlisted, _IS_IN_USE, limit=1))


def referred_to(tx: Connection, holding_id: int) -> set[int]:
    """Return the packs that list any entry of the holding, or have the content of one."""
    queries = (
        select(table.c.pack, table.c.content_pack).where(trash.of_holding(table, holding_id)).distinct()
        for table in _TABLES
    )
    return {number for query in queries for row in tx.execute(query) for number in row if number}


def is_wanted(tx: Connection, holding_id: int, number: int) -> bool:
    """Return whether the pack lists or holds anything but directories."""
    wanted = ((table.c.pack == number, table.c.kind != "directory") for table in _TABLES)
    pages = (
        trash.listed(tx, table, holding_id, *conditions)
        for table, conditions in zip(_TABLES, wanted, strict=True)
    )
    return any(any(rows) for rows in pages) or bool(referenced_offsets(tx, number))


def surviving(tx: Connection, holding_id: int, number: int, paths: Collection[bytes]) -> Iterator[bytes]:
    """Yield those of the pack's paths that are still entries, or that can be undeleted."""
    names: dict[bytes, list[bytes]] = {}
    for folder, name in map(split, paths):
        names.setdefault(folder, []).append(name)
    for folder, folder_id in folders.ids(tx, holding_id, names).items():
        for table in _TABLES:
            query = select(table.c.name).where(table.c.folder_id == folder_id, table.c.pack == number)
            for batch in batched(names[folder], 1000):
                yield from (folder + name for name in tx.scalars(query.where(table.c.name.in_(batch))).all())


def referenced_offsets(tx: Connection, number: int) -> set[int]:
    """Return the offsets in this pack to which the entries of other packs refer."""
    queries = (select(table.c.position).where(table.c.content_pack == number).distinct() for table in _TABLES)
    return {offset for query in queries for offset in tx.scalars(query)}


def _select(tx: Connection, *conditions: ColumnElement[bool], limit: int | None = None) -> list[RepackStatus]:
    query = select(*(packs.c[name] for name in RepackStatus._fields)).where(*conditions).limit(limit)
    return sorted(RepackStatus(*row) for row in tx.execute(query))


def _row(tx: Connection, number: int) -> Any:
    return tx.execute(select(packs).where(packs.c.number == number)).first()


def _change(tx: Connection, number: int, **values: int | None) -> None:
    tx.execute(update(packs).where(packs.c.number == number).values(values))
