"""Collect what an erasure must know about the holdings from which data was purged."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

from longhold.catalog import Catalog, Transaction, deletions, job_erasure, journal, live_names, nlds_files
from longhold.catalog.job_erasure import JobOfHolding, LabelUse
from longhold.format.records import (
    Change,
    EventsAdded,
    HandedOver,
    HoldingChanged,
    NldsFilesRead,
    NldsSiteSet,
    PackAdded,
    PackRepacked,
    PacksRetired,
    Purged,
    Record,
    Undeleted,
    decode_record,
)
from longhold.model import Deletion, erased
from longhold.util.names import show, split

_MAX_SEARCHED_NAMES = 1000
_NEVER = datetime(9000, 1, 1, tzinfo=UTC)


@dataclass
class PurgedHolding:
    id: int
    due: list[Deletion]  # The deletions whose names are to be erased now.
    all_deletions: list[Deletion]
    uid: str = ""
    records: list[int] = field(default_factory=list)
    labels: list[LabelUse] = field(default_factory=list)
    sole_labels: list[LabelUse] = field(default_factory=list)  # While no other holding had the same label.
    jobs: list[JobOfHolding] = field(default_factory=list)
    # The last names of the purged paths, as messages show them. None if a search for these is not enough.
    names: set[str] | None = None

    @cached_property
    def is_whole(self) -> bool:
        return any(deletion.is_whole and deletion.state == "purged" for deletion in self.all_deletions)

    @cached_property
    def versions(self) -> set[int]:
        return {number for one in self.all_deletions if one.state == "purged" for number in one.versions}

    def is_named_in(self, text: str) -> bool:
        """Return whether a text that is about this holding may contain a purged name."""
        if self.is_whole:
            return True
        return "/" in text if self.names is None else any(f"/{name}" in text for name in self.names)

    def add_record(self, record: Record) -> None:
        self.records.append(record.number)
        if isinstance(change := record.change, PackAdded | HoldingChanged | HandedOver | Undeleted):
            label = change.holding.label if isinstance(change, PackAdded) else change.label
            if not self.labels or label != self.labels[-1].label:
                self.labels[-1:] = [use._replace(end=record.time) for use in self.labels[-1:]]
                self.labels.append(LabelUse(label, record.time, _NEVER))


def purged_holdings(
    catalog: Catalog, holding_ids: Sequence[int], advance: Callable[[], None]
) -> list[PurgedHolding]:
    by_id = {}
    for holding_id in holding_ids:
        with catalog.reading() as tx:
            due = deletions.not_erased(tx, holding_id)
        by_id[holding_id] = PurgedHolding(
            holding_id, due, list(deletions.deletions_after(catalog.reading, holding_id, 0))
        )
    if by_id:
        _find_records(catalog, by_id, advance)
    for holding in by_id.values():
        with catalog.reading() as tx:
            _find_jobs(tx, holding)
            holding.names = _purged_names(tx, holding)
    return list(by_id.values())


def _find_records(catalog: Catalog, by_id: dict[int, PurgedHolding], advance: Callable[[], None]) -> None:
    """No table says which records belong to a holding, so all are read, once for all these holdings."""
    by_deletion = {one.id: holding for holding in by_id.values() for one in holding.all_deletions}
    by_uid: dict[str, PurgedHolding] = {}

    def holdings_of(number: int, change: Change) -> Iterable[PurgedHolding | None]:
        match change:
            case PackAdded():
                if number in by_id:  # A holding's id is the number of its first record.
                    by_uid[change.holding.uid], by_id[number].uid = by_id[number], change.holding.uid
                return [by_uid.get(change.holding.uid)]
            case Undeleted() | Purged():
                return [by_deletion.get(change.deletion)]
            case EventsAdded():
                return map(by_id.get, {id for id, event in change.events if event.outcome == "failure"})
            case NldsFilesRead():
                with catalog.reading() as tx:
                    return map(by_id.get, nlds_files.by_holding(tx, [read.file for read in change.files]))
            case PackRepacked() | PacksRetired() | NldsSiteSet():
                return []
        return [by_uid.get(change.holding)]

    rows = catalog.paged(journal.page, min(by_id) - 1, lambda row: row[0])
    for record in (decode_record(body) for _, body in rows if body):
        advance()
        for holding in filter(None, holdings_of(record.number, record.change)):
            holding.add_record(record)


def _find_jobs(tx: Transaction, holding: PurgedHolding) -> None:
    # The records may have lost the labels already, if this catalog was restored from a backup.
    known = {use.label for use in holding.labels}
    holding.labels += (
        use for use in job_erasure.labels_in_jobs(tx, holding.uid, _NEVER) if use.label not in known
    )
    for use in holding.labels:
        rival = job_erasure.first_use_by_another(tx, holding.id, use.label)
        holding.sole_labels.append(use._replace(end=min(use.end, rival or _NEVER)))
    # A deleted holding is still named in the findings of checks and purges, but no job is started on it.
    deleted = holding.all_deletions[-1].time if holding.is_whole else _NEVER
    own, sole = (
        [use._replace(end=min(use.end, deleted)) for use in uses]
        for uses in (holding.labels, holding.sole_labels)
    )
    holding.jobs = job_erasure.jobs_of(tx, holding.uid, holding.due[0].owner, own, sole, holding.is_whole)


def _purged_names(tx: Transaction, holding: PurgedHolding) -> set[str] | None:
    """Nothing lists the paths that only a purged version had, or that were in a folder which exists again."""
    paths = [path for deletion in holding.due for path in deletion.paths]
    if len(paths) > _MAX_SEARCHED_NAMES or not all(deletion.paths for deletion in holding.due):
        return None
    if any(map(erased.is_erased, paths)) or live_names.live_among(tx, holding.id, paths):
        return None
    return {show(split(path)[1]) for path in paths}
