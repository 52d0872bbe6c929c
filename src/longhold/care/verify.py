"""The verify job: read copies back, repair them if asked to, and name what is damaged."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

import msgspec
from msgspec import Struct

from longhold.care import copying, history, identity
from longhold.care.damage_findings import damaged_files, describe_copy, missing_copies
from longhold.care.divergence import StoreAhead
from longhold.care.inspection import check_copy, require_online
from longhold.care.ledger_audit import Ledgers, ask_for_ledgers, read_ledgers
from longhold.care.reading import OnTape
from longhold.care.recall import Recalling, let_go
from longhold.care.repair import damaged, repair, repair_bundled
from longhold.care.retiring import Retiring
from longhold.care.rota import Rota, Turn, VerifyRequest
from longhold.care.stocktaking import Stocktaking
from longhold.care.vault import Vault
from longhold.care.waiting import awaiting_tape
from longhold.catalog import audits, events, jobs, journal, needs, packs, repacks, tasks
from longhold.catalog.columns import now
from longhold.catalog.packs import StoredPack
from longhold.catalog.tiers import clock
from longhold.config.care import AuditSettings
from longhold.errors import StoreError, StoreUnavailable
from longhold.iterate import batched
from longhold.jobs.lease import Lease
from longhold.model import BAD_STATES, Finding, Severity, Tally

_CUT = Finding("note", "budget", None, "it stopped at its budget; the next run goes on with what it left")
_Task = Turn | Ledgers


class _Context(Struct):
    request: VerifyRequest
    began: datetime
    stores: list[str]  # Those that were up.


class Verify(Recalling):
    def __init__(self, vault: Vault, settings: AuditSettings) -> None:
        super().__init__(vault)
        self._settings = settings

    def plan(self, lease: Lease) -> None:
        request = lease.request(VerifyRequest)
        context = _Context(request, now(), list(self._stores_up(lease, request)))
        with lease.transaction() as tx:
            jobs.change(tx, lease.job_id, context=msgspec.msgpack.encode(context))
        rota = Rota(self._vault, self._settings, context.request, context.stores, context.began)
        for turns in batched(rota, 100):
            lease.report(Tally(planned_size=sum(turn.size for turn in turns)), work=turns)
        for name in filter(self._vault.takes_bundles, context.stores):
            lease.report(
                Tally(), work=list(ask_for_ledgers(self._vault, self._settings, context.request, name))
            )
        lease.complete(Tally(), [_CUT] * rota.is_cut)

    def work(self, lease: Lease) -> None:
        context, turn = lease.context(_Context), lease.payload(_Task)  # type: ignore[var-annotated, arg-type]
        if isinstance(turn, Ledgers):
            read_ledgers(self._vault, lease, turn, context.began, context.request.repair)
        else:
            self._take_turn(lease, context, turn)

    def _take_turn(self, lease: Lease, context: _Context, turn: Turn) -> None:
        if self._is_out_of_time(lease, context, turn):
            return
        stored, tally = self._vault.locate(turn.pack)[0], Tally()
        assert stored
        with awaiting_tape(self._vault, lease):
            for name in turn.stores:
                with _reporting_outage(lease):
                    tally += self._check(lease, context, stored, name, turn.recall)
            findings = list(self._faults(stored, turn.stores, "note" if context.request.repair else "failed"))
            if context.request.repair and findings:
                findings += self._repair(lease, stored)
        if not turn.stores:
            findings.append(
                Finding("failed", "no-copy", None, f"no store in the settings has pack {stored.pack.id}")
            )
        let_go(self._vault, lease, turn.pack)
        lease.complete(tally, findings)

    def finish(self, lease: Lease) -> None:
        context, vault = lease.context(_Context), self._vault
        request, retiring = context.request, Retiring(vault, lease)
        up = []
        for name in context.stores:
            with _reporting_outage(lease):
                vault.stores[name].require_up()
                up.append(name)
        for name in () if request.only_damaged else up:
            stock = Stocktaking(vault, lease, vault.stores[name], request.repair)
            days = self._settings.days_of(name) * request.only_due
            is_in_part = request.is_in_part and not request.holding_id
            with _reporting_outage(lease):
                _report(lease, stock.in_part(days) if is_in_part else stock.in_full(request.holding_id))
        if request.repair:
            with awaiting_tape(vault, lease):
                self._finish_repairs(lease, request, retiring, up)
        with vault.catalog.reading() as tx:
            newest = journal.last_number(tx)
        if not request.read_only:
            history.record_checks(vault, lease)
        let_go(vault, lease)
        _report(lease, self._what_is_left(request))
        if not lease.task.role or not (request.only_due or request.only_damaged):
            # A scheduled run leaves this to the scheduled migration, and to the alert for a backlog.
            _report(lease, missing_copies(vault, request.holding_id, newest))

    def _stores_up(self, lease: Lease, request: VerifyRequest) -> Iterator[str]:
        """A catalog that is behind a store must not repair it, or add records."""
        for name in self._vault.order:
            with self._vault.catalog.reading() as tx:
                if journal.stored_up_to(tx, name) is None and not packs.any_in(tx, name):
                    continue
            with _reporting_outage(lease):
                try:
                    identity.check(self._vault, self._vault.stores[name])
                except StoreAhead:
                    if not request.read_only:  # Its catalog is a copy, and a server may have written since.
                        raise
                yield name

    def _is_out_of_time(self, lease: Lease, context: _Context, turn: Turn) -> bool:
        """What is being recalled is read however long that takes."""
        seconds = context.request.max_seconds
        if not seconds or now() < context.began + timedelta(seconds=seconds):
            return False
        with lease.transaction() as tx:
            if needs.get(tx, lease.job_id, turn.pack):
                return False
            tasks.remove_unstarted(tx, lease.job_id)
            if not jobs.has_finding(tx, lease.job_id, _CUT.code):
                jobs.report(tx, lease.job_id, Tally(), [_CUT])
        return True

    def _check(self, lease: Lease, context: _Context, stored: StoredPack, name: str, recall: bool) -> Tally:
        """Not again if the task has waited for tape since."""
        store, began = self._vault.stores[name], clock(context.began)
        with self._vault.catalog.reading() as tx:
            if not (times := audits.last_checks(tx, stored.number).get(name)):
                return Tally()  # It was evicted meanwhile.
        # A time in the future comes from a wrong clock, and proves no check.
        was_checked, was_read = (began <= time <= clock() for time in times)
        if not was_read and (recall or not was_checked):
            if recall:
                require_online(stored, store)
            copy, method = check_copy(self._vault, stored, store, lambda size: lease.advance(size=size))
            with lease.transaction() as tx:
                if any(
                    one.store == name and one.state != "obsolete"
                    for one in packs.copies_of(tx, stored.number)
                ):
                    is_known = packs.loss_of(tx, stored.number) is not None
                    outcome = method if copy.state == "good" else "known" if is_known else copy.state
                    events.note_check(tx, stored.holding_id, name, outcome)
            was_read = method == "read"
        return Tally(packs=1, size=stored.pack.size) if was_read else Tally(unchanged=1)

    def _faults(self, stored: StoredPack, names: list[str], severity: Severity) -> Iterator[Finding]:
        for copy in self._vault.locate(stored.number)[1]:
            if copy.store in names and copy.state in BAD_STATES:
                yield Finding(severity, "bad-copy", None, describe_copy(stored, copy))

    def _repair(self, lease: Lease, stored: StoredPack) -> list[Finding]:
        findings, retiring = [], Retiring(self._vault, lease)
        with retiring.passing_over():
            findings = repair(self._vault, lease, stored)
        return findings + [
            Finding("note", "not-yet", None, f"its repair waits for {one}") for one in retiring.obstacles
        ]

    def _finish_repairs(
        self, lease: Lease, request: VerifyRequest, retiring: Retiring, up: list[str]
    ) -> None:
        vault = self._vault
        for name in (name for name in up if name in vault.policy.stores):
            with retiring.passing_over():
                if vault.takes_bundles(name):
                    lease.report(Tally(), repair_bundled(vault, lease, name, request.holding_id))
                    copying.bring_records(vault, lease, name, flush=False)
                elif not request.is_in_part:
                    identity.mend(vault, vault.stores[name])
        with vault.catalog.reading() as tx:
            has_successors = bool(repacks.successors(tx, 1))
        if has_successors:
            retiring.run()
        lease.report(
            Tally(),
            [Finding("note", "not-yet", None, f"a repair waits for {one}") for one in retiring.obstacles],
        )

    def _what_is_left(self, request: VerifyRequest) -> Iterator[Finding]:
        for stored in damaged(self._vault, request.holding_id) if request.repair else ():
            for fault in self._faults(stored, self._vault.order, "failed"):
                yield Finding("failed", "not-repaired", None, f"{fault.reason}, and is not repaired")
        with self._vault.catalog.reading() as tx:
            having = packs.holdings_with_damage(tx)
        for holding_id in having:
            if request.holding_id in (None, holding_id):
                yield from damaged_files(self._vault, holding_id)


@contextmanager
def _reporting_outage(lease: Lease) -> Iterator[None]:
    """A store that cannot be asked now is a finding. It is no damage, and the other checks go on."""
    try:
        yield
    except OnTape:
        raise
    except (StoreUnavailable, StoreError) as outage:
        lease.report(Tally(), [Finding("failed", "store-down", None, f"not checked: {outage}")])


def _report(lease: Lease, findings: Iterator[Finding]) -> None:
    for some in batched(findings, 1000):
        lease.report(Tally(), some)
