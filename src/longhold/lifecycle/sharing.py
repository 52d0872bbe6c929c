"""Share a holding, and stop sharing it."""

from collections.abc import Iterable

from longhold.catalog import Transaction, grants
from longhold.errors import TooLarge
from longhold.format.records import Granted, GrantEnded
from longhold.journal import records
from longhold.model import Holding
from longhold.model.sharing import Grant, GrantKind

MAX_GRANTS = 1000


def find(tx: Transaction, holding: Holding, kind: GrantKind, name: str | None) -> Grant | None:
    found = grants.of_holding(tx, holding.uid)
    return next((grant for grant in found if (grant.kind, grant.name) == (kind, name)), None)


def add(tx: Transaction, holding: Holding, change: Granted) -> Grant:
    if len(grants.of_holding(tx, holding.uid)) >= MAX_GRANTS:
        raise TooLarge(
            f"'{holding.label}' already has {MAX_GRANTS:,} grants and links, which is the limit",
            "End those that are no longer needed (`longhold unshare`).",
        )
    records.commit(tx, change)
    grant = find(tx, holding, change.kind, change.name)
    assert grant
    return grant


def end(tx: Transaction, holding: Holding, ending: Iterable[Grant]) -> None:
    for grant in ending:
        records.commit(tx, GrantEnded(holding.uid, grant.kind, grant.name))


def end_for_account(tx: Transaction, account: str) -> list[tuple[int, GrantEnded]]:
    """End the grants to the account and the links that it has made. Return them with their holdings' ids."""
    ending = grants.to_end_with_account(tx, account)
    for _, change in ending:
        records.commit(tx, change)
    return ending


def end_for_former_owner(tx: Transaction, holding: Holding) -> list[Grant]:
    """End the owner's links, and a grant to the owner from an earlier time, because of a handover."""
    ending = [
        grant
        for grant in grants.of_holding(tx, holding.uid)
        if (grant.kind, grant.by) == ("link", holding.owner)
        or (grant.kind, grant.name) == ("user", holding.owner)
    ]
    end(tx, holding, ending)
    return ending
