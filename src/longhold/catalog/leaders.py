"""Roles that only one process may have at a time."""

from datetime import datetime

from sqlalchemy import Connection, delete, insert, select

from longhold.catalog.schema import leaders


def get(tx: Connection, role: str) -> tuple[str, datetime] | None:
    """Return the process that has the role, and when its lease ends."""
    row = tx.execute(select(leaders).where(leaders.c.role == role)).first()
    return (row.worker, row.until) if row else None


def appoint(tx: Connection, role: str, worker: str, until: datetime) -> None:
    tx.execute(delete(leaders).where(leaders.c.role == role))
    tx.execute(insert(leaders), {"role": role, "worker": worker, "until": until})
