"""Keep track of erasures, and bring the tables in line with a record from which names were erased."""

from collections.abc import Collection, Iterable

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, delete, insert, select, update

from longhold.catalog import deletions, descriptions, events, journal, nlds_files, schema
from longhold.catalog.apply import retention_event, version_columns
from longhold.catalog.schema import erasures, rewrites, versions
from longhold.format.records import (
    Deleted,
    Described,
    EventsAdded,
    NldsFilesRead,
    PackAdded,
    Record,
    RetentionSet,
    VersionFinished,
    encode_readable,
)
from longhold.model import Deletion
from longhold.model.deletions import subject_of
from longhold.util.iterate import batched
from longhold.util.names import unquote


def note_erased(tx: Connection, deletion_ids: Collection[int]) -> None:
    for batch in batched(deletion_ids, 500):
        tx.execute(delete(erasures).where(erasures.c.deletion.in_(batch)))
        tx.execute(insert(erasures), [{"deletion": number} for number in batch])


def forget_erased(tx: Connection) -> None:
    tx.execute(delete(erasures))


def owe_rewrite(tx: Connection, stores: Iterable[str], number: int) -> None:
    for store in stores:
        note_rewritten(tx, store, [number])
        tx.execute(insert(rewrites), {"store": store, "number": number})


def rewrites_owed(tx: Connection, store: str, up_to: int, after: int = 0) -> list[int]:
    query = select(rewrites.c.number).where(
        rewrites.c.store == store, rewrites.c.number.between(after + 1, up_to)
    )
    return list(tx.scalars(query.order_by(rewrites.c.number).limit(200)))


def stores_owed_rewrites(tx: Connection) -> set[str]:
    return set(tx.scalars(select(rewrites.c.store).distinct()))


def note_rewritten(tx: Connection, store: str, numbers: Collection[int] | None = None) -> None:
    """Without `numbers`, the store needs none of its rewrites."""
    these = () if numbers is None else (rewrites.c.number.in_(numbers),)
    tx.execute(delete(rewrites).where(rewrites.c.store == store, *these))


def replace_record(tx: Connection, holding_id: int, record: Record) -> None:
    """Replace a record of the holding, and change the tables to what a replay of the new one would give."""
    old = journal.record(tx, record.number).change
    journal.replace(tx, record.number, encode_readable(record))
    match change := record.change:
        case PackAdded() if isinstance(old, PackAdded):
            # An unchanged base is not written, because the record that finished the version may have set it.
            changed = version_columns(change.version).items() - version_columns(old.version).items()
            if changed:
                _change_version(tx, holding_id, change.version.number, dict(changed))
        case VersionFinished() if change.base:
            _change_version(tx, holding_id, change.version, {"base": unquote(change.base)})
        case Deleted() if deletion := deletions.get(tx, record.number):
            _change_deletion(tx, deletion, replace(deletion, paths=list(map(unquote, change.paths))))
        case Described() if isinstance(old, Described):
            descriptions.drop_erased(tx, holding_id, record.number, old, change)
        case NldsFilesRead() if isinstance(old, NldsFilesRead):
            nlds_files.forget_reads(tx, {read.file for read in set(old.files) - set(change.files)})
        case RetentionSet():
            events.replace(tx, record.number, [(holding_id, retention_event(record, change))])
        case EventsAdded():
            events.replace(tx, record.number, change.events)


def relabel_deletions(tx: Connection, holding_id: int, label: str) -> None:
    bodies = tx.scalars(
        select(schema.deletions.c.body).where(schema.deletions.c.holding_id == holding_id)
    ).all()
    for deletion in (msgspec.msgpack.decode(body, type=Deletion) for body in bodies):
        _change_deletion(tx, deletion, replace(deletion, label=label))


def remove_unused_terms(tx: Connection) -> None:
    """Remove the file name extensions and the search fields that nothing has any more."""
    tx.execute(delete(schema.format_totals).where(schema.format_totals.c.files == 0))
    if known := set(tx.scalars(select(schema.fields.c.name))):
        for names in batched(known - set(tx.scalars(select(schema.words.c.field).distinct())), 500):
            tx.execute(delete(schema.fields).where(schema.fields.c.name.in_(names)))


def _change_version(
    tx: Connection, holding_id: int, number: int, values: dict[str, bytes | str | None]
) -> None:
    this = (versions.c.holding_id == holding_id) & (versions.c.number == number)
    if tx.execute(update(versions).where(this).values(values)).rowcount:
        return
    table = schema.deletions  # The version's row may be waiting there for an undelete.
    query = select(table.c.id, table.c.stash).where(
        table.c.holding_id == holding_id, table.c.state == "pending"
    )
    for deletion_id, body in tx.execute(query).all():
        stash = msgspec.msgpack.decode(body)
        for row in stash.get(versions.name, ()):
            row |= values if row["number"] == number else {}
        tx.execute(update(table).where(table.c.id == deletion_id).values(stash=msgspec.msgpack.encode(stash)))


def _change_deletion(tx: Connection, old: Deletion, new: Deletion) -> None:
    row = {"label": new.label, "body": msgspec.msgpack.encode(new)}
    tx.execute(update(schema.deletions).where(schema.deletions.c.id == new.id).values(row))
    before, after, place = subject_of(old), subject_of(new), (old.id, -1)
    while before != after and (page := events.of_holding(tx, old.holding, place)):
        for (record, _), _, event in page:
            if event.detail.startswith(before) and event.detail.endswith(f" (deletion {old.id})"):
                events.replace(
                    tx, record, [(old.holding, replace(event, detail=after + event.detail[len(before) :]))]
                )
        place = page[-1].place
