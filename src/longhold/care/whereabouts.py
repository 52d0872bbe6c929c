"""Where copies are, and what is still short of the policy."""

from longhold.care.vault import Vault
from longhold.catalog import audit, journal, tiers, totals
from longhold.catalog.audit import Actor
from longhold.model import Holding, Share, Use, Whereabouts


def whereabouts(vault: Vault, holding_id: int | None) -> Whereabouts:
    """Of one holding, or of the whole archive."""
    with vault.catalog.reading() as tx:
        found = totals.read(tx) if holding_id is None else tiers.totals_of(tx, holding_id)
        is_pinned = holding_id is not None and tiers.is_pinned(tx, holding_id)
        last, wanting = journal.last_number(tx), (vault.primary.name, *vault.policy.copies)
        owed = {name: last - (journal.stored_up_to(tx, name) or 0) for name in wanting}
    (number, size), shares = found[totals.PACKS], []
    for name in vault.order:
        use, (has, taken) = _use_of(vault, name), found[name, "good"]
        short = number - has if use == "copy" else 0
        shares.append(Share(name, use, vault.stores[name].has_tape, has, taken, short, owed.get(name, 0)))
    return Whereabouts(number, size, is_pinned, shares)


def pin(vault: Vault, actor: Actor, holding: Holding, pinned: bool) -> None:
    with vault.catalog.writing() as tx:
        tiers.set_pinned(tx, holding.id, pinned)
        audit.add(tx, actor, "pinned" if pinned else "unpinned", holding.label)


def _use_of(vault: Vault, name: str) -> Use:
    policy = vault.policy
    if name in policy.stores:
        return "cache" if name in policy.cache else "copy"
    return "drain" if name in policy.drain else "none"
