"""Tickets: the data that a deposit job has in addition to its row in `jobs`."""

from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, bindparam, func, select, update

from longhold.catalog import jobs, schema
from longhold.catalog.prepared import Prepared, insert_row, one_of
from longhold.catalog.schema import tickets
from longhold.catalog.scope import Scope
from longhold.model import ACTIVE_STATES, Scan, Ticket
from longhold.util.names import as_bytes, is_text

PAGE = 100

_linked = tickets.alias()
# Uploads are ordered by their first ticket, so an upload keeps its position if a loader dies and it gets a
# new ticket.
_FIRST_TICKET = select(func.min(_linked.c.job_id)).where(_linked.c.token == tickets.c.token).scalar_subquery()
_THIS = tickets.c.job_id == bindparam("job")
_CHANGE = Prepared(update(tickets).where(_THIS))
_GET = Prepared(select(tickets).where(_THIS))
_FIRST_OF_THIS = Prepared(select(_FIRST_TICKET).select_from(tickets).where(_THIS))
_WITH_TOKEN = Prepared(select(tickets.c.job_id).where(tickets.c.token == bindparam("token")).limit(1))
_IDS = select(tickets.c.job_id).join(schema.jobs)
_IS_ACTIVE = one_of(schema.jobs.c.state, ACTIVE_STATES)
_UNSETTLED = _IDS.where(tickets.c.settled.is_(False), ~_IS_ACTIVE).order_by(tickets.c.job_id)
_ALL_UNSETTLED, _THIS_UNSETTLED = Prepared(_UNSETTLED), Prepared(_UNSETTLED.where(_THIS))
_IS_NAMED = tickets.c.identifier == bindparam("identifier")
_EARLIER = _IDS.where(_IS_ACTIVE, bindparam("first") > _FIRST_TICKET).limit(1)
_EARLIER_NAMED = Prepared(_EARLIER.where(_IS_NAMED))
_EARLIER_NAMED_OR_UNKNOWN = Prepared(_EARLIER.where(_IS_NAMED | tickets.c.identifier.is_(None)))
_LATER_STORED = Prepared(
    _IDS.where(_IS_NAMED, schema.jobs.c.version.is_not(None), bindparam("first") < _FIRST_TICKET).limit(1)
)
_UNSTORED = (
    select(tickets.c.job_id, tickets.c.notes, *schema.jobs.c["kind", "owner"])
    .join(schema.jobs)
    .where(schema.jobs.c.holding.is_(None), ~_IS_ACTIVE)
)
_UNSTORED_WITH_TOKEN = Prepared(_UNSTORED.where(tickets.c.token == bindparam("token")))
_UNSTORED_STOPPED = Prepared(_UNSTORED.where(one_of(schema.jobs.c.state, ("interrupted", "cancelled"))))


class TicketProgress(Struct):
    """What the loader has found out about a package, saved for a later loader and for the purger."""

    place: bytes  # The package's path.
    requeues: int = 0
    error_place: bytes | None = None  # Its path in the error area, chosen before the package is moved.
    room_needed: int = 0  # The least free space that the package needs in the work area.
    # After this time the package is tried anyway, because other packages may have filled the area.
    room_until: datetime | None = None
    source_state: bytes | None = None  # The state of the package's files when they were read.
    profile: str | None = None
    sha256: str | None = None
    scan: Scan = "not-scanned"
    schemas: list[str] = []
    outcome: Literal["stored", "updated", "duplicate"] | None = None
    aip: int | None = None
    room_failures: int = 0  # How often the work area has been too small for the package.


def add(tx: Connection, job_id: int, file_name: bytes, notes: TicketProgress, **values: Any) -> None:
    row = {"job_id": job_id, "file_name": file_name, "settled": False, "notes": msgspec.msgpack.encode(notes)}
    insert_row(tx, tickets, row | values)


def change(tx: Connection, job_id: int, notes: TicketProgress | None = None, **values: Any) -> None:
    if notes:
        values["notes"] = msgspec.msgpack.encode(notes)
    _CHANGE.run(tx, job=job_id, **values)


def notes_of(tx: Connection, job_id: int) -> TicketProgress:
    return msgspec.msgpack.decode(_GET.first(tx, job=job_id).notes, type=TicketProgress)


def get(tx: Connection, job_id: int) -> Ticket | None:
    row = _GET.first(tx, job=job_id)
    return _ticket(tx, row) if row else None


def within(tx: Connection, scope: Scope, name: str | None, before: int | None, limit: int) -> list[Ticket]:
    """Return a page of tickets, newest first. `name` is a file name or an identifier."""
    conditions = scope.conditions(schema.jobs)
    if name is not None:
        has_name = tickets.c.file_name == as_bytes(name)
        conditions.append(has_name | (tickets.c.identifier == name) if is_text(name) else has_name)
    if before is not None:
        conditions.append(tickets.c.job_id < before)
    query = select(tickets).join(schema.jobs).where(*conditions).order_by(tickets.c.job_id.desc())
    return [_ticket(tx, row) for row in tx.execute(query.limit(limit)).all()]


def file_names(tx: Connection, job_ids: list[int]) -> dict[int, bytes]:
    query = select(tickets.c.job_id, tickets.c.file_name).where(tickets.c.job_id.in_(job_ids))
    return {row.job_id: row.file_name for row in tx.execute(query)}


def has_token(tx: Connection, token: str) -> bool:
    return bool(_WITH_TOKEN.rows(tx, token=token))


def earlier_upload(tx: Connection, job_id: int, identifier: str, or_unknown: bool) -> int | None:
    """Return an active ticket for an earlier upload with this identifier, or (`or_unknown`) none yet."""
    return _rival(tx, _EARLIER_NAMED_OR_UNKNOWN if or_unknown else _EARLIER_NAMED, job_id, identifier)


def later_upload(tx: Connection, job_id: int, identifier: str) -> int | None:
    """Return a ticket for a later upload that has already been stored under this identifier."""
    return _rival(tx, _LATER_STORED, job_id, identifier)


def _rival(tx: Connection, query: Prepared, job_id: int, identifier: str) -> int | None:
    first = _FIRST_OF_THIS.scalar(tx, job=job_id) or job_id
    found: int | None = query.scalar(tx, first=first, identifier=identifier)
    return found


def earlier_attempts(tx: Connection, token: str | None, owner: str, place: bytes) -> list[int]:
    """Return the tickets that ended without storing this upload or, if there is no token, this file."""
    if token:
        return [row.job_id for row in _UNSTORED_WITH_TOKEN.rows(tx, token=token)]
    return [
        row.job_id
        for row in _UNSTORED_STOPPED.rows(tx)
        if (row.kind, row.owner) == ("deposit", owner)
        and msgspec.msgpack.decode(row.notes, type=TicketProgress).place == place
    ]


def unsettled(tx: Connection, only: int | None = None) -> list[int]:
    """Return the tickets that have ended, but still need their receipt or the removal of their upload."""
    rows = _ALL_UNSETTLED.rows(tx) if only is None else _THIS_UNSETTLED.rows(tx, job=only)
    return [row.job_id for row in rows]


def _ticket(tx: Connection, row: Any) -> Ticket:
    job, notes = jobs.get(tx, row.job_id), msgspec.msgpack.decode(row.notes, type=TicketProgress)
    assert job
    learnt = {name: getattr(notes, name) for name in Ticket.__struct_fields__ if hasattr(notes, name)}
    return Ticket(job, row.file_name, row.identifier, row.previous, row.next, **learnt)
