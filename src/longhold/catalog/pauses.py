"""The roles that are paused, and why."""

from sqlalchemy import Connection, delete, insert, select

from longhold.catalog.schema import pauses
from longhold.model import Pause

_ALL = select(pauses)


def by_role(tx: Connection) -> dict[str, Pause]:
    return {row.role: Pause(row.what, row.reason, row.since) for row in tx.execute(_ALL)}


def add(tx: Connection, role: str, pause: Pause) -> None:
    remove(tx, role)
    tx.execute(
        insert(pauses), {"role": role, "what": pause.what, "reason": pause.reason, "since": pause.since}
    )


def remove(tx: Connection, role: str) -> None:
    tx.execute(delete(pauses).where(pauses.c.role == role))
