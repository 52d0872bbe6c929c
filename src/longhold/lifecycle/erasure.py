"""Erase the names and descriptions of purged data, once no pack has them any more.

The jobs and the audit log come first, because the records say which names to look for. Then the catalog's
records are replaced, and then those in the stores. Every step can be repeated.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from msgspec.structs import replace

from longhold.catalog import Transaction, erasures, job_erasure, journal, live_names
from longhold.catalog.deletions import deletions_after
from longhold.catalog.job_erasure import JobOfHolding
from longhold.format.records import (
    Change,
    EventsAdded,
    HoldingChanged,
    PackAdded,
    PackRepacked,
    PacksRetired,
    Purged,
    Undeleted,
    decode_record,
)
from longhold.jobs.lease import Lease
from longhold.lifecycle.record_erasure import RecordEraser
from longhold.model import Deletion, erased
from longhold.repository import Repository
from longhold.util.names import show

_MAX_SEARCHED_PATHS = 1000
_AUDIT_HOLDING, _AUDIT_JOB = re.compile(r" \(holding ([0-9]+)\)$"), re.compile(r"job ([0-9]+)")


@dataclass
class _Purged:
    """A holding from which data was purged."""

    id: int
    due: list[Deletion]  # The deletions whose names are to be erased now.
    all_deletions: list[Deletion]
    uid: str = ""
    labels: set[str] = field(default_factory=set)
    records: list[int] = field(default_factory=list)
    jobs: list[JobOfHolding] = field(default_factory=list)
    paths: set[str] = field(default_factory=set)  # The purged paths, as messages show them.

    @cached_property
    def is_whole(self) -> bool:
        return any(deletion.is_whole and deletion.state == "purged" for deletion in self.all_deletions)

    @cached_property
    def versions(self) -> set[int]:
        return {number for one in self.all_deletions if one.state == "purged" for number in one.versions}

    @cached_property
    def knows_paths(self) -> bool:
        """Whether a search for `paths` is enough. Nothing lists the paths that only a purged version had."""
        is_listed = (one.paths and not any(map(erased.is_erased, one.paths)) for one in self.due)
        return all(is_listed) and len(self.paths) <= _MAX_SEARCHED_PATHS


class Erasure:
    def __init__(self, repo: Repository, lease: Lease) -> None:
        self.blockers: list[str] = []
        self._repo = repo
        self._lease = lease

    def run(self, holding_ids: Sequence[int]) -> int:
        """Erase the names from the catalog, and return for how many holdings that was done."""
        if not (purged := [holding for holding in self._gather(holding_ids) if self._is_idle(holding)]):
            return 0
        with self._lease.transaction(patient=True) as tx:
            _erase_from_jobs(tx, purged)
        for holding in purged:
            with self._lease.transaction(patient=True) as tx:
                self._erase_from_records(tx, holding)
        with self._lease.transaction(patient=True) as tx:
            erasures.remove_unused_terms(tx, any(holding.due[0].door == "deposit" for holding in purged))
        self._repo.catalog.remove_remnants()
        with self._lease.transaction() as tx:
            erasures.note_erased(tx, [deletion.id for holding in purged for deletion in holding.due])
        return len(purged)

    def _gather(self, holding_ids: Sequence[int]) -> list[_Purged]:
        catalog, by_id = self._repo.catalog, {}
        for holding_id in holding_ids:
            with catalog.reading() as tx:
                due = erasures.due_deletions(tx, holding_id)
            if due:
                by_id[holding_id] = _Purged(
                    holding_id, due, list(deletions_after(catalog.reading, holding_id, 0))
                )
        self._find_records(by_id)
        for holding in by_id.values():
            paths = [path for deletion in holding.due for path in deletion.paths]
            with catalog.reading() as tx:
                ended = (
                    max(one.id for one in holding.due) if holding.is_whole else journal.last_number(tx) + 1
                )
                holding.jobs = job_erasure.jobs_of(
                    tx, holding.uid, holding.due[0].owner, holding.labels, ended
                )
                holding.paths = set(map(show, set(paths) - live_names.live_among(tx, holding.id, paths)))
            holding.labels.update(job.label for job in holding.jobs if job.label)
        return list(by_id.values())

    def _find_records(self, by_id: dict[int, _Purged]) -> None:
        """No table says which records belong to a holding, so all are read, once for all these holdings."""
        by_deletion = {one.id: holding for holding in by_id.values() for one in holding.all_deletions}
        by_uid: dict[str, _Purged] = {}

        def holdings_of(number: int, change: Change) -> Iterable[_Purged | None]:
            match change:
                case PackAdded():
                    if number in by_id:  # A holding's id is the number of its first record.
                        by_uid[change.holding.uid], by_id[number].uid = by_id[number], change.holding.uid
                    return [by_uid.get(change.holding.uid)]
                case Undeleted() | Purged():
                    return [by_deletion.get(change.deletion)]
                case EventsAdded():
                    return map(by_id.get, {id for id, event in change.events if event.outcome == "failure"})
                case PackRepacked() | PacksRetired():
                    return []
            return [by_uid.get(change.holding)]

        rows = self._repo.catalog.paged(journal.page, min(by_id) - 1, lambda row: row[0]) if by_id else ()
        for number, change in ((number, decode_record(body).change) for number, body in rows if body):
            self._lease.advance()
            for holding in filter(None, holdings_of(number, change)):
                holding.records.append(number)
                if isinstance(change, PackAdded | HoldingChanged | Undeleted):
                    holding.labels.add(
                        change.holding.label if isinstance(change, PackAdded) else change.label
                    )

    def _is_idle(self, holding: _Purged) -> bool:
        active = [job.id for job in holding.jobs if job.is_active]
        self.blockers += [f"job {job_id}, which uses the same holding" for job_id in active[:1]]
        return not active

    def _erase_from_records(self, tx: Transaction, holding: _Purged) -> None:
        eraser = RecordEraser(tx, holding.id, holding.uid, holding.is_whole, holding.versions)
        stores = journal.store_names(tx)
        for number in holding.records:
            record = journal.record(tx, number)
            change = eraser.erased(record.change)
            # The purge's own record is rewritten last, so its mark tells a rebuild that all is done.
            if change != record.change or (isinstance(change, Purged) and not record.erasures):
                erasures.replace_record(
                    tx, holding.id, replace(record, change=change, erasures=record.erasures + 1)
                )
                erasures.owe_rewrite(tx, stores, number)
        if holding.is_whole:
            erasures.relabel_deletions(tx, holding.id, erased.label_for(holding.uid))


def _erase_from_jobs(tx: Transaction, purged: list[_Purged]) -> None:
    by_id = {holding.id: holding for holding in purged}
    by_label: dict[str, list[_Purged]] = {}
    subjects: dict[int, str] = {}  # The new subject for the audit lines of a job.
    for holding in purged:
        for former in holding.labels:
            by_label.setdefault(f"'{former}'", []).append(holding)
        label = erased.label_for(holding.uid) if holding.is_whole else None
        versions, job_ids = holding.versions, [job.id for job in holding.jobs]
        is_asset = holding.due[0].door == "deposit"
        gone = [job.id for job in holding.jobs if label or (is_asset and job.version in (*versions, None))]
        subjects |= dict.fromkeys(gone, label or erased.TEXT)
        job_erasure.erase_requests(tx, gone if is_asset else job_ids)
        job_erasure.erase_descriptions(tx, gone, label)
        job_erasure.erase_texts(tx, gone, lambda _: True)
        job_erasure.erase_texts(tx, job_ids, partial(_mentions, holding))

    def is_about_any(text: str) -> bool:
        return any(
            _mentions(holding, text) for label in by_label if label in text for holding in by_label[label]
        )

    def rewrite(subject: str, detail: str) -> tuple[str, str]:
        if (found := _AUDIT_JOB.fullmatch(detail)) and int(found[1]) in subjects:
            return subjects[int(found[1])], detail
        if (found := _AUDIT_HOLDING.search(subject)) and (holding := by_id.get(int(found[1]))):
            subject = erased.label_for(holding.uid) + found[0] if holding.is_whole else subject
            return subject, erased.TEXT if detail and _mentions(holding, detail) else detail
        return subject, detail

    job_erasure.erase_texts(tx, None, is_about_any)
    job_erasure.erase_audit_lines(tx, rewrite)


def _mentions(holding: _Purged, text: str) -> bool:
    """Return whether a text that is about the holding may contain a purged name."""
    if holding.is_whole:
        return True
    return "/" in text and (not holding.knows_paths or any(path in text for path in holding.paths))
