"""The order of a write: reserve the key, write the pack, commit. And the sweep of what never got that far."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from longhold.care import identity, journal, room
from longhold.care.inspection import inspect_copy
from longhold.care.vault import Vault
from longhold.catalog import Transaction, packs, repacks, reservations
from longhold.catalog.columns import now
from longhold.catalog.packs import Copy
from longhold.errors import LongholdError, StoreUnavailable, TryAgain
from longhold.jobs.lease import Lease, LeaseLost
from longhold.model import Entry, Pack
from longhold.pack.layout import new_id, pack_id_of, pack_key
from longhold.pack.records import HoldingHead, PackAdded, PackRepacked, VersionHead
from longhold.stores.base import Store

# Joins a key and a random id in a reservation that covers only the unfinished writes of that key.
_UNFINISHED = " unfinished "

log = logging.getLogger(__name__)


class NewPack:
    """A pack on its way to the primary store, under a reserved key."""

    def __init__(self, vault: Vault, lease: Lease, holding: HoldingHead, version: VersionHead) -> None:
        self.id = new_id()
        self.key = pack_key(self.id)
        self.store = vault.primary
        self.info = {
            "Longhold-Holding": holding.uid,
            "Longhold-Label": holding.label,
            "Longhold-Version": str(version.number),
        }
        self._lease = lease
        self._verified = False

    def write(self, chunks: Iterable[bytes], max_size: int) -> None:
        try:
            self.store.write(self.key, chunks, max_size)
        except StoreUnavailable:
            self._lease.confirm()  # If the job has ended, a sweep has taken the file, and the store is well.
            raise

    def read_back(self, pack: Pack, listed: Sequence[Entry]) -> None:
        """Check the stored bytes against the digests that were taken from the source."""
        files = [entry for entry in listed if entry.is_packed]
        if inspect_copy(self.store, pack, files, lambda _: self._lease.advance()).state != "good":
            raise TryAgain(f"a pack did not read back from the store '{self.store.name}' as it was written")
        self._verified = True

    def commit(self, tx: Transaction, change: PackAdded | PackRepacked, listed: Sequence[Entry] = ()) -> None:
        """The commit point. `tx` must be one that checks the lease."""
        commit_pack(tx, self.store.name, change, listed, self._verified)


def commit_pack(
    tx: Transaction, store: str, change: PackAdded | PackRepacked, listed: Sequence[Entry], verified: bool
) -> None:
    packs.set_copy(tx, journal.commit(tx, change, listed), Copy(store, "good"), now() if verified else None)
    reservations.remove(tx, store, pack_key(change.pack.id))


@contextmanager
def new_pack(vault: Vault, lease: Lease, holding: HoldingHead, version: VersionHead) -> Iterator[NewPack]:
    identity.prepare(vault, vault.primary)  # The job may have been planned elsewhere, or for another store.
    room.require_room(vault, vault.primary)
    pack = NewPack(vault, lease, holding, version)
    with lease.transaction() as tx:
        reservations.add(tx, pack.store.name, pack.key, lease.task.token)
    try:
        yield pack
        if not lease.completed:
            lease.confirm()
    except LeaseLost:
        # The sweep may have passed before the write ended. On any other fault the commit may have
        # gone through after all, so the sweep, which asks the catalog, decides.
        with vault.catalog.reading() as tx:
            committed = packs.is_known(tx, pack.id)
        if not committed:
            with suppress(LongholdError):
                pack.store.delete(pack.key)
        raise


@contextmanager
def fresh_keys(lease: Lease, store: Store, *keys: str) -> Iterator[None]:
    """Reserve keys that nobody else uses. The block must end with a transaction that checks the lease."""
    with lease.transaction() as tx:
        for key in keys:
            reservations.add(tx, store.name, key, lease.task.token)
    try:
        yield
    except LeaseLost:  # The sweep may have passed before the write ended.
        for key in keys:
            with suppress(LongholdError):
                store.delete(key)
        raise


def reserve_unfinished(lease: Lease, store: Store, key: str) -> str:
    """For a write to a key that may hold a wanted object. Returns the name of the reservation.

    If the task dies, the sweep removes what the write has left, and not a whole object under the key.
    """
    reservation = f"{key}{_UNFINISHED}{new_id()}"
    with lease.transaction() as tx:
        reservations.add(tx, store.name, reservation, lease.task.token)
    return reservation


def sweep(vault: Vault) -> None:
    """Remove the objects of abandoned tasks. What cannot be removed now stays reserved for the next sweep."""
    with vault.catalog.reading() as tx:
        abandoned = reservations.abandoned(tx)
    for store in vault.stores.values():
        if keys := [key for name, key in abandoned if name == store.name]:
            try:
                # A catalog from a backup may hold the reservation of a pack that was committed since.
                identity.check(vault, store)
                identity.check_others(vault, store)
                for key in keys:
                    (_remove_unfinished if _UNFINISHED in key else _remove)(vault, store, key)
            except LongholdError as error:
                log.debug("cannot sweep the store '%s': %s", store.name, error)


def _remove_unfinished(vault: Vault, store: Store, reservation: str) -> None:
    key = reservation.partition(_UNFINISHED)[0]
    store.discard_unfinished(key)
    with vault.catalog.writing() as tx:
        reservations.remove(tx, store.name, reservation)
        # The write may have ended after a purge removed the pack.
        for number in repacks.retired_among(tx, packs.numbers_of(tx, [pack_id_of(key) or ""]).values()):
            packs.set_copy(tx, number, Copy(store.name, "obsolete"))


def _remove(vault: Vault, store: Store, key: str) -> None:
    pack_id = pack_id_of(key) or ""
    with vault.catalog.reading() as tx:
        # Another sweep may have come first, and the pack may be back from tape.
        if not reservations.is_abandoned(tx, store.name, key):
            return
        was_copy = packs.has_loose_copy(tx, pack_id, store.name)
    if was_copy:
        store.discard_unfinished(key)
    else:
        store.delete(key)
    with vault.catalog.writing() as tx:
        if reservations.is_abandoned(tx, store.name, key):
            reservations.remove(tx, store.name, key)
        if not was_copy and packs.has_loose_copy(tx, pack_id, store.name):
            # All that happened during the delete, which may have taken the new object.
            packs.add_damage(tx, packs.number_of(tx, pack_id), store.name, "missing")
