"""Where copies are, and what is still short of the policy."""

from longhold.catalog import journal, tiers, totals
from longhold.model import CopySummary, StoreCopies, Use
from longhold.repository import Repository


def summarize(repo: Repository, holding_id: int | None) -> CopySummary:
    """Of one holding, or of the whole archive."""
    with repo.catalog.reading() as tx:
        found = totals.read(tx) if holding_id is None else tiers.totals_of(tx, holding_id)
        is_pinned = holding_id is not None and tiers.is_pinned(tx, holding_id)
        last, wanting = journal.last_number(tx), (repo.primary.name, *repo.policy.copies)
        owed = {name: last - (journal.stored_up_to(tx, name) or 0) for name in wanting}
    (number, size), shares = found[totals.PACKS], []
    for name in repo.order:
        use, (has, taken) = _use_of(repo, name), found[name, "good"]
        short = number - has if use == "copy" else 0
        shares.append(
            StoreCopies(name, use, repo.stores[name].has_tape, has, taken, short, owed.get(name, 0))
        )
    return CopySummary(number, size, is_pinned, shares)


def _use_of(repo: Repository, name: str) -> Use:
    policy = repo.policy
    if name in policy.stores:
        return "cache" if name in policy.cache else "copy"
    return "drain" if name in policy.drain else "none"
