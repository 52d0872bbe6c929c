"""The preservation events of holdings, and the checks of copies that are not yet in a record."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, delete, func, insert, select, tuple_

from longhold.catalog.schema import checks, events
from longhold.catalog.sql_helpers import Among, only
from longhold.model import Event
from longhold.util.clock import now

CHECK, REPAIR = "fixity check", "recovery"
DELETION, UNDELETE = "deaccession", "accession"
METADATA, POLICY = "metadata modification", "policy assignment"
VIRUS_CHECK, VALIDATION = "virus check", "validation"
PAGE = 500

Place = tuple[int, int]  # A record's number, and the event's position in that record.


class NumberedEvent(NamedTuple):
    place: Place
    holding_id: int
    event: Event


class Checked(NamedTuple):
    holding_id: int
    store: str
    method: str
    packs: int
    time: datetime


def add(tx: Connection, record: int, added: Iterable[tuple[int, Event]]) -> None:
    rows = [
        {"record": record, "place": place, "holding_id": holding_id, "topic": _topic_of(event)}
        | {"body": msgspec.msgpack.encode(event)}
        for place, (holding_id, event) in enumerate(added)
    ]
    if rows:
        tx.execute(insert(events), rows)


def replace(tx: Connection, record: int, added: Iterable[tuple[int, Event]]) -> None:
    tx.execute(delete(events).where(events.c.record == record))
    add(tx, record, added)


def _topic_of(event: Event) -> str:
    if event.type == REPAIR and event.outcome != "warning":
        return "repair" if event.outcome == "success" else "loss"
    return "damage" if event.type == CHECK and event.outcome == "failure" else "routine"


def of_holding(
    tx: Connection, holding_id: int, after: Place | None, limit: int = PAGE, backwards: bool = False
) -> list[NumberedEvent]:
    key, query = (events.c.record, events.c.place), select(events).where(events.c.holding_id == holding_id)
    if after:
        query = query.where(tuple_(*key) < after if backwards else tuple_(*key) > after)
    rows = tx.execute(
        query.order_by(*(column.desc() if backwards else column for column in key)).limit(limit)
    )
    return [_event_of(*row) for row in rows]


def newest_faults(tx: Connection, limit: int, among: Among = None) -> list[NumberedEvent]:
    """Return the newest events that report damage, a repair or a loss."""
    query = select(events).where(
        events.c.topic.in_(("damage", "repair", "loss")), *only(events.c.holding_id, among)
    )
    rows = tx.execute(query.order_by(events.c.record.desc(), events.c.place.desc()).limit(limit))
    return [_event_of(*row) for row in rows]


def count(tx: Connection, topic: str, among: Among = None) -> int:
    return tx.execute(
        select(func.count()).where(events.c.topic == topic, *only(events.c.holding_id, among))
    ).scalar_one()


def _event_of(record: int, place: int, holding_id: int, _: str, body: bytes) -> NumberedEvent:
    return NumberedEvent((record, place), holding_id, msgspec.msgpack.decode(body, type=Event))


def note_check(tx: Connection, holding_id: int, store: str, method: str) -> None:
    tx.execute(insert(checks), {"holding_id": holding_id, "store": store, "method": method, "time": now()})


def take_checks(tx: Connection) -> list[Checked]:
    """Remove all noted checks, and return their totals by holding, store and method."""
    key = checks.c.holding_id, checks.c.store, checks.c.method
    rows = tx.execute(select(*key, func.count(), func.max(checks.c.time)).group_by(*key).order_by(*key)).all()
    tx.execute(delete(checks))
    return [Checked(*row) for row in rows]
