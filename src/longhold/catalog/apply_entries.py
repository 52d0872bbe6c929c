"""Apply one pack's index to a version, by the rules in docs/format.md."""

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

_ROW = keyed(entries)


def apply_entries(
    tx: Connection, holding_id: int, version: int, pack: int, listed: Sequence[Entry]
) -> tuple[Tally, Tally]:
    """Return what the version gained and what it lost."""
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
        _files_where_folders_go(tx, version, known, needed),
        _under_what_is_no_directory(tx, holding_id, version, [by_folder[f] for f in by_folder if f in known]),
    ):
        _end(tx, holding_id, version, displaced, lost)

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


def _files_where_folders_go(
    tx: Connection, version: int, known: dict[bytes, int], needed: set[bytes]
) -> Iterator[Entry]:
    names: dict[bytes, set[bytes]] = defaultdict(set)
    for folder, name in (split(path[:-1]) for path in needed - {b"/"}):
        names[folder].add(name)
    return (entry for entry in lookup_names(tx, version, known, names) if entry.kind != "directory")


def _under_what_is_no_directory(
    tx: Connection, holding_id: int, version: int, groups: list[dict[bytes, Entry]]
) -> Iterator[Entry]:
    paths = [entry.path + b"/" for group in groups for entry in group.values() if entry.kind != "directory"]
    outer = None
    for folder in sorted(folders.ids(tx, holding_id, paths)):
        if not outer or not folder.startswith(outer):  # Or its entries would be counted twice.
            yield from beneath(lambda: nullcontext(tx), holding_id, version, outer := folder)


def _end(tx: Connection, holding_id: int, version: int, ending: Iterable[Entry], lost: Tally) -> None:
    for some in batched(ending, 2000):
        ids = folders.ids(tx, holding_id, {split(entry.path)[0] for entry in some})
        earlier, own = [], []
        for entry in some:
            lost.count(entry)
            folder, name = split(entry.path)
            row = key_of((ids[folder], name, entry.since))
            if entry.since == version:
                own.append(row)  # A resumed put replaces what its first run stored.
            else:
                earlier.append(row)
        if earlier:
            tx.execute(update(entries).where(_ROW).values(until=version), earlier)
        if own:
            tx.execute(delete(entries).where(_ROW), own)
            _leave_behind(tx, [entry for entry in some if entry.since == version])


def _leave_behind(tx: Connection, replaced: list[Entry]) -> None:
    format_counts.add(tx, "nearline", replaced, -1)
    holding = schema.packs.c.number.in_({entry.location[0] for entry in replaced})
    tx.execute(update(schema.packs).where(holding).values(has_strays=True))
