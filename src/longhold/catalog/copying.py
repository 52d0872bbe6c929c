"""Copy one catalog into another, row for row."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Table, delete, func, insert, literal, select

from longhold.catalog import schema
from longhold.catalog.sql_helpers import insert_rows

_NEVER_EMPTY = (schema.archive, schema.totals)
_LONG_TABLES = (schema.entries, schema.trash, schema.words)
# The key-value cache is not copied, because its values (such as heartbeats) are soon written again.
_TABLES = [table for table in schema.metadata.sorted_tables if table is not schema.kv_cache]


def is_empty(tx: Connection) -> bool:
    filled = (
        select(literal(1)).select_from(table).limit(1) for table in _TABLES if table not in _NEVER_EMPTY
    )
    return not tx.scalar(select(schema.archive.c.id)) and not any(map(tx.scalar, filled))


def copy_all(source: Connection, target: Connection, advance: Callable[[int], None]) -> str | None:
    """Copy all rows into an empty catalog. If a table reads back differently, return its name."""
    for table in _NEVER_EMPTY:
        target.execute(delete(table))
    for table in _TABLES:
        digest = 0
        for page in _pages(source, table):
            if table in _LONG_TABLES:
                insert_rows(target, table, page)
            else:
                target.execute(insert(table), [dict(zip(table.c.keys(), row, strict=True)) for row in page])
            digest += _digest(page)
            advance(len(page))
        if digest != sum(map(_digest, _pages(target, table))):
            return table.name
        if (serial := table.autoincrement_column) is not None and target.dialect.name == "postgresql":
            sequence = func.pg_get_serial_sequence(table.name, serial.name)
            target.execute(select(func.setval(sequence, func.max(serial))))
    return None


def _pages(tx: Connection, table: Table) -> Iterator[list[tuple[Any, ...]]]:
    size = 10 if {"body", "request", "stash"} & set(table.c.keys()) else 2000  # A body may have megabytes.
    with tx.execute(select(table).execution_options(yield_per=size)) as rows:
        for page in rows.partitions():
            yield list(map(tuple, page))


def _digest(rows: Sequence[tuple[Any, ...]]) -> int:
    """Return a sum of hashes, which does not depend on the order in which a database returns the rows."""
    return sum(int.from_bytes(hashlib.sha256(repr(row).encode()).digest()) for row in rows)
