"""The audit log: who signed in, and who changed or deleted what. A purge erases names, but no line."""

from collections.abc import Iterator
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from sqlalchemy import Connection, insert, select

from longhold.catalog.database import Catalog
from longhold.catalog.schema import audit
from longhold.model import Actor, AuditLine
from longhold.util.clock import now
from longhold.util.names import is_text

_PAGE = 500


class AuditFilter(NamedTuple):
    actor: str | None = None
    event: str | None = None
    since: datetime | None = None
    until: datetime | None = None


def add(tx: Connection, actor: Actor, event: str, subject: str, detail: str = "") -> None:
    """Add a line. Call this in the transaction of the change, so that both are committed or neither."""
    who = {"actor": actor.name, "address": actor.address}
    tx.execute(insert(audit), {"time": now(), **who, "event": event, "subject": subject, "detail": detail})


def page(tx: Connection, before: int | None, limit: int, wanted: AuditFilter) -> list[AuditLine]:
    """Return the matching lines, newest first."""
    query = select(*(audit.c[name] for name in AuditLine.__struct_fields__))
    for column, value in ((audit.c.actor, wanted.actor), (audit.c.event, wanted.event)):
        query = query if value is None else query.where(column == value)
    query = query if wanted.since is None else query.where(audit.c.time >= wanted.since)
    query = query if wanted.until is None else query.where(audit.c.time <= wanted.until)
    query = query if before is None else query.where(audit.c.id < before)
    return [AuditLine(*row) for row in tx.execute(query.order_by(audit.c.id.desc()).limit(limit))]


def event_names(tx: Connection) -> list[str]:
    return list(tx.scalars(select(audit.c.event).distinct()))


def audit_lines(catalog: Catalog, wanted: AuditFilter, before: int | None = None) -> Iterator[AuditLine]:
    """Yield the matching lines, newest first."""
    if not all(value is None or is_text(value) for value in (wanted.actor, wanted.event)):
        return iter(())
    return catalog.paged(lambda tx, last: page(tx, last, _PAGE, wanted), before, attrgetter("id"), _PAGE)
