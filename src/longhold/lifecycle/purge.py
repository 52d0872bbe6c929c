"""The purge job: make deletions final once their grace period is over, and erase their data."""

import math
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from longhold.catalog import (
    Transaction,
    apply_deletions,
    audit,
    deletions,
    endings,
    erasures,
    holdings,
    jobs,
    live_names,
    packs,
    repacks,
    reservations,
    tape,
    totals,
)
from longhold.catalog.journal import has_gap_after
from longhold.catalog.packs import StoredPack
from longhold.catalog.scope import Scope
from longhold.config.settings import Settings
from longhold.errors import LongholdError, RecordNotStored, StoreUnavailable
from longhold.format.bundle import bundle_id_of
from longhold.format.layout import pack_id_of
from longhold.format.records import PacksRetired, Purged
from longhold.jobs.lease import Lease, lock_name
from longhold.jobs.queue import JobQueue
from longhold.journal import durability, identity, records
from longhold.lifecycle import periods
from longhold.lifecycle.deletion import pending, retention_at_purge
from longhold.lifecycle.erasure import erase_names
from longhold.lifecycle.pack_gc import AT_ONCE, PackCollector, catch_up
from longhold.model import SYSTEM, Deletion, Finding, Tally
from longhold.model.deletions import subject_of, subject_with_label
from longhold.packio.erased_lines import erasable_among
from longhold.packio.repack import BeyondRepair, read_endings, repack
from longhold.packio.sweep import sweep
from longhold.repository import Repository
from longhold.repository.holding_names import name_holding, name_holdings
from longhold.repository.removable import away_note, has_purged_data
from longhold.stores.base import Store
from longhold.tiering import bundle_planner, bundling, replication
from longhold.tiering.recall import RecallingJob, release_packs
from longhold.tiering.tape_wait import awaiting_tape
from longhold.util.clock import now
from longhold.util.iterate import batched
from longhold.util.names import show
from longhold.util.units import count


