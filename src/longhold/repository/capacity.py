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
    """Its packs against `max_bytes`, or else its whole volume. None if it has neither."""
    if store.max_bytes:
        with repo.catalog.reading() as tx:
            held = totals.read(tx).of(store.name, "good", "damaged", "broken", "unreadable", "obsolete")
        return Fill(held.size, store.max_bytes)
    volume = store.volume()
    return Fill(*volume) if volume else None


def excess(repo: Repository, store: Store) -> int:
    """How many bytes to evict: none up to the high watermark, and then down to the low one."""
    fill, policy = fill_of(repo, store), repo.policy
    if not fill or fill.used <= policy.evict_above * fill.capacity:
        return 0
    return fill.used - int(policy.evict_to * fill.capacity)


def has_room_for_recall(repo: Repository, store: Store, size: int) -> bool:
    """Half of the room above the high watermark is kept for new data."""
    fill = fill_of(repo, store)
    return not fill or fill.used + size <= fill.capacity * (1 + repo.policy.evict_above) / 2


def require_room(repo: Repository, store: Store) -> None:
    if store.max_bytes and (fill := fill_of(repo, store)) and fill.used >= fill.capacity:
        hint = "`longhold status` shows whether it waits for copies to be made."
        raise StoreFull(f"the store '{store.name}' has reached its max_bytes", hint)


def is_pressed_by(repo: Repository, name: str) -> bool:
    """Whether a cache needs its room back from packs that this store lacks, so that no bundle may wait."""
    policy = repo.policy
    with repo.catalog.reading() as tx:
        held = totals.read(tx)
    lacking = held[totals.PACKS].size - held[name, "good"].size
    for cache in policy.cache if lacking else ():
        if held[cache, "good"].number and (fill := fill_of(repo, repo.stores[cache])):
            # A volume that others keep full must not make a bundle of each pack.
            is_worth_it = lacking >= (policy.evict_above - policy.evict_to) * fill.capacity
            if fill.used >= fill.capacity or (is_worth_it and fill.used > policy.evict_above * fill.capacity):
                return True
    return False
