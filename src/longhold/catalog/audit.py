"""The audit log: who signed in, and who changed or deleted what. It is only ever added to."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, insert, select

from longhold.catalog.columns import now
from longhold.catalog.schema import audit
from longhold.model import AuditLine


class Actor(NamedTuple):
    name: str
    address: str | None = None  # None for a command.


class Wanted(NamedTuple):
    actor: str | None = None
    event: str | None = None
    since: datetime | None = None
    until: datetime | None = None


def add(tx: Connection, actor: Actor, event: str, subject: str, detail: str = "") -> None:
    """In the transaction of the change itself, so that there is never one without the other."""
    who = {"actor": actor.name, "address": actor.address}
    tx.execute(insert(audit), {"time": now(), **who, "event": event, "subject": subject, "detail": detail})


def page(tx: Connection, before: int | None, limit: int, wanted: Wanted) -> list[AuditLine]:
    """Newest first."""
    query = select(*(audit.c[name] for name in AuditLine.__struct_fields__))
    for column, value in ((audit.c.actor, wanted.actor), (audit.c.event, wanted.event)):
        query = query if value is None else query.where(column == value)
    query = query if wanted.since is None else query.where(audit.c.time >= wanted.since)
    query = query if wanted.until is None else query.where(audit.c.time <= wanted.until)
    query = query if before is None else query.where(audit.c.id < before)
    return [AuditLine(*row) for row in tx.execute(query.order_by(audit.c.id.desc()).limit(limit))]
