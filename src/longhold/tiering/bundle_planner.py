"""Choose which packs go into which bundle. The oldest go first, and the packs of a holding stay together."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from longhold.catalog import journal, packs
from longhold.catalog.packs import StoredPack
from longhold.format.records import decode_record
from longhold.repository import Repository
from longhold.util.clock import has_elapsed
from longhold.util.iterate import batched

_MAX_PACKS = 5000
_AT_ONCE = 100


def bundles_for(
    repo: Repository, store: str, flush: bool, holding_id: int | None = None
) -> Iterator[list[StoredPack]]:
    """Yield the packs of each bundle. Without `flush`, the last bundle waits until it is full or due."""
    limit = repo.policy.bundle_bytes
    bundle: list[StoredPack] = []
    size = 0
    for holding in _by_holding(repo, store, holding_id):
        whole = _size(holding)
        if bundle and whole <= limit < size + whole:
            yield bundle
            bundle, size = [], 0
        for stored in holding:
            bundle.append(stored)
            if (size := size + stored.pack.size) >= limit or len(bundle) == _MAX_PACKS:
                yield bundle
                bundle, size = [], 0
    if bundle and (flush or is_due(repo, min(stored.number for stored in bundle))):
        yield bundle


def split_into_bundles(repo: Repository, wanted: Iterable[StoredPack]) -> Iterator[list[StoredPack]]:
    """Split the packs into bundles, in the order given."""
    bundle: list[StoredPack] = []
    size = 0
    for stored in wanted:
        bundle.append(stored)
        if (size := size + stored.pack.size) >= repo.policy.bundle_bytes or len(bundle) == _MAX_PACKS:
            yield bundle
            bundle, size = [], 0
    if bundle:
        yield bundle


def is_due(repo: Repository, record: int) -> bool:
    """Return whether this record has waited for tape as long as the policy allows."""
    with repo.catalog.reading() as tx:
        body = journal.bodies(tx, [record]).get(record)
    return not body or has_elapsed(decode_record(body).time, timedelta(hours=repo.policy.bundle_hours))


def _by_holding(repo: Repository, store: str, only: int | None) -> Iterator[list[StoredPack]]:
    seen = set[int]()
    for batch in batched(repo.packs(only, not_in_store=store), _AT_ONCE):
        found: dict[int, list[StoredPack]] = {
            candidate.holding_id: [] for candidate in batch if candidate.holding_id not in seen
        }
        seen.update(found)
        after = 0
        while found:
            with repo.catalog.reading() as tx:
                page = packs.lacking_of(tx, found.keys(), store, after)
            if not page:
                break
            for stored in page:
                found[stored.holding_id].append(stored)
            after = page[-1].number
        yield from found.values()


def _size(group: Iterable[StoredPack]) -> int:
    return sum(stored.pack.size for stored in group)
