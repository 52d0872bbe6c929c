"""The Dublin Core descriptions of holdings and files.

A description belongs to a path, so it stays when a new version changes the file. A path can have one row from
each package that described it, and one row with the users' edits.
"""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, delete, func, select

from longhold.catalog import events, holdings, search_index
from longhold.catalog.schema import descriptions
from longhold.catalog.search_index import Term
from longhold.catalog.sql_helpers import insert_rows
from longhold.format.records import Described, Record
from longhold.model import Event
from longhold.model.descriptions import Description, lower_cased, searched_text
from longhold.util.iterate import batched
from longhold.util.names import unquote

EDITS = 0  # The value of `aip` in the rows that users have edited.
HOLDING_PATH = b""  # The path that stands for the holding itself.
PAGE = 500


class Row(NamedTuple):
    number: int
    aip: int
    path: bytes
    fields: Description
    record: int


def apply(tx: Connection, holding_id: int, record: Record, change: Described) -> None:
    given = {unquote(path): fields for path, fields in change.descriptions.items()}
    for paths in batched(given, PAGE):
        _replace(tx, holding_id, record.number, change.aip, {path: given[path] for path in paths})
    if HOLDING_PATH in given:
        index_holding(tx, holding_id)
    if change.by:
        event = Event(events.METADATA, record.time, "success", f"{change.by} edited the description")
        events.add(tx, record.number, [(holding_id, event)])


def _replace(
    tx: Connection, holding_id: int, record: int, aip: int, given: Mapping[bytes, Description]
) -> None:
    own = descriptions.c.holding_id == holding_id
    old = [row for row in at_paths(tx, holding_id, given) if row.aip == aip]
    numbers = {row.path: row.number for row in old}
    unused = count((tx.scalar(select(func.max(descriptions.c.number)).where(own)) or 0) + 1)
    new = [
        Row(numbers.get(path) or next(unused), aip, path, fields, record)
        for path, fields in given.items()
        if fields
    ]
    tx.execute(delete(descriptions).where(own, descriptions.c.number.in_(numbers.values())))
    encode = msgspec.msgpack.encode
    rows = [
        (holding_id, _key(row.path), aip, row.number, record, row.path, encode(row.fields)) for row in new
    ]
    insert_rows(tx, descriptions, rows)
    before, after = ({row.number: lower_cased(row.fields) for row in some if row.path} for some in (old, new))
    search_index.replace_files(tx, holding_id, before, after)


def drop_erased(tx: Connection, holding_id: int, record: int, old: Described, new: Described) -> None:
    """Remove the rows that a record has made, and that its erased form no longer has."""
    for paths in batched(map(unquote, old.descriptions.keys() - new.descriptions.keys()), PAGE):
        made = _select(tx, holding_id, descriptions.c.record == record, _has_path(paths))
        _replace(tx, holding_id, record, old.aip, {row.path: {} for row in made})


def drop_all(tx: Connection, holding_id: int) -> None:
    tx.execute(delete(descriptions).where(descriptions.c.holding_id == holding_id))
    search_index.forget_own_and_files(tx, holding_id)


def index_holding(tx: Connection, holding_id: int) -> None:
    """Bring the search index up to date with the holding's label, tags and own description."""
    if holding := holdings.find(tx, holding_id):
        edits = of_holdings(tx, [holding_id]).get(holding_id, {})
        texts = searched_text(holding.door, holding.label, holding.tags, edits)
        search_index.set_own_text(tx, holding_id, texts)


def of_holdings(tx: Connection, holding_ids: Collection[int]) -> dict[int, Description]:
    """Return the edits of the holdings' own descriptions."""
    query = select(descriptions.c.holding_id, descriptions.c.body).where(
        descriptions.c.holding_id.in_(holding_ids), _has_path([HOLDING_PATH]), descriptions.c.aip == EDITS
    )
    return {holding_id: _decode(body) for holding_id, body in tx.execute(query)}


def at_paths(tx: Connection, holding_id: int, paths: Collection[bytes]) -> Iterator[Row]:
    for batch in batched(paths, PAGE):
        yield from _select(tx, holding_id, _has_path(batch))


def page(tx: Connection, holding_id: int, after: int) -> list[Row]:
    """Return rows in the order in which they were first made."""
    return _select(tx, holding_id, descriptions.c.number > after, limit=PAGE)


def paths_with(tx: Connection, holding_id: int, terms: Sequence[Term]) -> Iterator[list[bytes]]:
    """Yield pages of the paths whose rows have all the terms, although some rows may be out of date."""
    own, number = descriptions.c.holding_id == holding_id, descriptions.c.number
    matching = [number.in_(search_index.files_with(holding_id, term)) for term in terms]
    others = (select(descriptions.c.path_key).where(own, one).correlate(None) for one in matching[1:])
    query = select(number).where(own, matching[0], *map(descriptions.c.path_key.in_, others))
    for numbers in batched(tx.scalars(query.order_by(number)).all(), PAGE):
        yield [row.path for row in _select(tx, holding_id, number.in_(numbers))]


def _select(
    tx: Connection, holding_id: int, *conditions: ColumnElement[bool], limit: int | None = None
) -> list[Row]:
    table = descriptions.c
    query = select(table.number, table.aip, table.path, table.body, table.record)
    query = query.where(table.holding_id == holding_id, *conditions)
    # Without a limit the rows are sorted here, so that no database chooses its index for the order.
    rows = tx.execute(query.order_by(table.number).limit(limit) if limit else query)
    return sorted(Row(number, aip, path, _decode(body), record) for number, aip, path, body, record in rows)


def _has_path(paths: Collection[bytes]) -> ColumnElement[bool]:
    return descriptions.c.path_key.in_(list(map(_key, paths)))


def _key(path: bytes) -> bytes:
    """A path may be too long for an index."""
    return hashlib.sha256(path).digest()[:16]


_decode = msgspec.msgpack.Decoder(Description).decode
