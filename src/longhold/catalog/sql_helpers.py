"""Bulk inserts and query fragments that work well on every supported database."""

import unicodedata
from collections.abc import Sequence
from itertools import chain
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Select, Table, func, or_, select
from sqlalchemy.exc import DBAPIError

from longhold.util.iterate import batched

_ROWS_AT_ONCE = 50  # With this many rows in one statement, SQLite takes half the time.


def insert_rows(tx: Connection, table: Table, rows: list[tuple[Any, ...]]) -> None:
    """Insert the rows. Tuples go straight to the driver, which takes half the time of dictionaries."""
    if not rows:
        return
    columns = ", ".join(map(tx.dialect.identifier_preparer.format_column, table.c))
    if tx.dialect.name == "postgresql":
        _copy(tx, f"COPY {table.name} ({columns}) FROM STDIN", rows)
        return
    start = f"INSERT INTO {table.name} ({columns}) VALUES "
    marks = f"({', '.join(['?' if tx.dialect.name == 'sqlite' else '%s'] * len(table.c))})"
    if tx.dialect.name == "sqlite" and len(rows) > _ROWS_AT_ONCE:  # MySQL's driver joins rows by itself.
        *groups, rows = batched(rows, _ROWS_AT_ONCE)
        joined = [tuple(chain.from_iterable(group)) for group in groups]
        tx.exec_driver_sql(start + ", ".join([marks] * _ROWS_AT_ONCE), joined)
    tx.exec_driver_sql(start + marks, rows)


def _copy(tx: Connection, statement: str, rows: list[tuple[Any, ...]]) -> None:
    driver: Any = tx.connection.driver_connection
    error_class = tx.dialect.loaded_dbapi.Error
    try:
        with driver.cursor() as cursor, cursor.copy(statement) as copy:
            for row in rows:
                copy.write_row(row)
    except error_class as error:
        is_lost = driver.broken
        tx.invalidate()
        raise DBAPIError.instance(
            statement, None, error, error_class, connection_invalidated=is_lost
        ) from error


# A query for the ids of some holdings. None stands for all holdings.
Among = Select[int] | None


def only(holding_id: ColumnElement[int], among: Among) -> list[ColumnElement[bool]]:
    return [] if among is None else [holding_id.in_(among)]


_FEW = 1000


def most_selective(tx: Connection, filters: Sequence[Select[Any]]) -> list[Select[Any]]:
    """Return the filter with the fewest rows as a list of one, or an empty list if all have many rows.

    With many matching rows, a page fills faster if the query walks the table in order.
    """
    counts = [
        tx.scalar(select(func.count()).select_from(query.limit(_FEW).subquery())) or 0 for query in filters
    ]
    return [filters[counts.index(min(counts))]] if counts and min(counts) < _FEW else []


_FORMS: tuple[Literal["NFC", "NFD"], ...] = ("NFC", "NFD")


def contains_text(column: ColumnElement[str], part: str) -> ColumnElement[bool]:
    """Return a condition that the column contains `part`, ignoring case.

    The databases agree on case only for ASCII, so the condition tries each usual spelling, with
    accents in both Unicode forms.
    """
    cases = {part, part.lower(), part.upper(), part.title()}
    spellings = sorted({unicodedata.normalize(form, text) for text in cases for form in _FORMS})
    return or_(*(column.icontains(spelling, autoescape=True) for spelling in spellings))
