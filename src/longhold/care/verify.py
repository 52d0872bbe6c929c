"""The verify job: read copies back, repair them if asked to, and name what is damaged."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import lru_cache

import msgspec
from msgspec import Struct

from longhold.care import copying, history, identity
from longhold.care.inspection import check_copy, require_online
from longhold.care.ledger_audit import Ledgers, ask_for_ledgers, read_ledgers
from longhold.care.recall import Recalling, let_go
from longhold.care.repair import damaged, repair, repair_bundled
from longhold.care.retiring import Retiring
from longhold.care.rota import Rota, Turn, VerifyRequest
from longhold.care.stocktaking import Stocktaking
from longhold.care.vault import Vault
from longhold.care.waiting import awaiting_tape
from longhold.catalog import audits, entries, events, holdings, jobs, journal, needs, packs, repacks, tasks
from longhold.catalog.columns import now
from longhold.catalog.packs import Copy, StoredPack
from longhold.catalog.tiers import clock
from longhold.config.care import AuditSettings
from longhold.errors import StoreUnavailable
from longhold.iterate import batched
from longhold.jobs.lease import Lease
from longhold.model import BAD_STATES, Entry, Finding, Severity, Tally
from longhold.names import count
from longhold.pack.layout import pack_key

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
        context = _Context(lease.request(VerifyRequest), now(), list(self._stores_up(lease)))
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
        up = [name for name in context.stores if vault.stores[name].health().up]
        for name in () if request.only_damaged else up:
            stock = Stocktaking(vault, lease, vault.stores[name], request.repair)
            days = self._settings.days_of(name) * request.only_due
            is_in_part = request.is_in_part and not request.holding_id
            _report(lease, stock.in_part(days) if is_in_part else stock.in_full(request.holding_id))
        if request.repair:
            with awaiting_tape(vault, lease):
                self._finish_repairs(lease, request, retiring, up)
        history.record_checks(vault, lease)
        let_go(vault, lease)
        _report(lease, self._what_is_left(request))

    def _stores_up(self, lease: Lease) -> Iterator[str]:
        """A catalog that is behind a store must not repair it, or add records."""
        for name in self._vault.order:
            with self._vault.catalog.reading() as tx:
                if journal.stored_up_to(tx, name) is None and not packs.any_in(tx, name):
                    continue
            try:
                identity.check(self._vault, self._vault.stores[name])
            except StoreUnavailable as outage:
                lease.report(Tally(), [Finding("failed", "store-down", None, f"not checked: {outage}")])
            else:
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
        was_read = times[1] >= began
        if not was_read and (recall or times[0] < began):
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
                yield Finding(severity, "bad-copy", None, _describe(stored, copy))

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


def damaged_files(vault: Vault, holding_id: int) -> Iterator[Finding]:
    with vault.catalog.reading() as tx:
        holding = holdings.find(tx, holding_id)
    copies_of = lru_cache(maxsize=1000)(lambda number: vault.locate(number)[1])
    for entry in entries.beneath(vault.catalog.reading, holding_id, None, b"/") if holding else ():
        if holding and entry.has_content:
            copies = copies_of(entry.location[0])
            good = [copy.store for copy in copies if not copy.has_lost(entry.offset)]
            if len(good) < len(copies):
                yield _damaged_file(entry, holding.label, good)


def _report(lease: Lease, findings: Iterator[Finding]) -> None:
    for some in batched(findings, 1000):
        lease.report(Tally(), some)


def _describe(stored: StoredPack, copy: Copy) -> str:
    files = count(len(copy.damaged_offsets), "file")
    what = {
        "missing": "is missing",
        "unreadable": f"gives an I/O error, and {files} in it cannot be read",
        "damaged": f"has damage in {files}",
        "broken": f"is cut or has damage outside its files' content, and lacks {files}",
    }[copy.state]
    return f"{pack_key(stored.pack.id)} in the store '{copy.store}' {what}"


def _damaged_file(entry: Entry, label: str, good_stores: list[str]) -> Finding:
    where = f"as stored in version {entry.since} of '{label}'"
    if good_stores:
        return Finding(
            "failed", "damaged", entry.path, f"damaged {where}; '{good_stores[0]}' has a good copy"
        )
    advice = "; if you still have the file, put it again and run `longhold verify --repair`"
    advice = advice if entry.until is None else "; if that cannot be repaired, delete this version"
    return Finding("failed", "lost", entry.path, f"no good copy is left {where}{advice}")
