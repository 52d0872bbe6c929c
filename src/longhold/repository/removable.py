"""Keep track of how long each removable store has been away, and of what it has missed."""

from datetime import datetime, timedelta

from longhold.catalog import erasures, store_states, totals
from longhold.model import Finding
from longhold.repository import Repository
from longhold.util.clock import is_in_future, now

_PRECISION = timedelta(minutes=10)  # A connected store does not cost a write for each check.


def note_connected(repo: Repository, name: str) -> None:
    seen = last_seen(repo, name)
    if not seen or seen < now() - _PRECISION or is_in_future(seen):
        with repo.catalog.writing() as tx:
            store_states.set_seen(tx, name, now())


def last_seen(repo: Repository, name: str) -> datetime | None:
    with repo.catalog.reading() as tx:
        return store_states.last_seen(tx, name)


def is_overdue(repo: Repository, name: str) -> bool:
    """Return whether the store is away, and has been for longer than its settings allow."""
    store = repo.stores[name]
    if not (store.away_days and store.is_away() and (seen := last_seen(repo, name))):
        return False
    return seen < now() - timedelta(days=store.away_days)


def has_purged_data(repo: Repository, name: str) -> bool:
    """Return whether the store may still have packs or names that a purge has removed elsewhere."""
    with repo.catalog.reading() as tx:
        return bool(totals.read(tx)[name, "obsolete"].number or name in erasures.stores_owed_rewrites(tx))


def away_note(name: str, consequence: str) -> Finding:
    return Finding(
        "note", "store-away", None, f"the removable store '{name}' is not connected, so {consequence}"
    )
