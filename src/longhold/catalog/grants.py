"""The grants and links through which others may read a holding.

A deleted holding keeps its rows until it is purged, so that an undelete brings them back.
"""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select

from longhold.catalog.schema import grants
from longhold.catalog.scope import Scope
from longhold.format.records import Granted, GrantEnded
from longhold.model.sharing import Grant


class Link(NamedTuple):
    holding_id: int
    name: str
    expires: datetime | None
    by: str


def add(tx: Connection, holding_id: int, time: datetime, change: Granted) -> None:
    if change.name is None:  # A purge has erased the grant.
        return
    remove(tx, GrantEnded(change.holding, change.kind, change.name))  # Two merged histories may both have it.
    key = {"holding": change.holding, "kind": change.kind, "name": change.name}
    facts = {"granted_by": change.by, "created": time, "expires": change.expires, "digest": change.digest}
    tx.execute(insert(grants), {"holding_id": holding_id, **key, **facts})


def remove(tx: Connection, change: GrantEnded) -> None:
    """If a purge has erased the name, any grant of that kind may be meant, so all of them end."""
    named = () if change.name is None else (grants.c.name == change.name,)
    tx.execute(delete(grants).where(grants.c.holding == change.holding, grants.c.kind == change.kind, *named))


def remove_all(tx: Connection) -> None:
    tx.execute(delete(grants))


def of_holding(tx: Connection, uid: str) -> list[Grant]:
    query = select(grants.c.kind, grants.c.name, grants.c.granted_by, grants.c.created, grants.c.expires)
    rows = tx.execute(query.where(grants.c.holding == uid).order_by(grants.c.created, grants.c.name))
    return [Grant(*row) for row in rows]


def to_end_with_account(tx: Connection, account: str) -> list[tuple[int, GrantEnded]]:
    """Return the grants to this account and the links that it has made, with the ids of their holdings.

    Deleted holdings are included.
    """
    is_to_account = (grants.c.kind == "user") & (grants.c.name == account)
    is_own_link = (grants.c.kind == "link") & (grants.c.granted_by == account)
    query = select(*grants.c["holding_id", "holding", "kind", "name"]).where(is_to_account | is_own_link)
    return [(holding_id, GrantEnded(*key)) for holding_id, *key in tx.execute(query)]


def is_shared(tx: Connection, holding_id: int, scope: Scope) -> bool:
    """Return whether a grant lets the scope's reader read the holding."""
    return tx.scalar(scope.shared_ids().where(grants.c.holding_id == holding_id).limit(1)) is not None


def link_with(tx: Connection, digest: str) -> Link | None:
    query = select(*grants.c["holding_id", "name", "expires", "granted_by"]).where(grants.c.digest == digest)
    row = tx.execute(query).first()
    return Link(*row) if row else None
