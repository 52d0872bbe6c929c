"""The directories that a service account has created for a user, and not yet handed over with chown."""

from sqlalchemy import Connection, delete, insert, select

from longhold.catalog.schema import lent


def add(tx: Connection, mark: str, uid: int) -> None:
    remove(tx, mark)
    tx.execute(insert(lent), {"mark": mark, "uid": uid})


def borrower(tx: Connection, mark: str) -> int | None:
    uid: int | None = tx.scalar(select(lent.c.uid).where(lent.c.mark == mark))
    return uid


def remove(tx: Connection, mark: str) -> None:
    tx.execute(delete(lent).where(lent.c.mark == mark))
