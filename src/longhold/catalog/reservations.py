"""The keys that tasks are about to write. Only reserved keys are ever swept from a store."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, delete, exists, select

from longhold.catalog.prepared import Prepared, insert_row
from longhold.catalog.schema import reservations, tasks

# The token for a key that no task will write, and that is reserved only so that the sweep removes it.
NO_LEASE = "none"
_IS_HELD = exists().where(tasks.c.token == reservations.c.token)
_REMOVE = Prepared(
    delete(reservations).where(
        reservations.c.store == bindparam("store"), reservations.c.object_key == bindparam("key")
    )
)
_ABANDONED = Prepared(select(reservations.c.store, reservations.c.object_key).where(~_IS_HELD))


def add(tx: Connection, store: str, key: str, token: str) -> None:
    insert_row(tx, reservations, {"store": store, "object_key": key, "token": token})


def remove(tx: Connection, store: str, key: str) -> None:
    _REMOVE.run(tx, store=store, key=key)


def clear(tx: Connection) -> None:
    tx.execute(delete(reservations))


def is_reserved(tx: Connection, store: str, key: str) -> bool:
    this = (reservations.c.store == store) & (reservations.c.object_key == key)
    return bool(tx.scalar(select(exists().where(this))))


def is_abandoned(tx: Connection, store: str, key: str) -> bool:
    this = (reservations.c.store == store) & (reservations.c.object_key == key)
    return tx.scalar(select(reservations.c.token).where(this, ~_IS_HELD)) is not None


def any_left(tx: Connection, token: str) -> bool:
    return bool(tx.scalar(select(exists().where(reservations.c.token == token))))


def abandoned(tx: Connection) -> Sequence[tuple[str, str]]:
    """Return the store and key of each reservation whose lease is gone, and which can never be committed."""
    return [(store, key) for store, key in _ABANDONED.rows(tx)]
