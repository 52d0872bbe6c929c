"""Find entries in all holdings by the start of their path or name, using a database index."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Row, Select, exists, select, true, tuple_

from longhold.catalog import folders as folder_table
from longhold.catalog import holdings as holding_table
from longhold.catalog.entries import Place, Reading, from_row
from longhold.catalog.holdings import HoldingFilter
from longhold.catalog.schema import entries, folders, holdings
from longhold.catalog.scope import Scope
from longhold.fs.patterns import IndexHint
from longhold.model import Entry, Holding

# Where a search resumes: a holding's id (in a search by name, a folder's id) and an entry's position.
Mark = tuple[int, Place]
Rows = Sequence[Row[Any]]

_FIRST_PAGE, _PAGE = 128, 1000
_FIRST_FOLDERS = 16
_LONGEST_NAME = 1024
_COLUMNS = select(entries, folders.c.path, folders.c.sort_key, folders.c.holding_id).prefix_with(
    "STRAIGHT_JOIN",  # Otherwise MySQL starts from the holdings, and sorts all their entries.
    dialect="mysql",
)


class Found(NamedTuple):
    holding: Holding
    entry: Entry
    mark: Mark


def candidates(
    reading: Reading,
    hint: IndexHint,
    scope: Scope,
    wanted: HoldingFilter,
    all_versions: bool,
    after: Mark | None = None,
) -> Iterator[Found]:
    """Yield the entries that fit the hint, from the holdings in the scope. The result may include others."""
    is_in_scope = exists().where(
        holdings.c.id == folders.c.holding_id, *holding_table.conditions(scope, wanted)
    )
    by_name = not hint.is_flat and (hint.is_whole_name or hint.folder == b"/")
    tables = (entries, folders) if by_name else (folders, entries)
    query = _COLUMNS.join_from(*tables, entries.c.folder_id == folders.c.id).where(
        is_in_scope, *([] if all_versions else [entries.c.until.is_(None)])
    )
    for rows in (_by_name if by_name else _by_folder)(reading, query, hint, after):
        with reading() as tx:
            holdings_by_id = holding_table.by_ids(tx, {row.holding_id for row in rows})
        for row in rows:
            if holding := holdings_by_id.get(row.holding_id):
                mark = row.folder_id if by_name else holding.id, (row.sort_key, row.name, row.since)
                yield Found(holding, from_row(row.path, row), mark)


def _named(hint: IndexHint, start: bytes = b"") -> ColumnElement[bool]:
    if hint.is_whole_name:
        return entries.c.name == hint.name
    return entries.c.name.between(max(hint.name, start), hint.name + b"\xff" * _LONGEST_NAME)


def _by_name(reading: Reading, query: Select[Any], hint: IndexHint, after: Mark | None) -> Iterator[Rows]:
    """Yield pages in the order of names.

    The remaining rows of the last name get a query of their own, so that both queries can use the index.
    """
    name, inner = entries.c.name, (entries.c.folder_id, entries.c.since)
    limit, is_inside = _FIRST_PAGE, after is not None
    while True:
        last = after[1][1] if after else b""
        if after and is_inside:
            where = [name == last, inner[0] >= after[0], tuple_(*inner) > (after[0], after[1][2])]
        else:
            where = [_named(hint, last + b"\0" * bool(last))]
        with reading() as tx:
            rows = tx.execute(query.where(*where).order_by(name, *inner).limit(limit)).all()
        yield rows
        if len(rows) == limit:
            after, is_inside = (rows[-1].folder_id, (rows[-1].sort_key, rows[-1].name, rows[-1].since)), True
        elif is_inside and not hint.is_whole_name:
            is_inside = False
        else:
            return
        limit = _PAGE


def _by_folder(reading: Reading, query: Select[Any], hint: IndexHint, after: Mark | None) -> Iterator[Rows]:
    """Yield pages in the order of folders.

    The remaining rows of the last folder get a query of their own. A query spans few folders, because MySQL
    sorts all their rows.
    """
    outer, inner = (folders.c.sort_key, folders.c.holding_id), (entries.c.name, entries.c.since)
    filled = folders.c.is_filled == true()
    query, span = query.where(filled, _named(hint)), _FIRST_FOLDERS
    limit, is_inside = _FIRST_PAGE, after is not None
    while True:
        key, holding_id = (after[1][0], after[0]) if after else (None, 0)
        with reading() as tx:
            if after and is_inside:
                edge, where = None, [outer[0] == key, outer[1] == holding_id, tuple_(*inner) > after[1][1:]]
            else:
                onward = select(*outer).where(filled, *_between(hint, key, holding_id, None)).order_by(*outer)
                edge = tx.execute(onward.offset(span).limit(1)).first()
                where = _between(hint, key, holding_id, edge)
            rows = tx.execute(query.where(*where).order_by(*outer, *inner).limit(limit)).all()
        yield rows
        if len(rows) == limit:
            after, is_inside = (rows[-1].holding_id, (rows[-1].sort_key, rows[-1].name, rows[-1].since)), True
            limit = _PAGE
        elif edge:
            after, span = (edge.holding_id, (edge.sort_key, b"", 0)), min(8 * span, _PAGE)
        elif is_inside:
            is_inside = False
        else:
            return


def _between(
    hint: IndexHint, key: bytes | None, holding_id: int, last: Row[Any, Any] | None
) -> list[ColumnElement[bool]]:
    """Return conditions for the folders that fit the hint, after this key and holding, up to `last`."""
    sort_key, holding = folders.c.sort_key, folders.c.holding_id
    if hint.is_flat:
        found = [sort_key == folder_table.sort_key(hint.folder), holding > holding_id]
        return found + ([holding <= last.holding_id] if last else [])
    found = [folder_table.beneath(hint.folder, start=key, end=last.sort_key if last else None)]
    found += [tuple_(sort_key, holding) > (key, holding_id)] if key else []
    return found + ([tuple_(sort_key, holding) <= tuple(last)] if last else [])
