"""When each removable store was last connected, and which stores have been retired."""

from datetime import datetime

from sqlalchemy import Connection, bindparam, delete, insert, select

from longhold.catalog import schema
from longhold.catalog.prepared import Prepared
from longhold.catalog.schema import connections, retired_stores
from longhold.errors import TryAgain

_RETIRED = Prepared(select(retired_stores.c.store).where(retired_stores.c.store == bindparam("store")))


def last_seen(tx: Connection, store: str) -> datetime | None:
    seen: datetime | None = tx.scalar(select(connections.c.seen).where(connections.c.store == store))
    return seen


def set_seen(tx: Connection, store: str, seen: datetime) -> None:
    tx.execute(delete(connections).where(connections.c.store == store))
    tx.execute(insert(connections), {"store": store, "seen": seen})


def set_retired(tx: Connection, store: str, is_retired: bool) -> None:
    tx.execute(delete(retired_stores).where(retired_stores.c.store == store))
    if is_retired:
        tx.execute(insert(retired_stores), {"store": store})


def refuse_retired(tx: Connection, store: str) -> None:
    """Raise for a retired store. A task that is tried again then uses the new settings."""
    if _RETIRED.scalar(tx, store=store):
        raise TryAgain(
            f"the store '{store}' has been retired, so nothing more is written to it",
            "Remove it from the settings on every machine. To use it again, add it anew "
            "(`longhold store add`).",
        )


def forget_details(tx: Connection, store: str) -> None:
    """Forget the store's unfinished writes, recalls, checks and visits."""
    for table in (schema.reservations, schema.recalls, schema.cursors, connections):
        tx.execute(delete(table).where(table.c.store == store))
