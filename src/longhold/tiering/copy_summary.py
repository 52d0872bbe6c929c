"""Count the copies in each store, and the copies that the policy still requires."""

from collections.abc import Iterable

from longhold.catalog import journal, tiers, totals
from longhold.model import CopySummary, StoreCopies, Use
from longhold.repository import Repository


def summarize(repo: Repository, holding_id: int | None) -> CopySummary:
    """Summarize the copies of one holding, or of the whole archive if `holding_id` is None."""
    with repo.catalog.reading() as tx:
        counts = totals.read(tx) if holding_id is None else tiers.totals_of(tx, holding_id)
        is_pinned = holding_id is not None and tiers.is_pinned(tx, holding_id)
    return summary_of(repo, counts, is_pinned)


def summary_of(repo: Repository, counts: totals.Totals, is_pinned: bool = False) -> CopySummary:
    with repo.catalog.reading() as tx:
        last, record_stores = journal.last_number(tx), (repo.primary.name, *repo.policy.copies)
        missing_records = {name: last - (journal.stored_up_to(tx, name) or 0) for name in record_stores}
    (packs, size), stores = counts[totals.PACKS], []
    for name in repo.order:
        use, (good_packs, good_size) = _use_of(repo, name), counts[name, "good"]
        missing_packs = packs - good_packs if use == "copy" else 0
        stores.append(
            StoreCopies(
                name,
                use,
                repo.stores[name].has_tape,
                good_packs,
                good_size,
                missing_packs,
                missing_records.get(name, 0),
                repo.stores[name].is_away(),
            )
        )
    return CopySummary(packs, size, is_pinned, stores)


def has_one_copy(uses: Iterable[Use]) -> bool:
    """Return whether the loss of a single store would lose data, given the use of each store."""
    return sum(use == "copy" for use in uses) < 2


def _use_of(repo: Repository, name: str) -> Use:
    policy = repo.policy
    if name in policy.stores:
        return "cache" if name in policy.cache else "copy"
    return "drain" if name in policy.drain else "none"
