"""The state of each alert, and when it was last reported."""

from datetime import datetime

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, delete, insert, select

from longhold.catalog.schema import alerts


class State(Struct):
    name: str
    text: str
    since: datetime
    is_raised: bool = False  # False while the alert is in its grace period, and after it has ended.
    is_over: bool = False
    progress: int = 0
    told: datetime | None = None
    # The start of the problem that was reported. It is kept until the end is reported too.
    told_since: datetime | None = None


def by_name(tx: Connection) -> dict[str, State]:
    return {row.name: msgspec.json.decode(row.body, type=State) for row in tx.execute(select(alerts))}


def save(tx: Connection, state: State) -> None:
    tx.execute(delete(alerts).where(alerts.c.name == state.name))
    tx.execute(insert(alerts), {"name": state.name, "body": msgspec.json.encode(state)})
