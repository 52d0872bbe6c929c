"""Read deletions, and name them."""

from datetime import datetime

import msgspec
from sqlalchemy import ColumnElement, Connection, select

from longhold.catalog.schema import deletions, holdings
from longhold.catalog.scope import Scope
from longhold.model import Deletion
from longhold.names import count, show

PAGE = 100

_IS_PENDING = deletions.c.state == "pending"


def get(tx: Connection, deletion_id: int) -> Deletion | None:
    return next(iter(_select(tx, deletions.c.id == deletion_id)), None) if 0 < deletion_id < 2**63 else None


def pending(tx: Connection, scope: Scope, after: int = 0, label: str | None = None) -> list[Deletion]:
    """Oldest first."""
    conditions = [_IS_PENDING, deletions.c.id > after, *scope.conditions(deletions)]
    conditions += [] if label is None else [deletions.c.label == label]
    return _select(tx, *conditions)


def pending_of(tx: Connection, holding_id: int) -> list[Deletion]:
    return _select(tx, _IS_PENDING, deletions.c.holding_id == holding_id, limit=None)


def retention_date(tx: Connection, deletion: Deletion) -> datetime | None:
    """Return the retention date of a holding that this pending deletion has taken away as a whole."""
    stash = tx.execute(select(deletions.c.stash).where(deletions.c.id == deletion.id)).scalar_one()
    until: datetime | None = msgspec.msgpack.decode(stash)[holdings.name][0]["retain_until"]
    return until


def last_number_at(tx: Connection, deletion_id: int) -> int:
    """Later versions of its holding were made without what it took away."""
    return int(tx.execute(select(deletions.c.last_number).where(deletions.c.id == deletion_id)).scalar_one())


def _select(tx: Connection, *conditions: ColumnElement[bool], limit: int | None = PAGE) -> list[Deletion]:
    bodies = tx.scalars(select(deletions.c.body).where(*conditions).order_by(deletions.c.id).limit(limit))
    return [msgspec.msgpack.decode(body, type=Deletion) for body in bodies]


def subject_of(deletion: Deletion) -> str:
    """Such as: the holding, version 3, AIP 2, 4 paths."""
    if paths := deletion.paths:
        return show(paths[0]) if len(paths) == 1 else count(len(paths), "path")
    if deletion.versions:
        return f"{'AIP' if deletion.door == 'deposit' else 'version'} {deletion.versions[0]}"
    return "the asset" if deletion.door == "deposit" else "the holding"
