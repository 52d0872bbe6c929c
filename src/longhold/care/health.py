"""Ask stores whether they are well, without waiting for ever on one that hangs."""

import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextvars import copy_context

from longhold.care import identity
from longhold.care.vault import Vault
from longhold.catalog import journal
from longhold.errors import StoreUnavailable, for_people
from longhold.stores.base import Store

Probe = Callable[[], object]  # Raises unless all is well.


def for_ingest(vault: Vault) -> list[str]:
    """The stores without which no ticket gets done."""
    return list(dict.fromkeys([vault.primary.name, *vault.policy.wait_for]))


def probe_store(vault: Vault, store: Store, set_up: bool = False) -> bool:
    """Raises if it is down. False for one that is not in use yet, unless it is to be `set_up` now."""
    if set_up:
        identity.prepare(vault, store)
        return True
    with vault.catalog.reading() as tx:
        is_in_use = journal.stored_up_to(tx, store.name) is not None
    if store.name in for_ingest(vault):
        identity.check(vault, store)
    if not (health := store.health()).up and (is_in_use or not health.is_absent):
        raise StoreUnavailable(health.reason, health.advice)
    return is_in_use


class Prober:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._running: dict[str, Future[str | None]] = {}

    def faults(self, probes: Mapping[str, Probe]) -> dict[str, str | None]:
        """They run together. One that has not ended since an earlier call is not started again."""
        for name, probe in probes.items():
            if name not in self._running or self._running[name].done():
                self._running[name] = Future()
                task = (_run, probe, self._running[name])
                threading.Thread(
                    target=copy_context().run, args=task, name="longhold-probe", daemon=True
                ).start()
        deadline = time.monotonic() + self._seconds
        return {name: self._fault_of(name, deadline) for name in probes}

    def _fault_of(self, name: str, deadline: float) -> str | None:
        try:
            return self._running[name].result(max(deadline - time.monotonic(), 0))
        except TimeoutError:
            return f"it has not answered a health check in {self._seconds:g} s"


def _run(probe: Probe, fault: Future[str | None]) -> None:
    try:
        probe()
    except Exception as error:
        fault.set_result(str(for_people(error)))
    else:
        fault.set_result(None)