class Purge(RecallingJob):
    """Finds its work in the catalog, so each run continues where any earlier run stopped."""

    def __init__(self, repo: Repository, queue: JobQueue, settings: Settings) -> None:
        super().__init__(repo)
        self._queue = queue
        self._backups = settings.backup
        self._all_settings = settings

    def plan(self, lease: Lease) -> None:
        repo = self._repo
        self._queue.take_lock(lease, lock_name("purge"), "is purging deleted data")
        identity.prepare(repo, repo.primary)
        for deletion in _due(repo):
            self._make_final(lease, deletion)
        with repo.catalog.reading() as tx:
            dirty = repacks.dirty(tx)
        by_holding = attrgetter("holding_id")
        for holding_id, group in groupby(sorted(dirty, key=by_holding), by_holding):
            self._drop_unwanted(lease, holding_id, [status.number for status in group])
        with suppress(LongholdError):  # `finish` reports it. A second plan would not count the deletions.
            durability.store_records(repo)
        with awaiting_tape(repo, lease):  # A full store gets its room back before the repacks need some.
            PackCollector(repo, lease).run()
        with lease.transaction(patient=True) as tx:
            unread = []
            for holding_id in deletions.holdings_not_erased(tx):
                live_names.remove_empty_folders(tx, holding_id)
                _mark_packs_with_names(tx, holding_id)
                unread += endings.packs_to_read(tx, holding_id)
            work = [status.number for status in repacks.dirty(tx) if repacks.can_repack(tx, status.number)]
        lease.complete(Tally(), work=sorted({*work, *unread}))

    def work(self, lease: Lease) -> None:
        lease.complete(*self._rewrite(lease, lease.payload(int)))

    def _rewrite(self, lease: Lease, number: int) -> tuple[Tally, list[Finding]]:
        """Write a successor if the pack has purged content or names."""
        stored, findings = self._repo.locate(number)[0], []
        assert stored
        try:
            with awaiting_tape(self._repo, lease):
                done = repack(self._repo, lease, stored) if self._is_dirty(lease, stored) else None
        except BeyondRepair as error:
            done = None
            if not self._write_off(lease, stored):
                reason = (
                    f"deleted data of {name_holding(self._repo, stored.holding_id)} could not be removed "
                    f"from the stores, because {error}"
                )
                findings = [Finding("failed", "not-purged", None, reason)]
        release_packs(self._repo, lease, stored.number)
        return Tally(packs=1, size=done.old_size - done.new_size) if done else Tally(), findings

    def finish(self, lease: Lease) -> None:
        repo, collector = self._repo, PackCollector(self._repo, lease)
        try:
            findings = durability.store_records(repo)
        except LongholdError as error:
            findings = [Finding("skipped", RecordNotStored.code, None, str(error))]
        with awaiting_tape(repo, lease):
            collector.run()
            while numbers := self._packs_that_have_waited(lease):
                for number in numbers:
                    lease.report(*self._rewrite(lease, number))
                collector.run()
            for name in filter(repo.takes_bundles, repo.policy.copies):
                with collector.tolerating_store_errors():
                    if self._rebundle(lease, name):
                        collector.blockers[
                            f"the store '{name}' to write the remaining data to tape again"
                        ] = None
        for name in repo.online:
            with suppress(StoreUnavailable):  # The sweep reports a store that is down and has bytes to lose.
                _discard_unfinished_copies(repo, repo.stores[name])
        release_packs(repo, lease)
        sweep(repo)
        findings += self._erase_names(lease, collector)
        away = set(repo.optional).difference(repo.connected(repo.optional))
        for name in repo.optional:
            if name not in away:
                with collector.tolerating_store_errors(), awaiting_tape(repo, lease):
                    findings += catch_up(repo, lease, name)
            elif has_purged_data(repo, name):
                findings.append(
                    away_note(name, "it keeps the purged data until it is back (`longhold migrate`)")
                )
        with repo.catalog.reading() as tx:
            unswept = {name for name, _ in reservations.abandoned(tx)} - away
            kept, job = tape.stale_with_unknown(tx), jobs.get(tx, lease.job_id)
        waits = [
            *collector.blockers,
            *(f"the store '{name}' to remove the old data" for name in sorted(unswept)),
        ]
        reasons = [
            f"{self._leftovers()}. A later purge will remove it, but has to wait for {what}" for what in waits
        ]
        if not reasons and job and not job.tally.failed and has_leftovers(repo):
            reasons.append(f"{self._leftovers()}. The next purge will continue to remove it")
        why = (
            "may contain deleted data. It was kept, because it also contains data that does not belong to "
            "any known holding"
        )
        reasons += [f"the tar file {key} in the store '{name}' {why}" for name, key in kept]
        findings += [Finding("skipped", "not-yet", None, reason) for reason in reasons]
        lease.complete(Tally(), findings)

    def _is_dirty(self, lease: Lease, stored: StoredPack) -> bool:
        with self._repo.catalog.reading() as tx:
            if repacks.status_of(tx, stored.number).dirty:
                return True
        read_endings(self._repo, lease, stored)
        with lease.transaction() as tx:
            _mark_if_it_has_names(tx, stored)
            return bool(repacks.status_of(tx, stored.number).dirty)

    def _packs_that_have_waited(self, lease: Lease) -> list[int]:
        """Mark and return the packs that had to keep purged names until the older packs were replaced."""
        with lease.transaction(patient=True) as tx:
            due = (one for one in deletions.holdings_not_erased(tx) if not repacks.has_dirty(tx, one))
            return [number for holding_id in due for number in _mark_packs_with_names(tx, holding_id)]

    def _erase_names(self, lease: Lease, collector: PackCollector) -> list[Finding]:
        """Erase the names of the holdings whose packs are done, from the catalog and from the stores."""
        repo = self._repo
        with repo.catalog.reading() as tx:
            waiting = deletions.holdings_not_erased(tx)
            due = [one for one in waiting if not repacks.is_being_purged(tx, one, except_in=repo.optional)]
            unlisted = {one for one in due if repacks.has_unlisted(tx, one)}
        if unlisted:
            collector.blockers[
                f"a rebuild that can read the complete list of files of {name_holdings(repo, unlisted)} "
                "(`longhold rebuild`). If no store has that list, restore the remaining files, put them "
                "under a new label, and delete the whole holding"
            ] = None
        ready = [one for one in due if one not in unlisted]
        has_erased, job_ids = erase_names(repo, lease, ready, self._all_settings)
        collector.blockers |= dict.fromkeys(
            f"job {job_id}, which uses the same holding" for job_id in job_ids
        )
        with repo.catalog.reading() as tx:
            owed = erasures.stores_owed_rewrites(tx)
        for name in sorted(owed.intersection(repo.stores).difference(repo.optional)):
            with collector.tolerating_store_errors():
                if name in repo.policy.copies:  # A tape store gets the erased records in a new ledger.
                    replication.send_records(repo, lease, name, flush=True)
                if not repo.takes_bundles(name):
                    records.rewrite_erased_records(repo, repo.stores[name])
        return self._older_backups() if has_erased else []

    def _older_backups(self) -> list[Finding]:
        if not (self._backups.path and any(Path(self._backups.path).glob("catalog-*.db"))):
            return []
        reason = (
            f"the backups of the catalog in {show(self._backups.path)} still contain the erased names, until "
            f"{count(self._backups.keep, 'newer backup has', 'newer backups have')} replaced them. To remove "
            "the names sooner, make a backup now (`longhold catalog backup`), and delete the older files"
        )
        return [Finding("note", "in-backups", None, reason)]

    def _leftovers(self) -> str:
        """Say which holdings still have data that a purge must remove."""
        with self._repo.catalog.reading() as tx:
            ids = [status.holding_id for status in repacks.dirty(tx, 500) + repacks.successors(tx, 500)]
            ids += [stored.holding_id for stored in packs.with_copies(tx, ["obsolete"], 0)]
            ids += deletions.holdings_not_erased(tx, 500)
        return f"some deleted or replaced data of {name_holdings(self._repo, ids)} is still in the stores"

    def _write_off(self, lease: Lease, stored: StoredPack) -> bool:
        """Retire a damaged pack with no successor if all its files are purged.

        Return whether that was done.
        """
        with lease.transaction(patient=True) as tx:
            holding_id, number = stored.holding_id, stored.number
            if repacks.has_unlisted(tx, holding_id) or repacks.is_wanted(tx, holding_id, number):
                return False
            records.commit(tx, PacksRetired([(number, None)]))
        return True

    def _make_final(self, lease: Lease, deletion: Deletion) -> None:
        with lease.transaction(patient=True) as tx:
            if deletion not in (waiting := deletions.pending_of(tx, deletion.holding)):
                return
            why = _grace_not_over(tx, deletion, is_unattended=bool(lease.task.role))
            if not (why := why or _reason_to_keep(tx, deletion, waiting[0])):
                records.commit(tx, Purged(deletion.id, apply_deletions.packs_to_purge(tx, deletion)))
                subject = f"{deletion.label} (holding {deletion.holding})"
                audit.add(tx, SYSTEM, "purged", subject, f"deletion {deletion.id}: {subject_of(deletion)}")
        if why:
            reason = f"deletion {deletion.id} ({subject_with_label(deletion)}) was not purged, because {why}"
            lease.report(Tally(), [Finding("note", "kept", None, reason)])
        else:
            lease.report(Tally(removed=1, files=deletion.files))

    def _drop_unwanted(self, lease: Lease, holding_id: int, numbers: list[int]) -> None:
        """Retire the packs of a whole holding or AIP.

        These packs remove no file of another package, so they need no successor.
        """
        with self._repo.catalog.reading() as tx:
            holding = holdings.find(tx, holding_id)
            is_gone = not holding and not deletions.pending_of(tx, holding_id)
            is_asset = holding and holding.door == "deposit"
            if not is_gone and (not is_asset or repacks.has_unlisted(tx, holding_id)):
                return
            wanted = repacks.referred_to(tx, holding_id)
            statuses = (repacks.status_of(tx, number) for number in numbers)
            unwanted = [
                status.number for status in statuses if (status.replaces or status.number) not in wanted
            ]
        for batch in batched(unwanted, AT_ONCE):
            with lease.transaction() as tx:
                size = totals.read(tx)[totals.PACKS].size
                records.commit(tx, PacksRetired([(number, None) for number in batch]))
                size -= totals.read(tx)[totals.PACKS].size
            lease.report(Tally(size=size))

    def _rebundle(self, lease: Lease, name: str) -> bool:
        """Move the packs that are still wanted out of the stale bundles.

        Return whether any bundle is left.
        """
        repo, store = self._repo, self._repo.stores[name]
        bundling.confirm_on_tape(repo, store)
        with repo.catalog.reading() as tx:
            inside = (number for bundle in _stale(tx, name) for number in tape.packs_in(tx, name, bundle))
            moving = [
                number
                for number in tape.to_move(tx, name, inside)
                if not repacks.status_of(tx, number).retired
            ]
            wanted = list(filter(None, (packs.by_number(tx, number) for number in moving)))
        for batch in bundle_planner.split_into_bundles(repo, wanted):
            if left := bundling.write_bundle(repo, lease, store, batch, moving=True):
                names = name_holdings(repo, (stored.holding_id for stored in left))
                reason = (
                    f"data of {names} is damaged in every store ({count(len(left), 'pack')}), so the tar "
                    f"file that contains it in the store '{name}' could not be replaced. Any deleted data "
                    "in that tar file is still on tape"
                )
                lease.report(Tally(), [Finding("failed", "not-purged", None, reason)])
            release_packs(repo, lease)
        bundling.confirm_on_tape(repo, store)
        with lease.transaction() as tx:
            for bundle_id in _stale(tx, name):
                bundling.discard_if_empty(tx, name, bundle_id)
            return bool(_stale(tx, name))


