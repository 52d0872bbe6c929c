"""The audit log: who signed in, and who read, changed or deleted what. A purge erases names, but no line."""

import re
from collections.abc import Collection, Iterator
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    LargeBinary,
    String,
    bindparam,
    cast,
    func,
    or_,
    select,
)

from longhold.catalog.database import Catalog
from longhold.catalog.prepared import insert_row
from longhold.catalog.schema import audit, holdings, jobs
from longhold.model import Actor, AuditLine, Holding
from longhold.util.clock import latest_present, now
from longhold.util.names import is_text, show, unshow

READ = "read"  # The event of every read of content.
_PAGE = 500
_READ_DETAIL = re.compile(r"([^:]+), version ([0-9]+)(?:: (.+))?")
_HOLDING_ID = re.compile(r" \(holding ([0-9]{1,18})\)$")
_RECENT_LINES = 1000  # No index has the time, so only this many lines of a user are searched by time.


class AuditFilter(NamedTuple):
    actor: str | None = None
    event: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    holdings: Collection[int] | None = None  # A line must be about one of the holdings with these ids.


class Read(NamedTuple):
    """What the line for a read says, apart from the reader and the holding."""

    how: str  # Such as "download" or "get job 7". It has no colon, and no name that a purge must erase.
    version: int
    path: bytes | None = None  # The file, or the folder that has all the files. None if there is no path.

    @property
    def detail(self) -> str:
        return f"{self.how}, version {self.version}" + (f": {show(self.path)}" if self.path else "")

    @staticmethod
    def from_detail(detail: str) -> "Read":
        found = _READ_DETAIL.fullmatch(detail)
        assert found
        how, version, shown = found.groups("")
        return Read(how, int(version), unshow(shown.encode()) if shown.startswith("/") else None)


def add(tx: Connection, actor: Actor, event: str, subject: str, detail: str = "") -> None:
    """Add a line. Call this in the transaction of the change, so that both are committed or neither."""
    who = {"actor": actor.name, "address": actor.address}
    insert_row(tx, audit, {"time": now(), **who, "event": event, "subject": subject, "detail": detail})


def add_read(tx: Connection, actor: Actor, holding: Holding, read: Read) -> None:
    add(tx, actor, READ, holding.label + _subject_end(holding.id), read.detail)


def holding_id_in(subject: str) -> int | None:
    found = _HOLDING_ID.search(subject)
    return int(found[1]) if found else None


def _subject_end(holding_id: int) -> str:
    return f" (holding {holding_id})"


_NEWEST_OF_ACTOR = (
    select(audit)
    .where(audit.c.actor == bindparam("actor"))
    .order_by(audit.c.id.desc())
    .limit(_RECENT_LINES)
    .subquery()
)
# Every download asks this, so the query is built only once.
_RECENT_READS = select(*_NEWEST_OF_ACTOR.c["address", "subject", "detail"]).where(
    _NEWEST_OF_ACTOR.c.event == READ, _NEWEST_OF_ACTOR.c.time.between(bindparam("since"), bindparam("until"))
)


def recent_reads(tx: Connection, actor: Actor, holding_id: int, since: datetime) -> list[Read]:
    """Return what this user has read of the holding from this address, since the given time."""
    rows = tx.execute(_RECENT_READS, {"actor": actor.name, "since": since, "until": latest_present()})
    end = _subject_end(holding_id)
    return [
        Read.from_detail(detail)
        for address, subject, detail in rows
        if address == actor.address and subject.endswith(end)
    ]


def page(tx: Connection, before: int | None, limit: int, wanted: AuditFilter) -> list[AuditLine]:
    """Return the matching lines, newest first."""
    query = select(*(audit.c[name] for name in AuditLine.__struct_fields__))
    for column, value in ((audit.c.actor, wanted.actor), (audit.c.event, wanted.event)):
        query = query if value is None else query.where(column == value)
    query = query if wanted.since is None else query.where(audit.c.time >= wanted.since)
    query = query if wanted.until is None else query.where(audit.c.time <= wanted.until)
    query = query if wanted.holdings is None else query.where(_is_about(wanted.holdings))
    query = query if before is None else query.where(audit.c.id < before)
    return [AuditLine(*row) for row in tx.execute(query.order_by(audit.c.id.desc()).limit(limit))]


def _is_about(holding_ids: Collection[int]) -> ColumnElement[bool]:
    """A line names the holding by its id, or else names one of its jobs, as the line for a put does."""
    ends = (_subject_end(holding_id).encode() for holding_id in holding_ids)
    # The subject is stored as bytes, on which LIKE does not work in every database.
    by_id = (
        func.substr(audit.c.subject, func.length(audit.c.subject) - (len(end) - 1), type_=LargeBinary) == end
        for end in ends
    )
    own_jobs = (
        select(cast("job " + cast(jobs.c.id, String), LargeBinary))
        .join_from(jobs, holdings, holdings.c.uid == jobs.c.holding)
        .where(holdings.c.id.in_(holding_ids))
    )
    return or_(*by_id, audit.c.detail.in_(own_jobs), audit.c.subject.in_(own_jobs))


def event_names(tx: Connection) -> list[str]:
    return list(tx.scalars(select(audit.c.event).distinct()))


def audit_lines(catalog: Catalog, wanted: AuditFilter, before: int | None = None) -> Iterator[AuditLine]:
    """Yield the matching lines, newest first."""
    if not all(value is None or is_text(value) for value in (wanted.actor, wanted.event)):
        return iter(())
    return catalog.paged(lambda tx, last: page(tx, last, _PAGE, wanted), before, attrgetter("id"), _PAGE)
