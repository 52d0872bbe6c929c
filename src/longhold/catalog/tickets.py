"""Tickets: the data that a deposit job has in addition to its row in `jobs`."""

from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, and_, bindparam, exists, func, insert, select, true, update

from longhold.catalog import jobs, schema
from longhold.catalog.schema import tickets
from longhold.catalog.scope import Scope
from longhold.model import ACTIVE_STATES, Scan, Ticket
from longhold.util.names import as_bytes, is_text

PAGE = 100

_linked = tickets.alias()
# Uploads are ordered by their first ticket, so an upload keeps its position if a loader dies and it gets a
# new ticket.
_FIRST_TICKET = select(func.min(_linked.c.job_id)).where(_linked.c.token == tickets.c.token).scalar_subquery()
# Each ticket runs these queries several times, so they are built only once.
_THIS = tickets.c.job_id == bindparam("job")
_CHANGE, _NOTES = update(tickets).where(_THIS), select(tickets.c.notes).where(_THIS)
_FIRST_OF_THIS = select(_FIRST_TICKET).select_from(tickets).where(_THIS)
_UNSETTLED = (
    select(tickets.c.job_id)
    .join(schema.jobs)
    .where(tickets.c.settled.is_(False), schema.jobs.c.state.not_in(ACTIVE_STATES))
    .order_by(tickets.c.job_id)
)
_THIS_UNSETTLED = _UNSETTLED.where(_THIS)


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
    tx.execute(insert(tickets), row | values)


def change(tx: Connection, job_id: int, notes: TicketProgress | None = None, **values: Any) -> None:
    if notes:
        values["notes"] = msgspec.msgpack.encode(notes)
    tx.execute(_CHANGE, {"job": job_id, **values})


def notes_of(tx: Connection, job_id: int) -> TicketProgress:
    body = tx.execute(_NOTES, {"job": job_id}).scalar_one()
    return msgspec.msgpack.decode(body, type=TicketProgress)


def get(tx: Connection, job_id: int) -> Ticket | None:
    return next(iter(_select(tx, tickets.c.job_id == job_id)), None)


def within(tx: Connection, scope: Scope, name: str | None, before: int | None, limit: int) -> list[Ticket]:
    """Return a page of tickets, newest first. `name` is a file name or an identifier."""
    conditions = scope.conditions(schema.jobs)
    if name is not None:
        has_name = tickets.c.file_name == as_bytes(name)
        conditions.append(has_name | (tickets.c.identifier == name) if is_text(name) else has_name)
    if before is not None:
        conditions.append(tickets.c.job_id < before)
    return _select(tx, and_(true(), *conditions), limit)


def file_names(tx: Connection, job_ids: list[int]) -> dict[int, bytes]:
    query = select(tickets.c.job_id, tickets.c.file_name).where(tickets.c.job_id.in_(job_ids))
    return {row.job_id: row.file_name for row in tx.execute(query)}


def has_token(tx: Connection, token: str) -> bool:
    return bool(tx.scalar(select(exists().where(tickets.c.token == token))))


def earlier_upload(tx: Connection, job_id: int, identifier: str, or_unknown: bool) -> int | None:
    """Return an active ticket for an earlier upload with this identifier, or (`or_unknown`) none yet."""
    may_match = tickets.c.identifier == identifier
    if or_unknown:
        may_match |= tickets.c.identifier.is_(None)
    is_active = schema.jobs.c.state.in_(ACTIVE_STATES)
    return _any(tx, may_match, is_active, _first_ticket_of(tx, job_id) > _FIRST_TICKET)


def later_upload(tx: Connection, job_id: int, identifier: str) -> int | None:
    """Return a ticket for a later upload that has already been stored under this identifier."""
    is_stored = (tickets.c.identifier == identifier) & schema.jobs.c.version.is_not(None)
    return _any(tx, is_stored, _first_ticket_of(tx, job_id) < _FIRST_TICKET)


def _first_ticket_of(tx: Connection, job_id: int) -> int:
    return tx.scalar(_FIRST_OF_THIS, {"job": job_id}) or job_id


def _any(tx: Connection, *conditions: ColumnElement[bool]) -> int | None:
    found: int | None = tx.scalar(select(tickets.c.job_id).join(schema.jobs).where(*conditions).limit(1))
    return found


def unsettled(tx: Connection, only: int | None = None) -> list[int]:
    """Return the tickets that have ended, but still need their receipt or the removal of their upload."""
    return list(tx.scalars(_UNSETTLED) if only is None else tx.scalars(_THIS_UNSETTLED, {"job": only}))


def _select(tx: Connection, condition: ColumnElement[bool], limit: int = PAGE) -> list[Ticket]:
    found = []
    for row in tx.execute(
        select(tickets).join(schema.jobs).where(condition).order_by(tickets.c.job_id.desc()).limit(limit)
    ).all():
        job, notes = jobs.get(tx, row.job_id), msgspec.msgpack.decode(row.notes, type=TicketProgress)
        assert job
        learnt = {name: getattr(notes, name) for name in Ticket.__struct_fields__ if hasattr(notes, name)}
        found.append(Ticket(job, row.file_name, row.identifier, row.previous, row.next, **learnt))
    return found
