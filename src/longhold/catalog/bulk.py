"""Many rows at once."""

from typing import Any

from sqlalchemy import Connection, Table, insert


def insert_rows(tx: Connection, table: Table, rows: list[tuple[Any, ...]]) -> None:
    if not rows:
        return
    if tx.dialect.positional:
        # Tuples go to the driver as they are, in half the time that dictionaries take.
        tx.exec_driver_sql(str(insert(table).compile(tx)), rows)
    else:
        tx.execute(insert(table), [dict(zip(table.c.keys(), row, strict=True)) for row in rows])
