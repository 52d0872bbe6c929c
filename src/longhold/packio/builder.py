"""The order of a write: reserve the key, write the pack, commit. And the sweep of what never got that far."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from longhold.catalog import Transaction, packs, reservations
from longhold.catalog.packs import Copy
from longhold.errors import LongholdError, StoreUnavailable, TryAgain
from longhold.format.layout import new_id, pack_key
from longhold.format.records import HoldingHead, PackAdded, PackRepacked, VersionHead
from longhold.jobs.lease import Lease, LeaseLost
from longhold.journal import identity, records
from longhold.model import Entry, Pack
from longhold.packio import copy_states
from longhold.packio.checking import read_back
from longhold.packio.pack_object import PackObject
from longhold.repository import Repository, capacity
from longhold.util.clock import now


class PackBuilder:
    """A pack on its way to the primary store, under a reserved key."""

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

    def write(self, chunks: Iterable[bytes], max_size: int) -> None:
        try:
            PackObject(self.store, self.id).write(chunks, max_size)
        except StoreUnavailable:
            self._lease.confirm()  # If the job has ended, a sweep has taken the file, and the store is well.
            raise

    def read_back(self, pack: Pack, listed: Sequence[Entry]) -> None:
        """Check the stored bytes against the digests that were taken from the source."""
        files = [entry for entry in listed if entry.is_packed]
        if read_back(self.store, pack, files, lambda _: self._lease.advance()).state != "good":
            raise TryAgain(f"a pack did not read back from the store '{self.store.name}' as it was written")
        self._verified = True

    def commit(self, tx: Transaction, change: PackAdded | PackRepacked, listed: Sequence[Entry] = ()) -> None:
        """The commit point. `tx` must be one that checks the lease."""
        commit_pack(tx, self.store.name, change, listed, self._verified)


def commit_pack(
    tx: Transaction, store: str, change: PackAdded | PackRepacked, listed: Sequence[Entry], verified: bool
) -> None:
    number = records.commit(tx, change, listed)
    copy_states.note_written(tx, number, Copy(store, "good"), now() if verified else None)
    reservations.remove(tx, store, pack_key(change.pack.id))


@contextmanager
def new_pack(
    repo: Repository, lease: Lease, holding: HoldingHead, version: VersionHead
) -> Iterator[PackBuilder]:
    identity.prepare(repo, repo.primary)  # The job may have been planned elsewhere, or for another store.
    capacity.require_room(repo, repo.primary)
    pack = PackBuilder(repo, lease, holding, version)
    with lease.transaction() as tx:
        reservations.add(tx, pack.store.name, pack_key(pack.id), lease.task.token)
    try:
        yield pack
        if not lease.completed:
            lease.confirm()
    except LeaseLost:
        # The sweep may have passed before the write ended. On any other fault the commit may have
        # gone through after all, so the sweep, which asks the catalog, decides.
        with repo.catalog.reading() as tx:
            committed = packs.is_known(tx, pack.id)
        if not committed:
            with suppress(LongholdError):
                PackObject(pack.store, pack.id).delete()
        raise
