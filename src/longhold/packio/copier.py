"""Copy one pack to one store, or replace the bad copy there: write, check, then swap.

Nothing here deletes an object. The bytes are checked while they are sent, so a store never takes a copy that
is worse than the one it has.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from longhold.catalog import events, packs, reservations, tape
from longhold.catalog.packs import Copy, StoredPack
from longhold.errors import ObjectExists, ObjectMissing, Offline, StoreError, StoreUnavailable, TryAgain
from longhold.format.check import PackCheck
from longhold.format.layout import pack_key
from longhold.jobs.lease import Lease
from longhold.model import Entry
from longhold.packio.checking import (
    files_of,
    inspect_copy,
    require_online,
    state_after,
    verify_copy,
    with_index,
)
from longhold.packio.reader import OnTape
from longhold.packio.salvage import Salvage
from longhold.packio.store_alias_check import refuse_aliases
from longhold.packio.sweep import reserve_unfinished, sweep
from longhold.repository import Repository
from longhold.stores.base import Store
from longhold.util.clock import now


class _BadSource(Exception):
    """The bytes that were read for the copy are not what they should be."""


class PackCopier:
    def __init__(self, repo: Repository, lease: Lease, stored: StoredPack, target: Store) -> None:
        self._repo = repo
        self._lease = lease
        self._stored = stored
        self._target = target
        self._key = pack_key(stored.pack.id)
        self._is_there = False

    def copy(self) -> bool:
        """Returns whether the target has a good copy now. If not, it has every file that any copy gives."""
        if self._look_at_target():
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
        """For a pack that has no whole copy: give the target every file that any copy gives."""
        if not self._look_at_target():
            for source in self._sources():
                self._verify(self._repo.stores[source.store])
            self._salvage()

    def _sources(self) -> list[Copy]:
        return [copy for copy in self._repo.locate(self._stored.number)[1] if copy.store != self._target.name]

    def _look_at_target(self) -> bool:
        """Returns whether a good copy is there already, such as one that a killed job has left."""
        repo, target = self._repo, self._target
        sweep(repo)
        with repo.catalog.reading() as tx:
            if reservations.is_reserved(tx, target.name, self._key):
                raise TryAgain(f"{self._key} is yet to be removed from the store '{target.name}'")
            known = packs.copy_in(tx, self._stored.number, target.name)
        try:
            target.stat(self._key)
        except ObjectMissing:
            return False
        self._is_there = True
        others = [repo.stores[copy.store] for copy in self._sources() if copy.state != "missing"]
        if (unasked := refuse_aliases(repo, self._lease, target, others)) and len(unasked) == len(others):
            raise StoreUnavailable(next(iter(unasked.values())))
        if known and known.state not in ("good", "missing"):
            return False
        require_online(self._stored, target)
        return self._record(self._read_back(files_of(repo, self._stored, target)))

    def _copy_whole(self, copy: Copy) -> bool:
        source = self._repo.stores[copy.store]
        require_online(self._stored, source)
        if copy.state != "good" and self._verify(source).state != "good":  # The mark may be out of date.
            return False
        try:
            files = files_of(self._repo, self._stored, source)
            self._send(source.read(self._key), files, lambda sent: sent.state == "good")
        except _BadSource:
            if self._verify(source).state == "good":
                raise TryAgain(f"the store '{source.name}' gave wrong bytes for {self._key} once") from None
            return False
        with self._lease.transaction() as tx:
            packs.note_verified(tx, self._stored.number, source.name, now())
        return True

    def _salvage(self) -> bool:
        """The other copies have just been read."""
        if self._is_there and self._verify(self._target).state == "good":
            return True
        copies = self._repo.locate(self._stored.number)[1]
        if not packs.could_gain(copies, self._target.name):
            return False
        present = [copy for copy in copies if copy.state != "missing"]
        salvage = Salvage(self._repo, self._stored, present, self._target.name)
        try:
            return self._send(salvage.chunks(), salvage.files, salvage.has_all_that_is_left)
        except _BadSource:
            raise TryAgain(f"a copy of {self._key} got worse while it was read") from None

    def _send(self, chunks: Iterable[bytes], files: Sequence[Entry], will_do: Callable[[Copy], bool]) -> bool:
        """Returns whether the new copy is good."""
        pack, target, lease = self._stored.pack, self._target, self._lease
        check = PackCheck(with_index(pack, files))

        def checked() -> Iterator[bytes]:
            try:
                for chunk in chunks:
                    lease.advance(size=len(chunk))
                    check.update(chunk)
                    if check.size > pack.size:
                        raise _BadSource
                    yield chunk
            except StoreError as error:
                raise _BadSource from error
            if not will_do(state_after(check, pack, target.name)):
                raise _BadSource
            lease.confirm()

        reservation = reserve_unfinished(lease, target, self._key)
        # A pack that lies in a bundle may have an older object under its own key as well.
        send = target.replace if self._is_there or self._repo.takes_bundles(target.name) else target.write
        with suppress(ObjectExists):  # If another job has been quicker, its copy is read back instead.
            send(self._key, checked(), pack.size)
        if self._repo.takes_bundles(target.name):
            with lease.transaction() as tx:
                tape.unplace(tx, target.name, [self._stored.number])
        written = self._read_back(files)
        is_good = self._record(written, reservation)
        if not will_do(written):
            raise TryAgain(f"{self._key} did not read back from the store '{target.name}' as it was written")
        return is_good

    def _read_back(self, files: Sequence[Entry]) -> Copy:
        return inspect_copy(self._target, self._stored.pack, files, lambda _: self._lease.advance())

    def _verify(self, store: Store) -> Copy:
        require_online(self._stored, store)
        return verify_copy(self._repo, self._stored, store, lambda _: self._lease.advance())

    def _record(self, copy: Copy, reservation: str | None = None) -> bool:
        number, name = self._stored.number, self._target.name
        with self._lease.transaction() as tx:
            before = packs.copy_in(tx, number, name)
            packs.set_copy(tx, number, copy, verified=now())
            if reservation:
                reservations.remove(tx, name, reservation)
            if copy.state == "good":
                packs.set_loss(tx, number, None)
                if before and before.state != "good":
                    events.note_check(tx, self._stored.holding_id, name, "repaired")
            elif reservation:
                events.note_check(tx, self._stored.holding_id, name, "salvaged")
        return copy.state == "good"
