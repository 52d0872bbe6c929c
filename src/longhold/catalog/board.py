"""Short-lived values, where there is no Redis."""

from datetime import datetime

from sqlalchemy import Connection, delete, insert, or_, select

from longhold.catalog.columns import now
from longhold.catalog.schema import board

Value = tuple[bytes, datetime | None]  # And when it expires.


def starting_with(tx: Connection, prefix: str) -> dict[str, Value]:
    named = (board.c.name >= prefix) & (board.c.name < prefix + "\U0010ffff")
    live = or_(board.c.expires.is_(None), board.c.expires > now())
    return {row.name: (row.value, row.expires) for row in tx.execute(select(board).where(named, live))}


def put(tx: Connection, name: str, value: bytes, expires: datetime | None) -> None:
    remove(tx, name)
    tx.execute(insert(board), {"name": name, "value": value, "expires": expires})


def remove(tx: Connection, name: str) -> None:
    """And whatever has expired."""
    tx.execute(delete(board).where((board.c.name == name) | (board.c.expires <= now())))
