"""Check the health of stores, with a time limit for a store that hangs."""

import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context

from longhold.catalog import journal, reservations
from longhold.errors import CatalogMismatch, LongholdError, as_longhold_error
from longhold.format.layout import new_id
from longhold.journal import identity
from longhold.repository import Repository
from longhold.stores.base import Store

Probe = Callable[[], object]  # Raises if it finds a fault.


def stores_for_ingest(repo: Repository) -> list[str]:
    """Return the names of the stores that must be up for a deposit to finish."""
    return list(dict.fromkeys([repo.primary.name, *repo.policy.wait_for]))


def probe_store(repo: Repository, store: Store) -> bool:
    """Raise if the store is down. Return whether it is in use and connected."""
    with repo.catalog.reading() as tx:
        is_in_use = journal.stored_up_to(tx, store.name) is not None
    if store.name in stores_for_ingest(repo):
        identity.check(repo, store)
    elif store.is_away():
        return False
    elif is_in_use and (store.is_removable or store.encoding):  # This notes the visit, and tests the key.
        with suppress(CatalogMismatch):
            identity.check(repo, store)
    if not (health := store.health()).up and (is_in_use or not health.is_absent):
        raise health.as_error()
    return is_in_use


def probe_writing(repo: Repository, store: Store, token: str = reservations.NO_LEASE) -> bool:
    """Write and delete a test object, and set the store up if it is new.

    A read is not enough, because a volume that was remounted read-only after a fault still reads.
    """
    identity.prepare(repo, store)
    if store.has_tape:
        return True
    key = f"probe-{new_id()}"
    with repo.catalog.writing() as tx:
        reservations.add(tx, store.name, key, token)
    try:
        store.write(key, [b"\n"], 1)
    finally:
        with suppress(LongholdError):
            store.delete(key)
        with repo.catalog.writing() as tx:
            reservations.remove(tx, store.name, key)
    return True


class Prober:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._running: dict[str, Future[str | None]] = {}

    def faults(self, probes: Mapping[str, Probe]) -> dict[str, str | None]:
        """Run the probes in parallel, and return the fault of each, or None.

        A probe that is still running from an earlier call is reported as late, and is not started again.
        """
        started = {name for name in probes if name not in self._running or self._running[name].done()}
        for name in started:
            self._running[name] = Future()
            task = (_run, probes[name], self._running[name])
            threading.Thread(target=copy_context().run, args=task, name="longhold-probe", daemon=True).start()
        deadline, late = (
            time.monotonic() + self._seconds,
            f"it did not answer a health check within {self._seconds:g} seconds",
        )
        faults: dict[str, str | None] = dict.fromkeys(probes, late)
        for name in started:
            with suppress(TimeoutError):
                faults[name] = self._running[name].result(max(deadline - time.monotonic(), 0))
        return faults


def _run(probe: Probe, fault: Future[str | None]) -> None:
    try:
        probe()
    except Exception as error:
        fault.set_result(str(as_longhold_error(error)))
    else:
        fault.set_result(None)
