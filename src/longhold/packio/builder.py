"""Write a new pack in three steps: reserve its key, write it to the first store, and commit its record."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from longhold.catalog import Transaction, packs, reservations
from longhold.catalog.packs import Copy
from longhold.errors import LongholdError, ObjectMissing, StoreUnavailable, TryAgain
from longhold.format.layout import new_id
from longhold.format.pack_key import pack_key
from longhold.format.records import HoldingHead, PackAdded, PackRepacked, VersionHead
from longhold.jobs.lease import Lease, LeaseLost
from longhold.journal import identity, records
from longhold.model import Entry, Pack
from longhold.packio import copy_states
from longhold.packio.checking import read_back
from longhold.packio.pack_object import pack_object
from longhold.repository import Repository, capacity
from longhold.stores.base import Store
from longhold.util.clock import now


class PackBuilder:
    """Writes one new pack to the first store. Get one from `new_pack`, which reserves its key."""

    def __init__(self, repo: Repository, lease: Lease, holding: HoldingHead, version: VersionHead) -> None:
        self.id = new_id()
        self.store = repo.primary
        self.info = {
            "Longhold-Holding": holding.uid,
            "Longhold-Label": holding.label,
            "Longhold-Version": str(version.number),
        }
        self._lease = lease
        self._verified = False

    def write(self, chunks: Iterable[bytes], max_size: int, expected_size: int) -> None:
        try:
            pack_object(self.store, self.id).write(chunks, max_size, expected_size, self._lease.confirm)
        except (StoreUnavailable, ObjectMissing):
            self._lease.confirm()  # If the job has ended, a sweep has removed the file; the store is up.
            raise
        self._lease.confirm()  # A sweep may have come between the pack and its parity.

    def read_back(self, pack: Pack, listed: Sequence[Entry]) -> None:
        """Check the stored bytes against the digests that were taken from the source."""
        files = [entry for entry in listed if entry.is_packed]
        if read_back(self.store, pack, files, lambda _: self._lease.advance()).state != "good":
            raise TryAgain(
                f"the data that was read back from the store '{self.store.name}' differs from what was just "
                "written"
            )
        self._verified = True

    def commit(self, tx: Transaction, change: PackAdded | PackRepacked, listed: Sequence[Entry] = ()) -> None:
        """Commit the pack's record. `tx` must be a transaction that checks the lease."""
        commit_pack(tx, self.store, change, listed, self._verified)


def commit_pack(
    tx: Transaction, store: Store, change: PackAdded | PackRepacked, listed: Sequence[Entry], verified: bool
) -> None:
    """Commit the record of a pack that has been written, add its copy, and end its reservation."""
    number = records.commit(tx, change, listed)
    copy_states.note_written(tx, number, Copy(store.name, "good"), now() if verified else None)
    if store.parity_percent:
        copy_states.note_parity(tx, number, store.name, True)
    reservations.remove(tx, store.name, pack_key(change.pack.id))


@contextmanager
def new_pack(
    repo: Repository, lease: Lease, holding: HoldingHead, version: VersionHead
) -> Iterator[PackBuilder]:
    """Reserve a key for a new pack. If the pack is never committed, a sweep removes it."""
    identity.prepare(repo, repo.primary)  # The job may have been planned elsewhere, for another store.
    capacity.require_room(repo, repo.primary)
    pack = PackBuilder(repo, lease, holding, version)
    with lease.transaction() as tx:
        reservations.add(tx, pack.store.name, pack_key(pack.id), lease.task.token)
    try:
        yield pack
        if not lease.completed:
            lease.confirm()
    except LeaseLost:
        # The sweep may have run before the write ended, so the pack is deleted here. After any other error
        # the commit may have succeeded, so the pack is left to the sweep, which asks the catalog.
        with repo.catalog.reading() as tx:
            committed = packs.is_known(tx, pack.id)
        if not committed:
            with suppress(LongholdError):
                pack_object(pack.store, pack.id).delete()
        raise
