"""Apply the record that gives a holding another owner or group."""

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, func, select, update

from longhold.catalog import quotas
from longhold.catalog.holdings import free_label
from longhold.catalog.schema import deletions, holdings, packs
from longhold.format.records import HandedOver
from longhold.model import Deletion


def hand_over(tx: Connection, holding_id: int, change: HandedOver) -> None:
    free_label(tx, change.owner, change.label, holding_id)
    names = {"owner": change.owner, "group_name": change.group, "label": change.label}
    tx.execute(update(holdings).where(holdings.c.id == holding_id).values(names))
    _move_usage(tx, holding_id, change.group)
    _move_deletions(tx, holding_id, change)


def _move_usage(tx: Connection, holding_id: int, group: str) -> None:
    own = packs.c.holding_id == holding_id
    in_use = select(packs.c.group_name, func.sum(packs.c.content)).where(
        own, packs.c.retired.is_(None), packs.c.replaces.is_(None)
    )
    for old_group, size in tx.execute(in_use.group_by(packs.c.group_name)).all():
        quotas.grow(tx, old_group, -int(size))
        quotas.grow(tx, group, int(size))
    tx.execute(update(packs).where(own).values(group_name=group))


def _move_deletions(tx: Connection, holding_id: int, change: HandedOver) -> None:
    """A deletion's own owner and group decide who may see and undo it."""
    for number in tx.scalars(select(deletions.c.id).where(deletions.c.holding_id == holding_id)).all():
        this = deletions.c.id == number
        old = msgspec.msgpack.decode(tx.scalars(select(deletions.c.body).where(this)).one(), type=Deletion)
        body = msgspec.msgpack.encode(replace(old, owner=change.owner, group=change.group))
        tx.execute(
            update(deletions).where(this).values(owner=change.owner, group_name=change.group, body=body)
        )
