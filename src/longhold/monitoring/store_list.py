"""The state of each store, for `longhold store ls`."""

from functools import partial
from typing import Literal

from longhold.catalog import journal, scrub_state, totals
from longhold.config.settings import Settings
from longhold.config.stores import kind_of, place_of
from longhold.journal import identity, store_health
from longhold.model import BAD_STATES, StoreCopies
from longhold.model.reports import StoreStatus
from longhold.repository import Repository, removable
from longhold.tiering.copy_summary import summarize


def list_stores(repo: Repository, settings: Settings) -> list[StoreStatus]:
    """Ask all stores at the same time, with the time limit of a health check."""
    probes = {name: partial(_probe, repo, name) for name in repo.connected(repo.order)}
    faults = store_health.Prober(settings.outage.timeout_seconds).faults(probes)
    return [_status(repo, settings, copies, faults) for copies in summarize(repo, None).stores]


def _probe(repo: Repository, name: str) -> None:
    store_health.probe_store(repo, repo.stores[name])
    identity.check(repo, repo.stores[name])


def _status(
    repo: Repository, settings: Settings, copies: StoreCopies, faults: dict[str, str | None]
) -> StoreStatus:
    name, store = copies.store, settings.stores[copies.store]
    with repo.catalog.reading() as tx:
        is_new, last_check = journal.stored_up_to(tx, name) is None, scrub_state.newest_check(tx, name)
        damaged = totals.read(tx).of(name, *BAD_STATES).number
    state: Literal["online", "away", "down", "new"]
    state = "away" if name not in faults else "down" if faults[name] else "new" if is_new else "online"
    return StoreStatus(
        name=name,
        kind=kind_of(store),
        location=place_of(store)[1],
        use=copies.use,
        state=state,
        fault=faults.get(name),
        is_first=name == repo.primary.name,
        is_tape=copies.is_tape,
        removable=store.is_removable,
        encrypted=bool(store.key_file),
        compressed=store.compress,
        packs=copies.packs,
        size=copies.size,
        short=copies.short,
        damaged=damaged,
        records_owed=copies.records_owed,
        has_purged_data=removable.has_purged_data(repo, name),
        last_check=last_check,
        last_seen=removable.last_seen(repo, name),
    )