def _mark_packs_with_names(tx: Transaction, holding_id: int) -> list[int]:
    """Mark the holding's packs as dirty whose index names a purged path, as when it ends a purged file."""
    having = filter(None, (packs.by_number(tx, number) for number in endings.packs_with(tx, holding_id)))
    return [stored.number for stored in having if _mark_if_it_has_names(tx, stored)]


def _mark_if_it_has_names(tx: Transaction, stored: StoredPack) -> bool:
    if has_names := bool(erasable_among(tx, stored, endings.of_pack(tx, stored.number))):
        repacks.mark_dirty(tx, stored.number)
    return has_names


def _discard_unfinished_copies(repo: Repository, store: Store) -> None:
    """Remove unfinished copies of retired packs. A rebuilt catalog has no reservations for them."""
    for key in list(store.unfinished()):
        with repo.catalog.reading() as tx:
            is_retired = repacks.retired_among(tx, packs.numbers_of(tx, [pack_id_of(key) or ""]).values())
        if is_retired:
            store.discard_unfinished(key)


def _stale(tx: Transaction, name: str) -> list[str]:
    return [bundle_id_of(key) for store, key in tape.stale(tx) if store == name]


def _due(repo: Repository) -> Iterator[Deletion]:
    """Yield the deletions whose grace period is over by either clock, or must start again."""
    for page in batched(pending(repo.catalog, Scope()), deletions.PAGE):
        with repo.catalog.reading() as tx:
            times_left = periods.grace_left(tx, page)
        for deletion, left in zip(page, times_left, strict=True):
            if left is None or left <= timedelta() or deletion.due <= now():
                yield deletion


