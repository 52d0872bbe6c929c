"""The verify job: read copies back, repair them if asked to, and name what is damaged."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

import msgspec
from msgspec import Struct

from longhold.catalog import events, jobs, journal, packs, recalls, repacks, scrub_state, tasks
from longhold.catalog.packs import StoredPack
from longhold.catalog.tiers import microseconds
from longhold.config.maintenance import ScrubSettings
from longhold.errors import DiskFull, Offline, StoreAway, StoreError, StoreUnavailable
from longhold.integrity.damage_findings import (
    damaged_deleted_files,
    damaged_files,
    describe_copy,
    missing_copies,
    parity_findings,
)
from longhold.integrity.inventory import StoreInventory
from longhold.integrity.ledger_check import LedgerBatch, plan_ledger_checks, read_ledgers
from longhold.integrity.repair import damaged, repair, repair_bundled
from longhold.integrity.scrub_schedule import ScheduledCheck, ScrubSchedule, VerifyRequest
from longhold.jobs.lease import Lease
from longhold.journal import check_events, identity
from longhold.journal.divergence import StoreAhead
from longhold.lifecycle.pack_gc import PackCollector
from longhold.model import BAD_STATES, Finding, Severity, Tally
from longhold.packio.availability import require_online
from longhold.packio.checking import check_copy
from longhold.packio.offline import OnTape
from longhold.packio.parity_check import check_parity
from longhold.packio.store_alias_check import shared_file
from longhold.repository import Repository
from longhold.repository.holding_names import name_holding, name_holdings
from longhold.tiering import replication
from longhold.tiering.recall import RecallingJob, release_packs
from longhold.tiering.tape_wait import awaiting_tape
from longhold.util.clock import now
from longhold.util.iterate import batched
from longhold.util.units import count

_CUT = Finding(
    "note",
    "budget",
    None,
    "the check stopped at its size or time limit. The next check with a limit continues with the copies "
    "that were not checked",
)
_Task = ScheduledCheck | LedgerBatch


class _Context(Struct):
    request: VerifyRequest
    began: datetime
    stores: list[str]  # The stores that were up when the job was planned.


class Verify(RecallingJob):
    def __init__(self, repo: Repository, settings: ScrubSettings) -> None:
        super().__init__(repo)
        self._settings = settings

    def plan(self, lease: Lease) -> None:
        request = lease.request(VerifyRequest)
        context = _Context(request, now(), list(self._stores_up(lease, request)))
        with lease.transaction() as tx:
            jobs.change(tx, lease.job_id, context=msgspec.msgpack.encode(context))
        schedule = ScrubSchedule(self._repo, self._settings, context.request, context.stores, context.began)
        for checks in batched(schedule, 100):
            lease.report(Tally(planned_size=sum(check.size for check in checks)), work=checks)
        for name in filter(self._repo.takes_bundles, context.stores):
            lease.report(
                Tally(), work=list(plan_ledger_checks(self._repo, self._settings, context.request, name))
            )
        lease.complete(Tally(), [_CUT] * schedule.is_cut)

    def work(self, lease: Lease) -> None:
        context, check = lease.context(_Context), lease.payload(_Task)  # type: ignore[var-annotated, arg-type]
        if isinstance(check, LedgerBatch):
            read_ledgers(self._repo, lease, check, context.began, context.request.repair)
        else:
            self._check_pack(lease, context, check)

    def _check_pack(self, lease: Lease, context: _Context, check: ScheduledCheck) -> None:
        if self._is_out_of_time(lease, context, check):
            return
        stored, tally = self._repo.locate(check.pack)[0], Tally()
        assert stored
        with awaiting_tape(self._repo, lease):
            for name in check.stores:
                with self._reporting_outage(lease, stored.holding_id):
                    tally += (checked := self._check(lease, context, stored, name, check.recall))
                    if checked.packs:
                        self._check_parity(lease, stored, name, context.request.repair)
            findings = list(
                self._faults(stored, check.stores, "note" if context.request.repair else "failed")
            )
            if context.request.repair and findings:
                findings += self._repair(lease, stored)
        if why := shared_file(self._repo, stored, self._repo.order):
            reason = (
                f"{name_holding(self._repo, stored.holding_id)} has fewer copies than it seems to have "
                f"(pack {stored.pack.id}): {why}"
            )
            findings.append(Finding("failed", "shared-file", None, reason))
        if not check.stores:
            reason = (
                f"data of {name_holding(self._repo, stored.holding_id)} is not in any store that the "
                f"settings name (pack {stored.pack.id}). If a store was removed from the settings, add it "
                "again. If a store was renamed, rebuild the catalog (`longhold rebuild`)"
            )
            findings.append(Finding("failed", "no-copy", None, reason))
        release_packs(self._repo, lease, check.pack)
        lease.complete(tally, findings)

    def finish(self, lease: Lease) -> None:
        context, repo = lease.context(_Context), self._repo
        request, collector = context.request, PackCollector(repo, lease)
        up = []
        for name in context.stores:
            with self._reporting_outage(lease, request.holding_id):
                repo.stores[name].require_up()
                up.append(name)
        for name in () if request.only_damaged else up:
            inventory = StoreInventory(repo, lease, repo.stores[name], request.repair)
            days = self._settings.days_of(name) * request.only_due
            is_in_part = request.is_in_part and not request.holding_id
            with self._reporting_outage(lease, request.holding_id):
                _report(
                    lease, inventory.in_part(days) if is_in_part else inventory.in_full(request.holding_id)
                )
        if request.repair:
            with awaiting_tape(repo, lease):
                self._finish_repairs(lease, request, collector, up)
        with repo.catalog.reading() as tx:
            newest = journal.last_number(tx)
        if not request.read_only:
            check_events.record_checks(repo, lease)
        release_packs(repo, lease)
        _report(lease, self._what_is_left(request, lambda _: lease.advance()))
        if not lease.task.role or not (request.only_due or request.only_damaged):
            # A scheduled run leaves this to the scheduled migration, and to the alert for a backlog.
            _report(lease, missing_copies(repo, request.holding_id, newest))
            _report(lease, _not_in_any_store(repo, request.holding_id))

    def _stores_up(self, lease: Lease, request: VerifyRequest) -> Iterator[str]:
        """Yield the stores that can be checked.

        Raise if a store is ahead of the catalog, because such a catalog must neither repair it nor add
        records.
        """
        for name in (name for name in self._repo.order if name not in request.except_in):
            with self._repo.catalog.reading() as tx:
                if journal.stored_up_to(tx, name) is None and not packs.any_in(tx, name):
                    continue
            with self._reporting_outage(lease, request.holding_id):
                try:
                    identity.check(self._repo, self._repo.stores[name])
                except StoreAhead:
                    if not request.read_only:  # A read-only run has a snapshot of the catalog, which may lag.
                        raise
                yield name

    def _is_out_of_time(self, lease: Lease, context: _Context, check: ScheduledCheck) -> bool:
        """Return whether the time budget is spent, and if so drop the tasks that have not started.

        A pack that is being recalled is still read, however long that takes.
        """
        seconds = context.request.max_seconds
        if not seconds or now() < context.began + timedelta(seconds=seconds):
            return False
        with lease.transaction() as tx:
            if recalls.get(tx, lease.job_id, check.pack):
                return False
            tasks.remove_unstarted(tx, lease.job_id)
            if not jobs.has_finding(tx, lease.job_id, _CUT.code):
                jobs.report(tx, lease.job_id, Tally(), [_CUT])
        return True

    def _check(self, lease: Lease, context: _Context, stored: StoredPack, name: str, recall: bool) -> Tally:
        """Check one copy, unless this job has already done so before the task waited for tape."""
        store, began = self._repo.stores[name], microseconds(context.began)
        with self._repo.catalog.reading() as tx:
            if not (times := scrub_state.last_checks(tx, stored.number).get(name)):
                return Tally()  # It was evicted meanwhile.
        # A time in the future comes from a wrong clock, and proves no check.
        was_checked, was_read = (began <= time <= microseconds() for time in times)
        if not was_read and (recall or not was_checked):
            if recall:
                require_online(stored, store)
            copy, method = check_copy(self._repo, stored, store, lambda size: lease.advance(size=size))
            if copy.state == "obsolete":  # It was purged or evicted during a read-only check.
                return Tally()
            with lease.transaction() as tx:
                if any(
                    known.store == name and known.state != "obsolete"
                    for known in packs.copies_of(tx, stored.number)
                ):
                    is_known = packs.loss_of(tx, stored.number) is not None
                    outcome = method if copy.state == "good" else "known" if is_known else copy.state
                    events.note_check(tx, stored.holding_id, name, outcome)
            if copy.state == "missing":
                return Tally(packs=1)
            was_read = method == "read"
        return Tally(packs=1, size=stored.pack.size) if was_read else Tally(unchanged=1)

    def _check_parity(self, lease: Lease, stored: StoredPack, name: str, repair: bool) -> None:
        """Check the parity of a copy that was just read. The repair of a bad copy writes new parity too."""
        with self._repo.catalog.reading() as tx:
            copy = packs.copy_in(tx, stored.number, name)
        if not copy or copy.state != "good":
            return
        try:
            outcome = check_parity(self._repo, lease, stored, self._repo.stores[name], repair)
        except Offline:
            return
        except DiskFull as error:
            reason = (
                f"parity data for {name_holding(self._repo, stored.holding_id)} could not be written: {error}"
            )
            lease.report(Tally(), [Finding("skipped", "no-parity", None, reason)])
            return
        if findings := list(parity_findings(self._repo, stored, name, outcome)):
            lease.report(Tally(), findings)

    def _faults(self, stored: StoredPack, names: list[str], severity: Severity) -> Iterator[Finding]:
        for copy in self._repo.locate(stored.number)[1]:
            if copy.store in names and copy.state in BAD_STATES:
                yield Finding(severity, "bad-copy", None, describe_copy(self._repo, stored, copy))

    def _repair(self, lease: Lease, stored: StoredPack) -> list[Finding]:
        findings, collector = [], PackCollector(self._repo, lease)
        with collector.tolerating_store_errors():
            findings = repair(self._repo, lease, stored)
        return findings + self._unfinished_repairs(collector, [stored.holding_id])

    def _unfinished_repairs(self, collector: PackCollector, holding_ids: Iterable[int]) -> list[Finding]:
        if not collector.blockers:
            return []
        reason = (
            f"the repair of {name_holdings(self._repo, holding_ids)} is not finished, and has to wait for"
        )
        return [Finding("note", "not-yet", None, f"{reason} {blocker}") for blocker in collector.blockers]

    def _finish_repairs(
        self, lease: Lease, request: VerifyRequest, collector: PackCollector, up: list[str]
    ) -> None:
        repo = self._repo
        for name in (name for name in up if name in repo.policy.stores):
            with collector.tolerating_store_errors():
                if repo.takes_bundles(name):
                    lease.report(Tally(), repair_bundled(repo, lease, name, request.holding_id))
                    replication.send_records(repo, lease, name, flush=False)
                elif not request.is_in_part:
                    identity.restore_identity_files(repo, repo.stores[name])
        with repo.catalog.reading() as tx:
            has_successors = bool(repacks.successors(tx, 1))
        if has_successors:
            collector.run()
        still_damaged = (stored.holding_id for stored in damaged(repo, request.holding_id))
        lease.report(Tally(), self._unfinished_repairs(collector, still_damaged))

    def _what_is_left(self, request: VerifyRequest, advance: Callable[[int], None]) -> Iterator[Finding]:
        for stored in damaged(self._repo, request.holding_id) if request.repair else ():
            for fault in self._faults(stored, self._repo.connected(self._repo.order), "failed"):
                yield Finding(
                    "failed", "not-repaired", None, f"{fault.reason}. This copy has not been repaired"
                )
        with self._repo.catalog.reading() as tx:
            having = packs.holdings_with_damage(tx)
        for holding_id in having:
            if request.holding_id in (None, holding_id):
                yield from damaged_files(self._repo, holding_id, advance, is_after_repair=request.repair)
                yield from damaged_deleted_files(self._repo, holding_id)

    @contextmanager
    def _reporting_outage(self, lease: Lease, holding_id: int | None) -> Iterator[None]:
        """Turn a store that is down or full into a finding. It is not damage, and other checks continue."""
        try:
            yield
        except OnTape:
            raise
        except StoreAway as away:
            note = Finding("note", away.code, None, f"some copies were not checked, because {away}")
            with lease.transaction() as tx:
                if not jobs.has_finding(tx, lease.job_id, note.code, note.reason):
                    jobs.report(tx, lease.job_id, Tally(), [note])
        except DiskFull as error:
            lease.report(
                Tally(), [Finding("failed", "not-repaired", None, f"a repair was not finished: {error}")]
            )
        except (StoreUnavailable, StoreError) as outage:
            what = f"a copy of {name_holding(self._repo, holding_id)}" if holding_id else "a store"
            lease.report(
                Tally(), [Finding("failed", "store-down", None, f"{what} could not be checked: {outage}")]
            )


def _report(lease: Lease, findings: Iterator[Finding]) -> None:
    for batch in batched(findings, 1000):
        lease.report(Tally(), batch)


def _not_in_any_store(repo: Repository, holding_id: int | None) -> Iterator[Finding]:
    with repo.catalog.reading() as tx:
        files = repacks.files_in_nlds(tx, holding_id)
    if files:
        reason = (
            f"the content of {count(files, 'imported file')} was not checked, because only NLDS has it until "
            "it is converted (`longhold import-nlds --convert`)"
        )
        yield Finding("note", "nlds-not-checked", None, reason)
