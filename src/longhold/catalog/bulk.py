"""Insert many rows at once."""

from typing import Any

from sqlalchemy import Connection, Table
from sqlalchemy.exc import DBAPIError


def insert_rows(tx: Connection, table: Table, rows: list[tuple[Any, ...]]) -> None:
    """Insert the rows. Tuples go straight to the driver, which takes half the time of dictionaries."""
    if not rows:
        return
    columns = ", ".join(map(tx.dialect.identifier_preparer.format_column, table.c))
    if tx.dialect.name == "postgresql":
        _copy(tx, f"COPY {table.name} ({columns}) FROM STDIN", rows)
    else:
        marks = ", ".join(["?" if tx.dialect.name == "sqlite" else "%s"] * len(table.c))
        tx.exec_driver_sql(f"INSERT INTO {table.name} ({columns}) VALUES ({marks})", rows)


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
