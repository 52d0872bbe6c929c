"""Move entries to the trash and back."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Table,
    bindparam,
    delete,
    func,
    insert,
    literal,
    select,
    tuple_,
    update,
)

from longhold.catalog import folders, schema
from longhold.catalog.entries import from_row
from longhold.catalog.holdings import version_numbers
from longhold.catalog.schema import entries, reopened, trash, versions
from longhold.catalog.sql_helpers import insert_rows
from longhold.model import Entry, Tally
from longhold.util.iterate import batched
from longhold.util.names import as_folder, split

Condition = ColumnElement[bool]

_PAGE = 2000
_KEY = ("folder_id", "name", "since")
_COLUMNS = entries.c.keys()


class Span(NamedTuple):
    """The totals of the entries of one kind that belong to the same range of versions."""

    since: int
    until: int | None
    kind: str
    number: int
    size: int


def of_holding(table: Table, holding_id: int) -> Condition:
    return table.c.folder_id.in_(select(schema.folders.c.id).where(schema.folders.c.holding_id == holding_id))


def keyed(table: Table) -> Condition:
    """Return a condition on the primary key, for a bulk statement whose parameters come from `key_of`."""
    return (
        (table.c.folder_id == bindparam("in_folder"))
        & (table.c.name == bindparam("of_name"))
        & (table.c.since == bindparam("from_version"))
    )


def key_of(row: Sequence[Any]) -> dict[str, Any]:
    return {"in_folder": row[0], "of_name": row[1], "from_version": row[2]}


def selected_by(
    tx: Connection, holding_id: int, paths: Sequence[bytes], numbers: Sequence[int]
) -> list[Condition]:
    """Return conditions that select the entries which a deletion removes.

    These are the entries at and under `paths`, or else those that only the versions `numbers` have, or else
    all entries of the holding.
    """
    own = of_holding(entries, holding_id)
    if paths:
        return list(_at_paths(tx, holding_id, paths))
    if not numbers:
        return [own]
    left = sorted(set(version_numbers(tx, holding_id)).difference(numbers))
    gaps: list[Condition] = []
    for place in sorted({bisect_left(left, number) for number in numbers}):
        gap = own & (entries.c.since > (left[place - 1] if place else 0))
        gaps.append(gap & (entries.c.until <= left[place]) if place < len(left) else gap)
    return gaps


def _at_paths(tx: Connection, holding_id: int, paths: Sequence[bytes]) -> Iterator[Condition]:
    names: dict[bytes, list[bytes]] = {}
    for folder, name in map(split, paths):
        names.setdefault(folder, []).append(name)
    for folder, folder_id in folders.ids(tx, holding_id, names).items():
        for batch in batched(names[folder], 500):
            yield (entries.c.folder_id == folder_id) & entries.c.name.in_(batch)
    tops = folders.ids(tx, holding_id, list(map(as_folder, paths)))
    for ids in batched(
        (descendant for top in tops for descendant in folders.ids_beneath(tx, holding_id, top)), 500
    ):
        yield entries.c.folder_id.in_(ids)


def spans(tx: Connection, table: Table, conditions: Sequence[Condition]) -> list[Span]:
    key = table.c.since, table.c.until, table.c.kind
    query = select(*key, func.count(), func.sum(table.c.size)).group_by(*key)
    rows = (row for condition in conditions for row in tx.execute(query.where(condition)).all())
    return [Span(since, until, kind, number, int(size)) for since, until, kind, number, size in rows]


def tally_of(groups: Sequence[Span]) -> Tally:
    def number(*kinds: str) -> int:
        return sum(span.number for span in groups if span.kind in kinds)

    size = sum(span.size for span in groups if span.kind == "file")
    return Tally(
        files=number("file", "hardlink"), size=size, links=number("symlink"), directories=number("directory")
    )


def recount(tx: Connection, holding_id: int, groups: Sequence[Span], sign: int) -> None:
    """Add the spans to the totals of the versions that have them, or subtract them if `sign` is -1."""
    for span in groups:
        shown = [versions.c.holding_id == holding_id, versions.c.number >= span.since]
        shown += [versions.c.number < span.until] if span.until else []
        tally, names = tally_of([span]), ("files", "size", "links", "directories")
        growth = {name: versions.c[name] + sign * getattr(tally, name) for name in names}
        tx.execute(update(versions).where(*shown).values(growth))


def move_in(tx: Connection, deletion: int, conditions: Sequence[Condition]) -> None:
    for condition in conditions:
        rows = select(*entries.c, literal(deletion)).where(condition)
        tx.execute(insert(trash).from_select([*_COLUMNS, "deletion"], rows))
        tx.execute(delete(entries).where(condition))


def move_back(tx: Connection, deletion: int, until: int | None) -> list[Span]:
    """Restore a deletion's entries. Versions from `until` on do not get them."""
    own = trash.c.deletion == deletion
    if until:
        tx.execute(update(trash).where(own, trash.c.until.is_(None)).values(until=until))
    moved = spans(tx, trash, [own])
    tx.execute(
        insert(entries).from_select(_COLUMNS, select(*(trash.c[name] for name in _COLUMNS)).where(own))
    )
    tx.execute(delete(trash).where(own))
    return moved


def reopen(tx: Connection, deletion: int, holding_id: int, newest: int) -> None:
    """Make the entries of the version `newest` current again, so that the next version inherits them."""
    ended = of_holding(entries, holding_id) & (entries.c.until > newest)
    rows = select(literal(deletion), *(entries.c[name] for name in (*_KEY, "until"))).where(ended)
    tx.execute(insert(reopened).from_select(reopened.c.keys(), rows))
    tx.execute(update(entries).where(ended).values(until=None))


def undo_reopen(tx: Connection, deletion: int, resume: int | None) -> Iterator[list[Entry]]:
    """Undo `reopen`.

    Versions from `resume` on have inherited the entries, so each entry gets a second row for those versions.
    Yield the added entries.
    """
    same = [entries.c[name] == reopened.c[name] for name in _KEY]
    query = select(entries, reopened.c.until).where(reopened.c.deletion == deletion, *same)
    for rows in pages(tx, query, entries):
        tx.execute(update(entries).where(keyed(entries)), [key_of(row) | {"until": row[-1]} for row in rows])
        duplicates = [
            (*row[:2], resume, *row[3:-1]) for row in rows if resume and (row[3] or resume + 1) > resume
        ]
        insert_rows(tx, entries, duplicates)
        yield [from_row(b"/", duplicate) for duplicate in duplicates]
    tx.execute(delete(reopened).where(reopened.c.deletion == deletion))


def pages(tx: Connection, query: Any, table: Table) -> Iterator[Sequence[Any]]:
    """Yield pages of rows in the order of the table's key. Each row must begin with the table's columns."""
    key = [table.c[name] for name in _KEY]
    query, rest = query.order_by(*key).limit(_PAGE), ()
    while rows := tx.execute(query.where(*rest)).all():
        yield rows
        rest = (tuple_(*key) > tuple(rows[-1][:3]),)  # type: ignore[assignment]


def listed(tx: Connection, table: Table, holding_id: int, *conditions: Condition) -> Iterator[Sequence[Any]]:
    """Yield the holding's rows, a few folders at a time. One query for all would sort them for each page."""
    for ids in batched(folders.ids_beneath(tx, holding_id, b"/"), 200):
        yield from pages(tx, select(table).where(table.c.folder_id.in_(ids), *conditions), table)
