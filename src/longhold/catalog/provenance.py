"""When each version of a holding was begun, and which users have acted on the holding."""

from datetime import timedelta

from msgspec import UNSET
from sqlalchemy import Connection, func, select

from longhold.catalog import audit as audit_log
from longhold.catalog import deletions, events, journal
from longhold.catalog.schema import audit, jobs, packs
from longhold.format.records import Described, EmbargoSet, PackAdded, decode_record

# For each type of event, the audit lines that are written in the same transaction as its record.
_AUDIT_EVENTS = {
    events.UNDELETE: ("undeleted",),
    "policy assignment": ("retained", "legal_hold_set", "legal_hold_released"),
    "deletion of originals": ("freed",),
}
_SAME_TRANSACTION = timedelta(seconds=10)


def first_records(tx: Connection, holding_id: int) -> list[tuple[int, int]]:
    """Return the record that began each version and the version's number, also for deleted versions."""
    first = func.min(packs.c.origin)
    query = select(first, packs.c.version).where(packs.c.holding_id == holding_id).group_by(packs.c.version)
    return [(record, version) for record, version in tx.execute(query.order_by(first))]


def has_deletion_or_undelete_after(tx: Connection, holding_id: int, record: int) -> bool:
    place: events.Place = (record + 1, -1)
    while page := events.of_holding(tx, holding_id, place):
        if any(one.event.type in (events.DELETION, events.UNDELETE) for one in page):
            return True
        place = page[-1].place
    return False


def maker_of(tx: Connection, uid: str, version: int, record: int) -> str | None:
    """Return who put or deposited the version that `record` began.

    A record of format 1 does not say that, so its job is asked.
    """
    body = journal.body_of(tx, record)
    if (
        body
        and isinstance(change := decode_record(body).change, PackAdded)
        and change.version.by is not UNSET
    ):
        return change.version.by
    query = select(jobs.c.owner).where(
        jobs.c.holding == uid,
        jobs.c.kind.in_(("put", "deposit")),
        jobs.c.version == version,
        jobs.c.last_record < record,  # A later job that found nothing new has the same version.
    )
    owner: str | None = tx.scalar(query.order_by(jobs.c.id).limit(1))
    return owner


def actor_of(tx: Connection, numbered: events.NumberedEvent) -> str | None:
    """Return the user who caused a later event, if that is known."""
    event = numbered.event
    if event.type == events.DELETION:
        deletion = deletions.get(tx, numbered.place[0])
        return deletion.by if deletion else None
    if event.type in (events.METADATA, events.POLICY):
        change = journal.record(tx, numbered.place[0]).change
        if isinstance(change, Described | EmbargoSet):
            return change.by
    if event.type not in _AUDIT_EVENTS:
        return None
    # Only one transaction writes at a time, so the first line after the record is the record's own.
    query = select(audit.c.actor, audit.c.subject).where(
        audit.c.event.in_(_AUDIT_EVENTS[event.type]),
        audit.c.time.between(event.time, event.time + _SAME_TRANSACTION),
    )
    line = tx.execute(query.order_by(audit.c.id).limit(1)).first()
    return line.actor if line and audit_log.holding_id_in(line.subject) == numbered.holding_id else None
