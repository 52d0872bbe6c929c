from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext

from sqlalchemy import Connection, delete, update

from longhold.catalog import folders, format_counts, schema
from longhold.catalog.bulk import insert_rows
from longhold.catalog.entries import beneath, lookup_names
from longhold.catalog.entry_rows import to_row
from longhold.catalog.schema import entries
from longhold.catalog.trash import key_of, keyed, of_holding
from longhold.model import Entry, Tally
from longhold.util.iterate import batched
from longhold.util.names import split

_ENTRY_ROW = keyed(entries)


def apply_entries(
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

    ids = known | folders.add(tx, holding_id, needed - known.keys())
    folders.note_filled(tx, (ids[folder] for folder in filled))
    gained, rows = Tally(), []
    for folder in sorted(filled):
        folder_id = ids[folder]
        for name, entry in by_folder[folder].items():
            if entry.kind not in ("gone", "deleted"):
                gained.count(entry)
                rows.append(to_row(folder_id, name, version, pack, entry))
    insert_rows(tx, entries, rows)
    return gained, lost


def end_all(tx: Connection, holding_id: int, version: int) -> None:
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
            _mark_unreferenced(tx, [entry for entry in batch if entry.since == version])


def _mark_unreferenced(tx: Connection, replaced: list[Entry]) -> None:
    format_counts.add(tx, "nearline", replaced, -1)
    has_their_content = schema.packs.c.number.in_({entry.location[0] for entry in replaced})
    tx.execute(update(schema.packs).where(has_their_content).values(has_strays=True))
