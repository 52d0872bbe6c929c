"""Give a holding another owner or group."""

from longhold.catalog import Transaction, accounts, holdings
from longhold.catalog.scope import Scope
from longhold.errors import Conflict, NotFound, UsageError
from longhold.format.records import HandedOver
from longhold.journal import records
from longhold.lifecycle.labels import refuse_while_written, require_renamable
from longhold.model import Holding
from longhold.util.names import check_text


def check_receivers(tx: Transaction, owner: str | None, group: str | None) -> None:
    """Refuse a name that is probably mistyped, because a later account of that name would get the holding.

    In an archive without accounts, owners and groups are Unix names, which cannot be checked.
    """
    if owner is None and group is None:
        raise UsageError("a handover needs a new owner, a new group, or both")
    for what, text in (("owner", owner), ("group", group)):
        if text is not None:
            check_text(what, text)
    if not accounts.page(tx, "", 1):
        return
    if owner and not accounts.get(tx, owner) and not _has_holdings(tx, Scope(owner=owner)):
        raise NotFound(f"there is no account '{owner}'", "Create it first (`longhold user add`).")
    if group and not accounts.has_group(tx, group) and not _has_holdings(tx, Scope(group=group)):
        raise NotFound(f"there is no group '{group}'", "Add an account to it first (`longhold user set`).")


def hand_over(tx: Transaction, holding: Holding, owner: str, group: str, label: str) -> bool:
    """Return whether anything has changed."""
    if (owner, group, label) == (holding.owner, holding.group, holding.label):
        return False
    if label != holding.label:
        require_renamable(holding, label)
    if (other := holdings.owned(tx, owner, label)) and other.id != holding.id:
        raise Conflict(
            f"nothing was handed over, because {owner} already has a holding '{label}'",
            "Rename one of the two holdings (`longhold meta LABEL --label NEW`).",
        )
    refuse_while_written(tx, holding.owner, holding.label, holding.door)
    refuse_while_written(tx, owner, label, holding.door)
    records.commit(tx, HandedOver(holding.uid, owner, group, label))
    return True


def _has_holdings(tx: Transaction, scope: Scope) -> bool:
    return bool(holdings.within(tx, scope, holdings.HoldingFilter(), None, 1))
