"""What is wrong with the archive, or may turn out to be, and when that was last told."""

from datetime import datetime

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, delete, insert, select

from longhold.catalog.schema import alerts


class State(Struct):
    name: str
    text: str
    since: datetime
    is_raised: bool = False  # Otherwise it is in its time of grace, or over.
    is_over: bool = False
    progress: int = 0
    told: datetime | None = None
    told_since: datetime | None = None  # When that began which was told, until its end is told too.


def by_name(tx: Connection) -> dict[str, State]:
    return {row.name: msgspec.json.decode(row.body, type=State) for row in tx.execute(select(alerts))}


def save(tx: Connection, state: State) -> None:
    tx.execute(delete(alerts).where(alerts.c.name == state.name))
    tx.execute(insert(alerts), {"name": state.name, "body": msgspec.json.encode(state)})
