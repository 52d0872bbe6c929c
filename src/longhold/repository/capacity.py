"""How full a store is."""

from typing import NamedTuple

from longhold.catalog import totals
from longhold.errors import StoreFull
from longhold.repository import Repository
from longhold.stores.base import Store


class Fill(NamedTuple):
    used: int
    capacity: int


def fill_of(repo: Repository, store: Store) -> Fill | None:
    """Return the size of the store's packs and its `max_bytes`, or else the use of its whole volume.

    Return None if the store has neither a limit nor a volume.
    """
    if store.max_bytes:
        with repo.catalog.reading() as tx:
            held = totals.read(tx).of(store.name, "good", "damaged", "broken", "unreadable", "obsolete")
        return Fill(held.size, store.max_bytes)
    volume = store.volume()
    return Fill(*volume) if volume else None


def excess(repo: Repository, store: Store) -> int:
    """Return how many bytes to evict: none up to the high watermark, and above it down to the low one."""
    fill, policy = fill_of(repo, store), repo.policy
    if not fill or fill.used <= policy.evict_above * fill.capacity:
        return 0
    return fill.used - int(policy.evict_to * fill.capacity)


def has_room_for_recall(repo: Repository, store: Store, size: int) -> bool:
    """Return whether a recalled pack fits. Half of the room above the high watermark is for new data."""
    fill = fill_of(repo, store)
    return not fill or fill.used + size <= fill.capacity * (1 + repo.policy.evict_above) / 2


def require_room(repo: Repository, store: Store) -> None:
    if store.max_bytes and (fill := fill_of(repo, store)) and fill.used >= fill.capacity:
        hint = (
            "If the store is a cache, its data can be removed only after the permanent stores have their "
            "copies. Check whether any copies are missing (`longhold status`)."
        )
        raise StoreFull(f"the store '{store.name}' is full: it has reached its size limit (max_bytes)", hint)


def is_cache_waiting_for(repo: Repository, name: str) -> bool:
    """Return whether a full cache is waiting for this store, so that its bundles must be sent at once."""
    policy = repo.policy
    with repo.catalog.reading() as tx:
        held = totals.read(tx)
    lacking = held[totals.PACKS].size - held[name, "good"].size
    for cache in policy.cache if lacking else ():
        if held[cache, "good"].number and (fill := fill_of(repo, repo.stores[cache])):
            # If other programs keep the volume full, each pack must not become a bundle of its own.
            is_worth_it = lacking >= (policy.evict_above - policy.evict_to) * fill.capacity
            if fill.used >= fill.capacity or (is_worth_it and fill.used > policy.evict_above * fill.capacity):
                return True
    return False
