"""Let successors take over, and remove the packs that they replace.

First a successor and its record reach every permanent store. Then a record retires the old pack, and reaches
those stores too. Only then are the old copies removed. So the catalog can be rebuilt from any store at any
time. Nothing waits for a removable store. It keeps the old packs, and goes through the same steps when it is
back.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import attrgetter

from longhold.catalog import Transaction, holdings, jobs, packs, repacks
from longhold.catalog.journal import stored_up_to
from longhold.catalog.packs import Copy, StoredPack
from longhold.catalog.repacks import RepackStatus
from longhold.errors import DiskFull, StoreError, StoreUnavailable, TapeTimeout
from longhold.format.records import PacksRetired
from longhold.jobs.lease import Lease
from longhold.journal import identity, records
from longhold.lifecycle.labels import writer_of
from longhold.model import Finding
from longhold.packio import copy_states
from longhold.packio.checking import check_before_removal, verify_copy
from longhold.packio.content import damaged_in_all
from longhold.packio.offline import OnTape
from longhold.packio.sweep import sweep
from longhold.repository import Repository
from longhold.repository.removable import has_purged_data
from longhold.tiering import bundling, replication
from longhold.util.iterate import batched

# These jobs look entries up once, and read their packs later.
_READERS = ("get", "retrieve", "stage", "diff", "identify", "scan")
AT_ONCE = 5000
_NUMBER = attrgetter("number")


class PackCollector:
    """Does as much as is possible now. Afterwards `blockers` says what the rest is waiting for."""

    def __init__(self, repo: Repository, lease: Lease) -> None:
        self.blockers: dict[str, None] = {}
        self._repo = repo
        self._lease = lease
        self._catalog = repo.catalog

    def run(self) -> None:
        with self._catalog.reading() as tx:
            successors = repacks.successors(tx)
        if successors:
            self._replicate(successors)
            self._take_over(successors)
        self._remove_obsolete()

    def catch_up(self, name: str) -> None:
        """Remove from a removable store what purges have removed from the other stores."""
        repo, store = self._repo, self._repo.stores[name]
        identity.prepare(repo, store)
        lacking = self._catalog.paged(lambda tx, last: packs.lacking_successors(tx, name, last), 0, _NUMBER)
        replication.copy_all(repo, self._lease, name, lacking)
        records.store_new_records(repo, store)
        is_done = True
        for stored in self._catalog.paged(
            lambda tx, last: packs.with_copy_in(tx, name, ["obsolete"], last), 0, _NUMBER
        ):
            self._lease.advance()
            with self._catalog.reading() as tx:
                status = repacks.status_of(tx, stored.number)
            if (status.retired or 0) <= self._stored_up_to(name) and self._may_remove(status, [name]):
                with self._lease.transaction() as tx:
                    bundling.discard_copy(tx, stored, name)
            else:
                is_done = False
        sweep(repo)
        if is_done:
            records.rewrite_erased_records(repo, store)

    @contextmanager
    def tolerating_store_errors(self) -> Iterator[None]:
        """Add a store's error in the block to `blockers`, so that it does not fail the job."""
        try:
            yield
        except OnTape:
            raise
        except (StoreUnavailable, StoreError, DiskFull, TapeTimeout) as error:
            self.blockers[f"a store to work again ({str(error).rstrip('.')})"] = None

    def _replicate(self, successors: list[RepackStatus]) -> None:
        repo = self._repo
        for name in repo.required:
            with self.tolerating_store_errors():
                identity.prepare(repo, repo.stores[name])
                bundling.confirm_on_tape(repo, repo.stores[name])
                with self._catalog.reading() as tx:
                    lacking = packs.lacking(tx, (successor.number for successor in successors), name)
                replication.copy_all(repo, self._lease, name, lacking)
                bundling.confirm_on_tape(repo, repo.stores[name])
        self._send_records(successors[-1].number)

    def _send_records(self, number: int) -> int:
        """Send the records up to `number`, and return the number up to which every store has them."""
        repo, reached = self._repo, []
        for name in dict.fromkeys([repo.primary.name, *repo.required]):
            if self._stored_up_to(name) < number:
                with self.tolerating_store_errors():
                    identity.prepare(repo, repo.stores[name])
                    replication.refuse_overdue(
                        repo, name, replication.send_records(repo, self._lease, name, True)
                    )
            reached.append(self._stored_up_to(name))
            if reached[-1] < number:
                self.blockers[f"the store '{name}' to receive the newest change records"] = None
        return min(reached)

    def _stored_up_to(self, name: str) -> int:
        with self._catalog.reading() as tx:
            return stored_up_to(tx, name) or 0

    def _take_over(self, successors: list[RepackStatus]) -> None:
        by_holding = attrgetter("holding_id")
        for holding_id, group in groupby(sorted(successors, key=by_holding), by_holding):
            for batch in batched(group, AT_ONCE):
                with self._lease.transaction(patient=True) as tx:
                    if moves := [
                        move
                        for successor in batch
                        if (move := self._move_for(tx, holding_id, successor.number))
                    ]:
                        records.commit(tx, PacksRetired(moves))

    def _move_for(self, tx: Transaction, holding_id: int, number: int) -> tuple[int, int | None] | None:
        """Return the pack to retire and the pack that replaces it, or None if the successor must wait."""
        if not (old := repacks.status_of(tx, number).replaces):
            return None
        good = {copy.store for copy in packs.copies_of(tx, number) if copy.state == "good"}
        if not good and not self._is_on_its_way(tx, number):
            # The successor has no good copy. It is given up and made again, unless the old pack is gone.
            is_all = all(copy.state == "missing" for copy in packs.copies_of(tx, old))
            return (old, number) if is_all else (number, None)
        for name in self._repo.required:
            if name not in good or (stored_up_to(tx, name) or 0) < number:
                self.blockers[f"the store '{name}' to have a good copy of the rewritten data"] = None
                return None
        # A put may have planned hard links to where a file lies now.
        holding = holdings.find(tx, holding_id)
        if holding and (job_id := writer_of(tx, holding.owner, holding.label, holding.door)):
            self.blockers[f"job {job_id}, which is writing to '{holding.label}'"] = None
            return None
        return old, number

    def _is_on_its_way(self, tx: Transaction, number: int) -> bool:
        return any(not packs.lacking(tx, [number], name) for name in self._repo.required)

    def _remove_obsolete(self) -> None:
        after = 0
        while True:
            with self._catalog.reading() as tx:
                if not (found := packs.with_copies(tx, ["obsolete"], after)):
                    return
                page = [stored for stored in found if self._has_fixed_copy(tx, stored)]
                statuses = [repacks.status_of(tx, stored.number) for stored in page]
            everywhere = self._send_records(max((status.retired or 0 for status in statuses), default=0))
            for stored, status in zip(page, statuses, strict=True):
                self._lease.advance()
                if (
                    status.retired
                    and status.retired <= everywhere
                    and self._may_remove(status, self._repo.required)
                ):
                    with self._lease.transaction() as tx:
                        self._discard(tx, stored)
            sweep(self._repo)
            after = found[-1].number

    def _has_fixed_copy(self, tx: Transaction, stored: StoredPack) -> bool:
        return any(copy.store not in self._repo.optional for copy in packs.copies_of(tx, stored.number))

    def _may_remove(self, status: RepackStatus, stores: list[str]) -> bool:
        """Return whether the copies of a retired pack may be removed.

        Each of the `stores` is asked for the successor, because the catalog would not notice its loss.
        """
        assert status.retired
        with self._catalog.reading() as tx:
            if job_id := jobs.running_before(tx, _READERS, status.retired):
                self.blockers[f"job {job_id}, which may still be reading the old data"] = None
                return False
            number = repacks.in_place_of(tx, status.origin)
        if not number:
            return True
        successor, copies = self._repo.locate(number)
        assert successor
        if number < status.number:
            return self._has_every_file(successor, copies)  # The retired pack is an abandoned successor.
        wanted = set(stores)
        good = [
            self._repo.stores[copy.store] for copy in copies if copy.state == "good" and copy.store in wanted
        ]
        with self.tolerating_store_errors():
            for store, state in check_before_removal(self._repo, successor, good, self._advance):
                if state == "good":
                    wanted.remove(store.name)
        for name in sorted(wanted):
            self.blockers[f"the store '{name}' to have a good copy of the rewritten data"] = None
        return not wanted

    def _has_every_file(self, stored: StoredPack, copies: list[Copy]) -> bool:
        found = []
        for copy in (copy for copy in copies if not self._repo.stores[copy.store].is_away()):
            with self.tolerating_store_errors():
                found.append(verify_copy(self._repo, stored, self._repo.stores[copy.store], self._advance))
        return any(copy.state != "missing" for copy in found) and not damaged_in_all(found)

    def _advance(self, _: int) -> None:
        self._lease.advance()

    def _discard(self, tx: Transaction, stored: StoredPack) -> None:
        """Discard the pack in every store, since a killed migrate may have left an unrecorded copy."""
        having = {copy.store for copy in packs.copies_of(tx, stored.number)}
        in_use = {name for name in self._repo.policy.stores if stored_up_to(tx, name) is not None}
        for name in sorted(having | in_use):
            if name in self._repo.optional:
                copy_states.note_leftover(tx, stored.number, name)
            elif name in self._repo.stores:
                bundling.discard_copy(tx, stored, name)
            else:
                self.blockers[f"the store '{name}' to be added to the settings again"] = None


def catch_up(repo: Repository, lease: Lease, name: str) -> list[Finding]:
    """Let a connected removable store catch up with the purges. Return a note if it still has purged data."""
    if not has_purged_data(repo, name):
        return []
    (collector := PackCollector(repo, lease)).catch_up(name)
    if not has_purged_data(repo, name):
        return []
    waits = " and for ".join(collector.blockers) or "its missing copies (`longhold migrate`)"
    reason = f"the removable store '{name}' may still have purged data. The removal has to wait for {waits}"
    return [Finding("note", "not-yet", None, reason)]
