"""Detect two stores that are the same place.

They would count as two copies, and an eviction would take both.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from longhold.catalog.packs import StoredPack
from longhold.errors import DiskFull, ObjectMissing, SettingsError, StoreUnavailable
from longhold.format.layout import new_id, record_key
from longhold.format.pack_key import pack_key
from longhold.jobs.lease import Lease
from longhold.packio.sweep import abandon, fresh_keys, sweep
from longhold.repository import Repository
from longhold.stores.base import Store


def refuse_aliases(repo: Repository, lease: Lease, store: Store, others: Iterable[Store]) -> dict[str, str]:
    """Raise if a test object that is written to the store appears in any of the others.

    The settings cannot show this, because a server may have several names and a volume several mounts. Return
    the outage of each store that could not be asked, by its name.
    """
    key, outages = f"probe-{new_id()}", {}
    with fresh_keys(lease, store, key):
        # Eviction must work on a full store. That store was also tested when it got its first copy.
        with suppress(DiskFull):
            store.write(key, [b"\n"], 1)
        for other in others:
            try:
                other.stat(key)
            except ObjectMissing:
                continue
            except StoreUnavailable as outage:
                outages[other.name] = str(outage)
            else:
                hint = (
                    "They would count as two copies although there is only one, so keep only one of them "
                    "in the settings. If you keep the store under a new name, rebuild the catalog "
                    "afterwards (`longhold rebuild`)."
                )
                raise SettingsError(
                    f"the stores '{store.name}' and '{other.name}' are the same storage location", hint
                )
        with lease.transaction() as tx:
            abandon(tx, store.name, key)
    sweep(repo)
    return outages


def shared_file(repo: Repository, stored: StoredPack, names: Sequence[str]) -> str | None:
    """Return a message if two of the stores share the file of the pack or its record, as through a link."""
    for key in (pack_key(stored.pack.id), record_key(stored.number)):
        owners: dict[tuple[int, int], str] = {}
        for name in dict.fromkeys(names):
            file_id = repo.stores[name].file_id(key)
            if file_id and owners.setdefault(file_id, name) != name:
                return (
                    f"the stores '{owners[file_id]}' and '{name}' share files through symbolic or hard "
                    "links, so those files exist only once. Replace the links with real copies"
                )
    return None
