"""Two names for one place would pass for two copies, and the removal of one would take both."""

from collections.abc import Iterable
from contextlib import suppress

from longhold.care.storing import fresh_keys, sweep
from longhold.care.vault import Vault
from longhold.catalog import reservations
from longhold.errors import DiskFull, ObjectMissing, SettingsError, StoreUnavailable
from longhold.jobs.lease import Lease
from longhold.pack.layout import new_id
from longhold.stores.base import Store


def refuse_twins(vault: Vault, lease: Lease, store: Store, others: Iterable[Store]) -> dict[str, str]:
    """Write an object to the store, and look for it in the others. Returns why any could not be asked.

    The settings cannot tell: a server may have several names, and a volume several mounts.
    """
    key, unasked = f"probe-{new_id()}", {}
    with fresh_keys(lease, store, key):
        # A store that is full must still be emptied. Each was looked at when it got its first copy, too.
        with suppress(DiskFull):
            store.write(key, [b"\n"], 1)
        for other in others:
            try:
                other.stat(key)
            except ObjectMissing:
                continue
            except StoreUnavailable as outage:
                unasked[other.name] = str(outage)
            else:
                hint = "Keep one of them in the settings. If its name is a new one, run `longhold rebuild`."
                raise SettingsError(f"the stores '{store.name}' and '{other.name}' are the same place", hint)
        with lease.transaction() as tx:
            reservations.remove(tx, store.name, key)
            reservations.add(tx, store.name, key, reservations.NO_LEASE)
    sweep(vault)
    return unasked
