"""Apply the records that delete, undelete and purge."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, Table, delete, insert, select, update

from longhold.catalog import (
    contents,
    deletions,
    descriptions,
    events,
    holdings,
    schema,
    search_index,
    totals,
    trash,
)
from longhold.catalog.entries import from_row
from longhold.catalog.schema import entries, packages, packs, tags, versions
from longhold.format.records import Deleted, Purged, Record, Undeleted
from longhold.model import Deletion, Event, Holding, Package
from longhold.model.deletions import subject_of
from longhold.util.names import unquote

Stash = dict[str, list[dict[str, Any]]]


def describe(
    holding: Holding, number: int, time: datetime, change: Deleted, spans: Sequence[trash.Span]
) -> Deletion:
    tally = trash.tally_of(spans)
    return Deletion(
        number,
        *(holding.id, holding.label, holding.owner, holding.group, holding.door),
        *(list(map(unquote, change.paths)), change.versions, change.back_to, tally.files, tally.size),
        *(change.by, time, change.due),
        is_prune=change.is_prune,
    )


def apply_deletion(tx: Connection, holding_id: int, record: Record, change: Deleted) -> None:
    holding = holdings.by_id(tx, holding_id)
    selection = trash.selected_by(tx, holding_id, list(map(unquote, change.paths)), change.versions)
    spans, stash = trash.spans(tx, entries, selection), Stash()
    deletion = describe(holding, record.number, record.time, change, spans)
    contents.drop(tx, holding_id)
    # An interrupted put must not resume in a version that has lost entries.
    last_number = holding.last_number + (not holding.newest.finished)
    _change_holding(tx, holding_id, last_number=last_number)
    if deletion.is_whole:
        stash = _stash(tx, schema.holdings, schema.holdings.c.id == holding_id)
        for table in (tags, versions, packages):
            stash |= _stash(tx, table, table.c.holding_id == holding_id)
        totals.grow(tx, totals.HOLDINGS, -1)
    else:
        trash.move_in(tx, deletion.id, selection)
    if deletion.paths:
        trash.recount(tx, holding_id, spans, -1)
    for table, number in ((versions, versions.c.number), (packages, packages.c.version)):
        if deletion.versions:
            stash |= _stash(tx, table, (table.c.holding_id == holding_id) & number.in_(deletion.versions))
    if change.back_to:
        trash.reopen(tx, deletion.id, holding_id, change.back_to)
        _update_newest_version(tx, holding_id)
    row = {"holding_id": holding_id, "label": holding.label, "owner": holding.owner, "due": change.due}
    row |= {"group_name": holding.group, "last_number": last_number, "stash": msgspec.msgpack.encode(stash)}
    tx.execute(insert(schema.deletions), row | _row_of(deletion))
    _add_event(tx, record, deletion, events.DELETION, f"deleted by {change.by}")


def undelete(tx: Connection, record: Record, change: Undeleted) -> None:
    if not (deletion := _pending(tx, change.deletion)):
        return
    stash = _close_deletion(tx, replace(deletion, state="undone", until=change.until))
    contents.drop(tx, deletion.holding)
    for row in stash.get(schema.holdings.name, ()):
        holdings.free_label(tx, deletion.owner, change.label, deletion.holding)
        row["label"] = change.label
        totals.grow(tx, totals.HOLDINGS, 1)
    for name, rows in stash.items():
        if rows:
            tx.execute(insert(schema.metadata.tables[name]), rows)
    spans = trash.move_back(tx, deletion.id, change.until)
    if deletion.paths:
        trash.recount(tx, deletion.holding, spans, 1)
    for duplicates in trash.undo_reopen(tx, deletion.id, change.until):
        totals.count_formats(tx, deletion.door, duplicates)
    _update_newest_version(tx, deletion.holding)
    if not deletion.is_whole:  # A virus scan leaves out the deleted files.
        _change_holding(tx, deletion.holding, clean_version=0)
    descriptions.index_holding(tx, deletion.holding)
    _add_event(tx, record, deletion, events.UNDELETE, "undeleted")


def purge(tx: Connection, record: Record, change: Purged) -> None:
    if not (deletion := _pending(tx, change.deletion)):
        return
    holding_id, stash = deletion.holding, _close_deletion(tx, replace(deletion, state="purged"))
    for row in stash.get(packages.name, ()):
        search_index.forget(tx, holding_id, msgspec.msgpack.decode(row["body"], type=Package))
    table = entries if deletion.is_whole else schema.trash
    own = trash.of_holding(entries, holding_id) if deletion.is_whole else table.c.deletion == deletion.id
    for rows in trash.listed(tx, table, holding_id, *(() if deletion.is_whole else (own,))):
        purged = [from_row(b"/", row) for row in rows]
        totals.count_formats(tx, deletion.door, purged, -1)
        search_index.forget_checksums(tx, holding_id, purged)
    tx.execute(delete(table).where(own))
    tx.execute(delete(schema.reopened).where(schema.reopened.c.deletion == deletion.id))
    _add_event(
        tx, record, deletion, "deletion", "permanently deleted, and the data is to be purged from the stores"
    )
    kept = packs.c.holding_id == holding_id, packs.c.retired.is_(None)
    mark = update(packs).where(*kept).values(dirty=record.number, lists_purged=True)
    if deletion.is_whole:
        tx.execute(mark)
        deletions.remove_timer(tx, holding_id)
        descriptions.drop_all(tx, holding_id)
        for table in (schema.folders, schema.embargoes, schema.grants, schema.pins, schema.changed_files):
            tx.execute(delete(table).where(table.c.holding_id == holding_id))
    for pack in change.packs:
        tx.execute(mark.where((packs.c.number == pack) | (packs.c.replaces == pack)))


def packs_to_purge(tx: Connection, deletion: Deletion) -> list[int]:
    """Return the packs that list the deleted entries, hold their content, or may hold earlier attempts."""
    if deletion.is_whole:
        return []
    strays = packs.c.holding_id == deletion.holding, packs.c.has_strays, packs.c.retired.is_(None)
    numbers = set(tx.scalars(select(packs.c.number).where(*strays)))
    for rows in trash.listed(tx, schema.trash, deletion.holding, schema.trash.c.deletion == deletion.id):
        for entry in (from_row(b"/", row) for row in rows):
            numbers |= {entry.pack, entry.location[0]}
    return sorted(numbers)


def _add_event(tx: Connection, record: Record, deletion: Deletion, kind: str, action: str) -> None:
    event = Event(kind, record.time, "success", f"{subject_of(deletion)} {action} (deletion {deletion.id})")
    events.add(tx, record.number, [(deletion.holding, event)])


def _pending(tx: Connection, deletion_id: int) -> Deletion | None:
    deletion = deletions.get(tx, deletion_id)
    return deletion if deletion and deletion.state == "pending" else None


def _row_of(deletion: Deletion) -> dict[str, Any]:
    return {"id": deletion.id, "state": deletion.state, "body": msgspec.msgpack.encode(deletion)}


def _close_deletion(tx: Connection, deletion: Deletion) -> Stash:
    this = schema.deletions.c.id == deletion.id
    stash: Stash = msgspec.msgpack.decode(
        tx.execute(select(schema.deletions.c.stash).where(this)).scalar_one()
    )
    tx.execute(update(schema.deletions).where(this).values(stash=None, **_row_of(deletion)))
    deletions.remove_timer(tx, deletion.id)
    return stash


def _stash(tx: Connection, table: Table, condition: trash.Condition) -> Stash:
    rows = tx.execute(select(table).where(condition)).mappings()
    stash = {str(table.name): [{str(key): value for key, value in row.items()} for row in rows]}
    tx.execute(delete(table).where(condition))
    return stash


def _update_newest_version(tx: Connection, holding_id: int) -> None:
    _change_holding(tx, holding_id, newest_version=max(holdings.version_numbers(tx, holding_id), default=0))


def _change_holding(tx: Connection, holding_id: int, **values: int) -> None:
    tx.execute(update(schema.holdings).where(schema.holdings.c.id == holding_id).values(values))
