"""Which process leads a role that only one process may have, and which roles are paused."""

from datetime import datetime

from sqlalchemy import Connection, delete, insert, select

from longhold.catalog.prepared import Prepared
from longhold.catalog.schema import leaders, pauses
from longhold.model import Pause


def leader_of(tx: Connection, role: str) -> tuple[str, datetime] | None:
    """Return the process that has the role, and when its lease ends."""
    row = tx.execute(select(leaders).where(leaders.c.role == role)).first()
    return (row.worker, row.until) if row else None


def appoint_leader(tx: Connection, role: str, worker: str, until: datetime) -> None:
    tx.execute(delete(leaders).where(leaders.c.role == role))
    tx.execute(insert(leaders), {"role": role, "worker": worker, "until": until})


_ALL_PAUSES = Prepared(select(pauses))


def pauses_by_role(tx: Connection) -> dict[str, Pause]:
    return {row.role: Pause(row.what, row.reason, row.since) for row in _ALL_PAUSES.rows(tx)}


def add_pause(tx: Connection, role: str, pause: Pause) -> None:
    remove_pause(tx, role)
    tx.execute(
        insert(pauses), {"role": role, "what": pause.what, "reason": pause.reason, "since": pause.since}
    )


def remove_pause(tx: Connection, role: str) -> None:
    tx.execute(delete(pauses).where(pauses.c.role == role))
