"""The directories that a service account has created for a user, and not yet handed over with chown."""

from sqlalchemy import Connection, delete, insert, select

from longhold.catalog.schema import pending_chown


def add(tx: Connection, mark: str, uid: int) -> None:
    remove(tx, mark)
    tx.execute(insert(pending_chown), {"mark": mark, "uid": uid})


def future_owner(tx: Connection, mark: str) -> int | None:
    uid: int | None = tx.scalar(select(pending_chown.c.uid).where(pending_chown.c.mark == mark))
    return uid


def remove(tx: Connection, mark: str) -> None:
    tx.execute(delete(pending_chown).where(pending_chown.c.mark == mark))
