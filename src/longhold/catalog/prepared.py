"""Statements that every job runs. SQLAlchemy compiles them once, and the driver runs them directly.

That is much faster than `Connection.execute`. Use `Connection.execute` for all other statements.
"""

import logging
from collections import namedtuple
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Delete,
    Dialect,
    Insert,
    Select,
    Table,
    Update,
    insert,
    literal,
)
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql.compiler import SQLCompiler

ECHO = "longhold_echo"  # With this execution option, a connection's statements are logged.

# For more rows than this, one statement through SQLAlchemy is quicker than a prepared one for each row.
FEW_ROWS = 8

_Statement = Select[*tuple[Any, ...]] | Insert | Update | Delete
_Converter = Callable[[Any], Any]

log = logging.getLogger("longhold.catalog.database")


def echo(sql: str) -> None:
    log.info("%s", " ".join(sql.split()))


def one_of(column: ColumnElement[Any], constants: Iterable[object]) -> ColumnElement[bool]:
    """Return an IN condition that `Prepared` can use, because its length is fixed."""
    return column.in_([literal(constant) for constant in constants])


class Prepared:
    """A statement whose `bindparam` values are given by name. It cannot have an IN list of varying length.

    In an insert or an update, the other names are the columns to set.
    """

    def __init__(self, statement: _Statement) -> None:
        self._statement = statement
        self._compiled: dict[tuple[str, ...], _Compiled] = {}

    def run(self, tx: Connection, /, **values: Any) -> int:
        """Run a statement that changes rows, and return their number."""
        return self._for(tx, values).execute(tx, values)[0]

    def rows(self, tx: Connection, /, **values: Any) -> list[Any]:
        """Return the rows as named tuples."""
        compiled = self._for(tx, values)
        return list(map(compiled.convert_row, compiled.execute(tx, values)[1]))

    def first(self, tx: Connection, /, **values: Any) -> Any:
        """Return the first row, or None."""
        rows = self.rows(tx, **values)
        return rows[0] if rows else None

    def scalar(self, tx: Connection, /, **values: Any) -> Any:
        """Return the first value of the first row, or None."""
        rows = self.rows(tx, **values)
        return rows[0][0] if rows else None

    def _for(self, tx: Connection, values: Mapping[str, Any]) -> "_Compiled":
        key = (tx.dialect.name, *values)
        if not (compiled := self._compiled.get(key)):
            compiled = self._compiled[key] = _Compiled(self._statement, tx.dialect, list(values))
        return compiled


def insert_row(tx: Connection, table: Table, row: Mapping[str, Any]) -> None:
    _insert_into(table).run(tx, **row)


def insert_all(tx: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert any number of rows. SQLAlchemy sends many rows to a server together, which is quicker."""
    if len(rows) > FEW_ROWS:
        tx.execute(insert(table), rows)
    else:
        for row in rows:
            insert_row(tx, table, row)


@cache
def _insert_into(table: Table) -> Prepared:
    return Prepared(insert(table).inline())


class _Compiled:
    """The SQL of a statement for one kind of database, and the conversions of its values."""

    def __init__(self, statement: _Statement, dialect: Dialect, names: list[str]) -> None:
        compiled = statement.compile(dialect=dialect, column_keys=names)
        assert isinstance(compiled, SQLCompiler)
        assert not compiled.post_compile_params
        self._sql = compiled.string
        self._order = compiled.positiontup
        self._constants = compiled.construct_params(dict.fromkeys(names))
        self._to_driver: list[tuple[str, _Converter]] = [
            (name, convert)
            for name in self._constants
            if (convert := compiled.binds[name].type.dialect_impl(dialect).bind_processor(dialect))
        ]
        columns = statement.selected_columns if isinstance(statement, Select) else ()
        self._from_driver: list[tuple[int, _Converter]] = [
            (place, convert)
            for place, column in enumerate(columns)
            if (convert := column.type.dialect_impl(dialect).result_processor(dialect, None))
        ]
        fields = [getattr(column, "name", "") for column in columns]
        self._make_row = namedtuple("Row", fields, rename=True)._make if columns else None  # type: ignore[attr-defined]

    def execute(self, tx: Connection, values: Mapping[str, Any]) -> tuple[int, Sequence[Any]]:
        """Return the number of changed rows, and the rows of the result."""
        named = {**self._constants, **values}
        for name, convert in self._to_driver:
            named[name] = convert(named[name])
        if ECHO in tx.get_execution_options():
            echo(self._sql)
        try:
            cursor = tx.connection.cursor()
            cursor.execute(self._sql, named if self._order is None else [named[name] for name in self._order])
            return cursor.rowcount, cursor.fetchall() if self._make_row else ()
        except tx.dialect.loaded_dbapi.Error as error:
            raise wrapped(tx, self._sql, error) from error

    def convert_row(self, row: Sequence[Any]) -> Any:
        assert self._make_row
        if self._from_driver:
            row = list(row)
            for place, convert in self._from_driver:
                row[place] = convert(row[place])
        return self._make_row(row)


def wrapped(tx: Connection, sql: str, error: Any) -> Exception:
    """Return the error that SQLAlchemy would raise for the driver's error, and drop a broken connection."""
    if is_lost := tx.dialect.is_disconnect(error, tx.connection, None):
        tx.invalidate()
    error_class = tx.dialect.loaded_dbapi.Error
    wrapper = DBAPIError.instance(sql, None, error, error_class, connection_invalidated=is_lost)
    assert isinstance(wrapper, Exception)
    return wrapper
