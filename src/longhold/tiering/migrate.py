"""The migrate job: make the copies that the policy asks for, oldest first."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import Struct

from longhold.catalog import journal, packs
from longhold.errors import DiskFull, StoreError, TapeTimeout, TryAgain
from longhold.jobs.lease import Lease, lock_name
from longhold.jobs.queue import JobQueue
from longhold.journal import check_events, identity
from longhold.model import Finding, Tally, role_of
from longhold.repository import Repository
from longhold.repository.holding_names import holdings_waiting_for_tape, name_holdings
from longhold.repository.removable import away_note, has_purged_data
from longhold.tiering import bundling, replication
from longhold.tiering.recall import RecallingJob
from longhold.tiering.tape_wait import awaiting_tape
from longhold.util.iterate import batched
from longhold.util.units import count

_ALL_STORES = lock_name("migrate")


class MigrateRequest(Struct):
    flush: bool = True  # Also send bundles that are neither full nor due.
    store: str | None = None  # The schedule gives each store a job, so that a slow one delays no other.


class Migrate(RecallingJob):
    """Each task names a store and a batch of packs to copy. A task without packs plans those batches."""

    def __init__(
        self, repo: Repository, queue: JobQueue, catch_up: Callable[[Lease, str], list[Finding]]
    ) -> None:
        """`catch_up` removes the purged data from a removable store."""
        super().__init__(repo)
        self._catch_up = catch_up
        self._queue = queue

    def plan(self, lease: Lease) -> None:
        names = self._stores(lease)
        for name in names:
            self._queue.take_lock(lease, lock_name("migrate", name), "is making copies", _ALL_STORES)
        if not lease.request(MigrateRequest).store:
            self._queue.take_lock(lease, _ALL_STORES, "is making copies")
        lease.complete(Tally(), work=[(name, []) for name in self._repo.connected(names)])

    def work(self, lease: Lease) -> None:
        name, numbers = lease.payload(tuple[str, list[int]])
        with self._isolating_store_errors(lease, name), awaiting_tape(self._repo, lease):
            if numbers:
                self._copy(lease, name, numbers)
            else:
                self._plan_batches(lease, name)

    def finish(self, lease: Lease) -> None:
        repo, flush = self._repo, lease.request(MigrateRequest).flush
        check_events.record_checks(repo, lease)
        with repo.catalog.reading() as tx:
            lost = 0 if lease.request(MigrateRequest).store else packs.beyond_repair(tx)[0]
        if lost:
            names = name_holdings(repo, self._holdings_with_losses())
            reason = (
                f"some data of {names} is damaged in every store ({count(lost, 'pack')}), so only the "
                "intact files have been copied. Verify the data to see which files are lost "
                "(`longhold verify`)"
            )
            lease.report(Tally(), [Finding("failed", "no-copy", None, reason)])
        for name in self._stores(lease):
            with self._isolating_store_errors(lease, name):
                if repo.stores[name].is_removable:
                    repo.stores[name].require_up()
                if name in repo.optional:
                    with awaiting_tape(repo, lease):
                        lease.report(Tally(), self._catch_up(lease, name))
                buffered = replication.send_records(repo, lease, name, flush)
                replication.refuse_overdue(repo, name, buffered)
                if buffered:
                    names = name_holdings(repo, holdings_waiting_for_tape(repo, name))
                    reason = (
                        f"data of {names} has been sent to the store '{name}', but is not on tape yet "
                        f"({count(len(buffered), 'tar file')} in the tape server's buffer)"
                    )
                    lease.report(Tally(), [Finding("note", "buffered", None, reason)])

    def _holdings_with_losses(self) -> list[int]:
        with self._repo.catalog.reading() as tx:
            damaged = packs.holdings_with_damage(tx)
            return [holding_id for holding_id in damaged if packs.beyond_repair(tx, holding_id)[0]]

    def _stores(self, lease: Lease) -> list[str]:
        chosen = lease.request(MigrateRequest).store
        return [name for name in self._repo.policy.copies if chosen in (None, name)]

    def _plan_batches(self, lease: Lease, name: str) -> None:
        repo = self._repo
        identity.prepare(repo, repo.stores[name])
        bundling.confirm_on_tape(repo, repo.stores[name])
        for batches in batched(replication.batches_for(repo, name, lease.request(MigrateRequest).flush), 100):
            size = sum(stored.pack.size for batch in batches for stored in batch)
            lease.report(
                Tally(planned_size=size),
                work=[(name, [member.number for member in batch]) for batch in batches],
            )

    def _copy(self, lease: Lease, name: str, numbers: list[int]) -> None:
        with self._repo.catalog.reading() as tx:
            batch = packs.lacking(tx, numbers, name)
        findings = replication.copy(self._repo, lease, name, batch)
        with self._repo.catalog.reading() as tx:
            left = packs.lacking(tx, numbers, name)
        size = sum(stored.pack.size for stored in batch if stored not in left)
        lease.complete(Tally(packs=len(batch) - len(findings), size=size), findings)

    @contextmanager
    def _isolating_store_errors(self, lease: Lease, name: str) -> Iterator[None]:
        """Report a store that stays down or full as a finding, so that the other stores get their copies."""
        tries = self._queue.settings.retries_of(role_of("migrate", "work"))[0]
        try:
            yield
        except (TryAgain, DiskFull, StoreError, TapeTimeout) as error:
            may_pass = isinstance(error, DiskFull) or (
                isinstance(error, TryAgain) and error.is_worth_retrying
            )
            if self._repo.stores[name].is_away():
                finding = away_note(name, "it gets its copies when it is back")
            elif lease.task.failures < tries and may_pass:
                raise error if isinstance(error, TryAgain) else TryAgain(str(error)) from error
            else:
                reason = f"some copies could not be made in the store '{name}': {error}"
                finding = Finding("failed", error.code, None, reason)
            if not any(known.reason == finding.reason for known in self._queue.findings(lease.job_id)):
                lease.report(Tally(), [finding])


def is_due(repo: Repository, name: str, flush: bool) -> bool:
    """Return whether a migrate would have anything to send to this store."""
    if repo.stores[name].is_away():
        return False
    with repo.catalog.reading() as tx:
        stored, last = journal.stored_up_to(tx, name) or 0, journal.last_number(tx)
    if name in repo.optional and has_purged_data(repo, name):
        return True
    if repo.takes_bundles(name):
        owes_records = replication.is_ledger_due(repo, name)
    else:
        owes_records = stored < last and name != repo.primary.name
    return owes_records or (len(repo.stores) > 1 and any(replication.batches_for(repo, name, flush)))
