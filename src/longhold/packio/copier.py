"""Copy a pack to a store, or replace the bad copy there. Migrate, repair and the cache refill all do it here.

The old object is never deleted first. The bytes are checked while they are sent, so a store never takes a
copy that is worse than the one it has.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from longhold.catalog import Transaction, events, jobs, packs, reservations, tape
from longhold.catalog.packs import Copy, StoredPack
from longhold.errors import ObjectExists, Offline, StoreError, StoreUnavailable, TryAgain
from longhold.format.pack_key import pack_key
from longhold.jobs.lease import Lease
from longhold.journal import identity
from longhold.model import Entry
from longhold.packio import copy_states
from longhold.packio.availability import is_offline, require_online
from longhold.packio.checking import counted, read_back, start_check, state_after, verify_copy
from longhold.packio.indexes import packed_files
from longhold.packio.offline import OnTape
from longhold.packio.pack_object import checked_copies, pack_object
from longhold.packio.parity_check import check_parity
from longhold.packio.salvage import Salvage
from longhold.packio.store_alias_check import refuse_aliases
from longhold.packio.sweep import abandon, reserve_unfinished, sweep
from longhold.repository import Repository, capacity
from longhold.stores.base import Store
from longhold.util.clock import now


class CacheBusy(Exception):
    """Another job is refilling or evicting that pack."""


class _BadSource(Exception):
    """The bytes that were read for the copy are not what they should be."""


class PackBytes(NamedTuple):
    """The bytes for a new copy, and how to check them."""

    chunks: Iterable[bytes]
    # With None, the files are checked only in the read-back, by the index of the new copy.
    files: Sequence[Entry] | None
    is_acceptable: Callable[[Copy], bool] = lambda copy: copy.state == "good"


def copy_object(
    repo: Repository,
    lease: Lease,
    stored: StoredPack,
    content: PackBytes,
    target: Store,
    record: Callable[[Transaction, Copy], None],
    overwrite: bool = False,
    reservation: str | None = None,
) -> Copy:
    """Reserve the key, write the pack, read it back, and return the state of the new copy.

    The store swaps the new object in only after all its bytes have passed the check. `record` runs in the
    transaction that ends the reservation. A caller that has reserved the key itself gives its `reservation`.
    """
    pack, destination = stored.pack, pack_object(target, stored.pack.id)
    check = start_check(pack, content.files or ())

    def checked_chunks() -> Iterator[bytes]:
        try:
            for chunk in content.chunks:
                check.update(chunk)
                if check.size > pack.size:
                    raise _BadSource
                yield chunk
        except StoreError as error:
            raise _BadSource from error
        if not content.is_acceptable(state_after(check, pack, target.name)):
            raise _BadSource
        lease.confirm()

    reservation = reservation or reserve_unfinished(lease, target, destination.key)
    # A pack that lies in a bundle may have an older object under its own key as well.
    with suppress(ObjectExists):  # If another job has been quicker, its copy is read back instead.
        destination.write_copy(pack, checked_chunks(), overwrite or repo.takes_bundles(target.name))
    if repo.takes_bundles(target.name):
        with lease.transaction() as tx:
            tape.unplace(tx, target.name, [stored.number])
    files = packed_files(repo, stored, target) if content.files is None else content.files
    written = read_back(target, pack, files, lambda _: lease.advance())
    has_parity = destination.has_parity()
    with lease.transaction() as tx:
        reservations.remove(tx, target.name, reservation)
        record(tx, written)
        copy_states.note_parity(tx, stored.number, target.name, has_parity or None)
    return written


def refill_cache(repo: Repository, lease: Lease, stored: StoredPack, source: Store) -> bool:
    """Copy a recalled pack to the first store, and return whether that store has a good copy now.

    A damaged pack never enters the cache. Its reader finds out on tape which files are damaged.
    """
    cache, key = repo.primary, pack_key(stored.pack.id)
    identity.prepare(repo, cache)
    if cache.may_archive and is_offline(cache, stored.pack):
        return False
    sweep(repo)
    has_room = capacity.has_room_for_recall(repo, cache, stored.pack.size)
    with lease.transaction() as tx:
        if (known := packs.copy_in(tx, stored.number, cache.name)) and known.state != "missing":
            return known.state in ("good", "obsolete")
        if reservations.is_reserved(tx, cache.name, key):
            if reservations.is_abandoned(tx, cache.name, key):
                return False
            raise CacheBusy
        if not has_room:
            return False
        reservations.add(tx, cache.name, key, lease.task.token)
        jobs.enter_step(tx, lease.job_id, "refilling")

    def record(tx: Transaction, written: Copy) -> None:
        if written.state == "good":
            copy_states.note_written(tx, stored.number, written, now())
            copy_states.note_copied_from(tx, stored.number, source.name)
        else:
            abandon(tx, cache.name, key)

    # The files are not given, because to read the index first would cost a seek on tape.
    content = PackBytes(counted(pack_object(source, stored.pack.id).read(), lambda _: lease.advance()), None)
    try:
        if copy_object(repo, lease, stored, content, cache, record, reservation=key).state == "good":
            return True
    except _BadSource:
        with lease.transaction() as tx:
            abandon(tx, cache.name, key)
    sweep(repo)
    return False


class PackCopier:
    """Chooses the source for a copy of a pack in the target store, and falls back to the next source."""

    def __init__(self, repo: Repository, lease: Lease, stored: StoredPack, target: Store) -> None:
        self._repo = repo
        self._lease = lease
        self._stored = stored
        self._target = target
        self._key = pack_key(stored.pack.id)
        self._target_has_object = False

    def copy(self) -> bool:
        """Return whether the target has a good copy now. If not, it has every file that any copy gives."""
        if self._has_good_copy_already():
            return True
        outages: list[StoreUnavailable] = []
        for source in self._sources():
            try:
                if self._copy_whole(source):
                    return True
            except Offline as error:
                outages.insert(0, OnTape(str(error), [self._stored.number], source.store))
            except StoreUnavailable as error:
                outages.append(error)
        if outages:
            raise outages[0]
        return self._salvage()

    def salvage(self) -> None:
        """Give the target every file that any copy gives. This is for a pack that has no whole copy."""
        if not self._has_good_copy_already():
            for source in self._sources():
                self._verify(self._repo.stores[source.store])
            self._salvage()

    def heal(self) -> bool:
        """Rewrite the target's copy from the parity and the good blocks of all copies that can be read now.

        Return whether it is good now. If the result is not whole, it is written only if it gains something.
        """
        repo, stored, pack = self._repo, self._stored, self._stored.pack
        copies = sorted(repo.locate(stored.number)[1], key=lambda copy: copy.store != self._target.name)
        sources = [pack_object(repo.stores[copy.store], pack.id) for copy in copies]
        for checked in checked_copies(sources, pack, self._keep_lease):
            if self._has_good_copy_already():
                return True
            files = packed_files(repo, stored, *(source.store for source in sources))
            check = start_check(pack, files)
            for chunk in counted(checked.read_best(0, pack.size), self._keep_lease):
                check.update(chunk)
            best = state_after(check, pack, self._target.name)
            if self._is_gain(best):
                try:
                    if self._send(PackBytes(checked.read_best(0, pack.size), files, best.__eq__)):
                        return True
                except _BadSource:
                    raise self._more_damage() from None
        return False

    def _is_gain(self, new: Copy) -> bool:
        with self._repo.catalog.reading() as tx:
            own = packs.copy_in(tx, self._stored.number, self._target.name)
        if new.state == "good" or not own or own.state == "missing":
            return new.state == "good"
        loses_nothing = new.damaged_offsets <= own.damaged_offsets and new.has_index >= own.has_index
        return loses_nothing and packs.could_gain([own, new._replace(store="")], own.store)

    def _more_damage(self) -> TryAgain:
        return TryAgain(f"more damage appeared in a copy of {self._key} while it was being read")

    def _sources(self) -> list[Copy]:
        return [copy for copy in self._repo.locate(self._stored.number)[1] if copy.store != self._target.name]

    def _has_good_copy_already(self) -> bool:
        """Look for a good copy in the target, such as one that a killed job has left, and record it."""
        repo, stored, target = self._repo, self._stored, self._target
        sweep(repo)
        with repo.catalog.reading() as tx:
            if reservations.is_reserved(tx, target.name, self._key):
                raise TryAgain(
                    f"an old copy of {self._key} has to be removed from the store '{target.name}' first"
                )
            known = packs.copy_in(tx, stored.number, target.name)
        if not pack_object(target, stored.pack.id).exists():
            return False
        self._target_has_object = True
        others = [repo.stores[copy.store] for copy in self._sources() if copy.state != "missing"]
        if (outages := refuse_aliases(repo, self._lease, target, others)) and len(outages) == len(others):
            raise StoreUnavailable(next(iter(outages.values())))
        if known and known.state not in ("good", "missing"):
            return False
        require_online(stored, target)
        found = read_back(target, stored.pack, packed_files(repo, stored, target), self._keep_lease)
        with self._lease.transaction() as tx:
            self._record(tx, found, was_written=False)
        if found.state == "good":  # The killed job may not have written the parity.
            check_parity(repo, self._lease, stored, target, repair=True)
        return found.state == "good"

    def _copy_whole(self, copy: Copy) -> bool:
        source = self._repo.stores[copy.store]
        require_online(self._stored, source)
        if copy.state != "good" and self._verify(source).state != "good":  # The mark may be out of date.
            return False
        was_read = False

        def chunks() -> Iterator[bytes]:
            nonlocal was_read
            yield from pack_object(source, self._stored.pack.id).read()
            was_read = True

        try:
            self._send(PackBytes(chunks(), packed_files(self._repo, self._stored, source)))
        except _BadSource:
            if self._verify(source).state == "good":
                raise TryAgain(
                    f"the store '{source.name}' returned wrong data for {self._key} once, but the right "
                    "data on a second read"
                ) from None
            return False
        if was_read:  # The source is not read if another job has written the copy first.
            with self._lease.transaction() as tx:
                copy_states.note_copied_from(tx, self._stored.number, source.name)
        return True

    def _salvage(self) -> bool:
        """Write the best of all copies to the target. The other copies must just have been read."""
        if self._target_has_object and self._verify(self._target).state == "good":
            return True
        if self.heal():
            return True
        copies = self._repo.locate(self._stored.number)[1]
        if not packs.could_gain(copies, self._target.name):
            return False
        present = [copy for copy in copies if copy.state != "missing"]
        salvage = Salvage(self._repo, self._stored, present, self._target.name)
        try:
            return self._send(PackBytes(salvage.chunks(), salvage.files, salvage.has_all_that_is_left))
        except _BadSource:
            raise self._more_damage() from None

    def _send(self, content: PackBytes) -> bool:
        """Write the new copy, and return whether it is good."""
        lease, target, record = self._lease, self._target, partial(self._record, was_written=True)
        content = content._replace(chunks=counted(content.chunks, lambda size: lease.advance(size=size)))
        written = copy_object(
            self._repo, lease, self._stored, content, target, record, overwrite=self._target_has_object
        )
        if not content.is_acceptable(written):
            raise TryAgain(
                f"the data that was read back from the store '{target.name}' differs from what was just "
                f"written ({self._key})"
            )
        return written.state == "good"

    def _verify(self, store: Store) -> Copy:
        require_online(self._stored, store)
        return verify_copy(self._repo, self._stored, store, self._keep_lease)

    def _keep_lease(self, _: int) -> None:
        self._lease.advance()

    def _record(self, tx: Transaction, copy: Copy, was_written: bool) -> None:
        number, holding_id, _ = self._stored
        before = packs.copy_in(tx, number, copy.store)
        copy_states.note_written(tx, number, copy, now())
        if copy.state == "good":
            copy_states.note_whole_again(tx, number)
            if before and before.state != "good":
                events.note_check(tx, holding_id, copy.store, "repaired")
        elif was_written:
            events.note_check(tx, holding_id, copy.store, "salvaged")
