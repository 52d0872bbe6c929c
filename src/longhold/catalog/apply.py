"""Apply a record to the catalog. Holdings change only in this way, both at a commit and in a rebuild."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext

from msgspec.structs import asdict
from sqlalchemy import Connection, bindparam, delete, insert, select, update

from longhold.catalog import (
    apply_deletions,
    apply_handover,
    contents,
    descriptions,
    embargoes,
    endings,
    events,
    file_formats,
    folders,
    grants,
    nlds_files,
    nlds_imports,
    packages,
    quotas,
    repacks,
    schema,
    search_index,
    totals,
)
from longhold.catalog.entries import beneath, lookup_names, to_row
from longhold.catalog.holdings import free_label, id_of
from longhold.catalog.prepared import Prepared, insert_row
from longhold.catalog.schema import entries, holdings, packs, tags, versions
from longhold.catalog.sql_helpers import insert_rows
from longhold.catalog.trash import key_of, keyed, of_holding
from longhold.format.records import (
    Deleted,
    Described,
    EmbargoSet,
    EventsAdded,
    FormatsIdentified,
    Granted,
    GrantEnded,
    HandedOver,
    HoldingChanged,
    NldsFilesPlaced,
    NldsFilesRead,
    NldsHoldingImported,
    NldsSiteSet,
    PackAdded,
    PackageAdded,
    PackRepacked,
    PacksRetired,
    Purged,
    Record,
    RetentionSet,
    Scanned,
    Undeleted,
    VersionFinished,
    VersionHead,
)
from longhold.model import Entry, Event, Tally
from longhold.model.descriptions import searched_text
from longhold.util.iterate import batched
from longhold.util.names import split, unquote

_TOTALS = ("files", "links", "directories", "size", "unreadable_packs")
_ID_AND_GROUP = Prepared(
    select(holdings.c.id, holdings.c.group_name).where(holdings.c.uid == bindparam("uid"))
)
_CHANGE_HOLDING = Prepared(update(holdings).where(holdings.c.id == bindparam("holding")))
_OF_HOLDING = versions.c.holding_id == bindparam("holding")
_NEWEST_VERSION = Prepared(select(versions).where(_OF_HOLDING).order_by(versions.c.number.desc()).limit(1))
_UPDATE_VERSION = update(versions).where(_OF_HOLDING, versions.c.number == bindparam("version"))
_CHANGE_VERSION = Prepared(_UPDATE_VERSION)
_GROW_VERSION = Prepared(
    _UPDATE_VERSION.values({name: versions.c[name] + bindparam(f"more_{name}") for name in _TOTALS})
)
_FROM_RECORDS = (
    *(schema.words, schema.fields, schema.packages, schema.events, schema.format_totals, schema.usage),
    *(schema.trash, schema.reopened, schema.deletions, schema.endings, schema.contents, schema.content_keys),
    *(schema.entries, schema.folders, packs, versions, tags, schema.grants, holdings),
    *(schema.descriptions, schema.embargoes),
    *(
        schema.nlds_site,
        schema.nlds_holdings,
        schema.nlds_transactions,
        schema.nlds_places,
        schema.nlds_files,
    ),
)


def apply(
    tx: Connection,
    record: Record,
    listed: Sequence[Entry] = (),
    successor: int = 0,
    is_unlisted: bool = False,
) -> None:
    """Apply one record.

    `listed` is the index of the record's pack. In a rebuild it may be the index of `successor`, the pack
    that last replaced that pack. With `is_unlisted`, the index is lost, and `listed` has only some files.

    A change to something that does not exist is skipped. That happens only if the record that created the
    thing is lost, and the rebuild reports the loss.
    """
    match change := record.change:
        case PackAdded():
            _add_pack(tx, record, change, listed, successor or record.number, is_unlisted)
        case Undeleted():
            apply_deletions.undelete(tx, record, change)
        case Purged():
            apply_deletions.purge(tx, record, change)
        case PackRepacked():  # A rebuild does not give a successor's index here.
            repacks.add_successor(tx, record.number, change, knows_endings=bool(listed))
            endings.add(tx, record.number, listed)
        case PacksRetired():
            repacks.retire(tx, record.number, change)
        case EventsAdded():
            events.add(tx, record.number, change.events)
        case GrantEnded():
            grants.remove(tx, change)
        case NldsSiteSet():
            nlds_imports.apply_site(tx, change)
        case NldsFilesRead():
            nlds_files.apply_reads(tx, change)
        case _ if holding_id := id_of(tx, change.holding):
            _apply_to_holding(tx, holding_id, record)


def _apply_to_holding(tx: Connection, holding_id: int, record: Record) -> None:
    match change := record.change:
        case VersionFinished():
            _finish_version(tx, holding_id, change.version, change.base)
        case PackageAdded():
            package = change.package
            _finish_version(tx, holding_id, package.version)
            search_index.describe(tx, holding_id, package, packages.newest(tx, holding_id, package.aip))
            packages.add(tx, holding_id, package)
        case HoldingChanged():
            _change_holding(tx, holding_id, change)
            descriptions.index_holding(tx, holding_id)
        case Described():
            descriptions.apply(tx, holding_id, record, change)
        case EmbargoSet():
            embargoes.apply(tx, holding_id, record, change)
        case FormatsIdentified():
            file_formats.apply(tx, holding_id, change)
        case NldsHoldingImported():
            nlds_imports.apply_holding(tx, holding_id, change)
        case NldsFilesPlaced():
            nlds_imports.apply_transaction(tx, holding_id, change)
        case Scanned():
            _CHANGE_HOLDING.run(
                tx, holding=holding_id, clean_version=change.clean_version, infected=change.infected
            )
        case RetentionSet():
            _CHANGE_HOLDING.run(
                tx, holding=holding_id, retain_until=change.until, legal_hold=change.legal_hold
            )
            events.add(tx, record.number, [(holding_id, retention_event(record, change))])
        case Granted():
            grants.add(tx, holding_id, record.time, change)
        case HandedOver():
            apply_handover.hand_over(tx, holding_id, change)
            descriptions.index_holding(tx, holding_id)
        case Deleted():
            apply_deletions.apply_deletion(tx, holding_id, record, change)


def retention_event(record: Record, change: RetentionSet) -> Event:
    until = f"{change.until:%Y-%m-%d}" if change.until else "none"
    detail = f"retention date: {until}; legal hold: {change.legal_hold or 'none'}"
    return Event(events.POLICY, record.time, "success", detail)


def forget_applied(tx: Connection) -> None:
    """Empty all tables that are derived from the records."""
    for table in _FROM_RECORDS:
        tx.execute(delete(table))


def _finish_version(tx: Connection, holding_id: int, number: int, base: str | None = None) -> None:
    values = {"finished": True, **({"base": unquote(base)} if base else {})}
    _CHANGE_VERSION.run(tx, holding=holding_id, version=number, **values)


def _add_pack(
    tx: Connection,
    record: Record,
    change: PackAdded,
    listed: Sequence[Entry],
    index_pack: int,
    is_unlisted: bool,
) -> None:
    head, number = change.holding, change.version.number
    # The holding may have been handed over since the job that wrote the pack began.
    known = _ID_AND_GROUP.first(tx, uid=head.uid)
    holding_id, group = known or (_add_holding(tx, record, change), head.group)
    _ensure_version(tx, holding_id, record, change)
    content = change.void_size + sum(entry.size for entry in listed if entry.is_packed or entry.is_in_nlds)
    row = {
        "number": record.number,
        "origin": record.number,
        "holding_id": holding_id,
        "version": number,
        "group_name": group,
        "content": content,
        "has_strays": change.void_size > 0,
        "is_unlisted": is_unlisted,
        "in_nlds": sum(entry.is_in_nlds for entry in listed),
        "knows_endings": not is_unlisted,
    }
    insert_row(tx, packs, row | asdict(change.pack))
    totals.grow(tx, totals.PACKS, 1, change.pack.size)
    quotas.grow(tx, group, content)
    totals.count_formats(tx, head.door, listed)
    gained, lost = apply_index(tx, holding_id, number, index_pack, listed) if listed else (Tally(),) * 2
    endings.add(tx, index_pack, listed)
    if listed and holding_id != record.number:
        contents.extend(tx, holding_id, index_pack, listed)
    if listed and head.door == "deposit":
        search_index.add_checksums(tx, holding_id, number, record.number, listed)
    growth = {f"more_{name}": getattr(gained, name) - getattr(lost, name) for name in _TOTALS[:-1]}
    _GROW_VERSION.run(
        tx, holding=holding_id, version=number, more_unreadable_packs=int(is_unlisted), **growth
    )


def _add_holding(tx: Connection, record: Record, change: PackAdded) -> int:
    head, created = change.holding, change.version.created or record.time
    free_label(tx, head.owner, head.label, record.number)
    names = {"uid": head.uid, "label": head.label, "owner": head.owner, "group_name": head.group}
    start = {"id": record.number, "door": head.door, "created": created, "newest_version": 0}
    insert_row(tx, holdings, {**names, **start})
    totals.grow(tx, totals.HOLDINGS, 1)
    search_index.set_own_text(tx, record.number, searched_text(head.door, head.label, {}, {}), is_new=True)
    return record.number


def version_columns(head: VersionHead) -> dict[str, bytes | str | None]:
    return {
        "source": unquote(head.source),
        "base": unquote(head.base),
        "reference": head.reference,
        "note": head.note,
        "moved_from": unquote(head.moved_from) if head.moved_from else None,
    }


def _ensure_version(tx: Connection, holding_id: int, record: Record, change: PackAdded) -> None:
    head = change.version
    newest = _NEWEST_VERSION.first(tx, holding=holding_id)
    if newest and newest.number >= head.number:
        return
    if newest and head.fresh:
        _end_all_entries(tx, holding_id, head.number)
        newest = None
    row = {
        "holding_id": holding_id,
        "number": head.number,
        "created": head.created or record.time,
        "finished": False,
        **version_columns(head),
    }
    insert_row(tx, versions, row | {name: getattr(newest, name) if newest else 0 for name in _TOTALS})
    _CHANGE_HOLDING.run(tx, holding=holding_id, newest_version=head.number, last_number=head.number)


def _change_holding(tx: Connection, holding_id: int, change: HoldingChanged) -> None:
    owner = tx.execute(select(holdings.c.owner).where(holdings.c.id == holding_id)).scalar_one()
    free_label(tx, owner, change.label, holding_id)
    _CHANGE_HOLDING.run(tx, holding=holding_id, label=change.label)
    tx.execute(delete(tags).where(tags.c.holding_id == holding_id))
    if change.tags:
        rows = [
            {"holding_id": holding_id, "name": name, "value": value} for name, value in change.tags.items()
        ]
        tx.execute(insert(tags), rows)


_ENTRY_ROW = keyed(entries)


def apply_index(
    tx: Connection, holding_id: int, version: int, pack: int, listed: Sequence[Entry]
) -> tuple[Tally, Tally]:
    """Apply one pack's index to a version, by the rules in docs/format.md.

    Return the totals of the entries that the version gained, and of those that it lost.
    """
    by_folder: dict[bytes, dict[bytes, Entry]] = defaultdict(dict)
    for entry in listed:
        folder, name = split(entry.path)
        by_folder[folder][name] = entry
    filled = [folder for folder, items in by_folder.items() if any(e.kind != "gone" for e in items.values())]
    needed = folders.with_ancestors(filled)
    known = folders.ids(tx, holding_id, needed | by_folder.keys())

    lost = Tally()
    for displaced in (
        lookup_names(tx, version, known, by_folder),
        _files_replaced_by_folders(tx, version, known, needed),
        _children_of_replaced_folders(
            tx, holding_id, version, [by_folder[f] for f in by_folder if f in known]
        ),
    ):
        _end_entries(tx, holding_id, version, displaced, lost)

    ids = known | folders.add(tx, holding_id, needed - known.keys(), set(filled))
    folders.note_filled(tx, (known[folder] for folder in filled if folder in known))
    gained, rows = Tally(), []
    for folder in sorted(filled):
        folder_id = ids[folder]
        for name, entry in by_folder[folder].items():
            if entry.kind not in ("gone", "deleted"):
                gained.count(entry)
                rows.append(to_row(folder_id, name, version, pack, entry))
    insert_rows(tx, entries, rows)
    return gained, lost


def _end_all_entries(tx: Connection, holding_id: int, version: int) -> None:
    shown = of_holding(entries, holding_id) & entries.c.until.is_(None)
    tx.execute(update(entries).where(shown).values(until=version))


def _files_replaced_by_folders(
    tx: Connection, version: int, known: dict[bytes, int], needed: set[bytes]
) -> Iterator[Entry]:
    names: dict[bytes, set[bytes]] = defaultdict(set)
    for folder, name in (split(path[:-1]) for path in needed - {b"/"}):
        names[folder].add(name)
    return (entry for entry in lookup_names(tx, version, known, names) if entry.kind != "directory")


def _children_of_replaced_folders(
    tx: Connection, holding_id: int, version: int, groups: list[dict[bytes, Entry]]
) -> Iterator[Entry]:
    paths = [entry.path + b"/" for group in groups for entry in group.values() if entry.kind != "directory"]
    outer = None
    for folder in sorted(folders.ids(tx, holding_id, paths)):
        if not outer or not folder.startswith(outer):  # A nested folder's entries would be counted twice.
            yield from beneath(lambda: nullcontext(tx), holding_id, version, outer := folder)


def _end_entries(tx: Connection, holding_id: int, version: int, ending: Iterable[Entry], lost: Tally) -> None:
    for batch in batched(ending, 2000):
        ids = folders.ids(tx, holding_id, {split(entry.path)[0] for entry in batch})
        earlier, same_version = [], []
        for entry in batch:
            lost.count(entry)
            folder, name = split(entry.path)
            row = key_of((ids[folder], name, entry.since))
            if entry.since == version:
                same_version.append(row)  # A resumed put replaces what its first run stored.
            else:
                earlier.append(row)
        if earlier:
            tx.execute(update(entries).where(_ENTRY_ROW).values(until=version), earlier)
        if same_version:
            tx.execute(delete(entries).where(_ENTRY_ROW), same_version)
            _mark_unreferenced(tx, holding_id, [entry for entry in batch if entry.since == version])


def _mark_unreferenced(tx: Connection, holding_id: int, replaced: list[Entry]) -> None:
    contents.drop(tx, holding_id)
    totals.count_formats(tx, "nearline", replaced, -1)
    numbers = {number for entry in replaced for number in (entry.pack, entry.location[0])}
    tx.execute(update(packs).where(packs.c.number.in_(numbers)).values(has_strays=True))