def _grace_not_over(tx: Transaction, deletion: Deletion, is_unattended: bool) -> str | None:
    """Return why a deletion that seems due still has time. This may start its grace period again."""
    (left,) = periods.grace_left(tx, [deletion], is_unattended)
    if left is None:
        periods.start_grace(tx, deletion, now())
        return "the system clock may have been wrong since the deletion. Its grace period starts again now"
    if left > timedelta():
        hours = count(math.ceil(left / timedelta(hours=1)), "more hour")
        return f"its grace period lasts {hours}. The system clock has changed since the deletion was made"
    return None


def _reason_to_keep(tx: Transaction, deletion: Deletion, first: Deletion) -> str | None:
    if first != deletion:
        return f"the earlier deletion {first.id} in the same holding has to be purged first"
    if has_gap_after(tx, deletion.id):
        return (
            "a later change record is lost, and that record may have undone the deletion. If you still "
            f"want to delete the data, undo the deletion (`longhold undelete --id {deletion.id}`), and then "
            "delete the data again"
        )
    return retention_at_purge(tx, deletion.holding)


def is_due(repo: Repository) -> bool:
    return has_leftovers(repo) or next(_due(repo), None) is not None


def has_leftovers(repo: Repository) -> bool:
    """Return whether any packs, bundles or names must still be replaced or removed.

    Removable stores do not count, because they catch up when they get their copies.
    """
    fixed = repo.stores.keys() - set(repo.optional)
    with repo.catalog.reading() as tx:
        held = totals.read(tx)
        return (
            any(held[name, "obsolete"].number for name in fixed)
            or bool(repacks.dirty(tx, 1) or repacks.successors(tx, 1))
            or any(name in repo.policy.copies for name, _ in tape.stale(tx))
            or bool(deletions.holdings_not_erased(tx, 1))
            or any(not repo.takes_bundles(name) for name in erasures.stores_owed_rewrites(tx) & fixed)
        )
