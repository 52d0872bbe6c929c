"""Read the records of all stores into the catalog, and find where their histories differ."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, groupby
from typing import NamedTuple

from msgspec.structs import replace

from longhold.catalog import Transaction, erasures, journal
from longhold.errors import Damaged, ObjectMissing, StoreError
from longhold.format.layout import PARITY, RECORDS, object_key_of, record_key, record_number_of
from longhold.format.records import (
    Change,
    Deleted,
    HoldingChanged,
    PackAdded,
    Purged,
    Record,
    RetentionSet,
    Undeleted,
    are_same_record,
    decode_record,
    encode_record,
)
from longhold.journal.record_files import RecordFile, read_record
from longhold.model import Finding
from longhold.stores.base import Store
from longhold.util.spill import Spill

_IF_LOST = (
    "A rebuilt catalog may therefore lack files or other changes, such as a new label, a deletion, a legal "
    "hold or an embargo. The record may have ended a grant or a link, so all earlier ones are now ended"
)


@dataclass(eq=False)
class RecordSource:
    store: str | None  # None stands for the old catalog.
    keys: Callable[[], Iterator[str]]  # Yields the keys in order.
    read_key: Callable[[str], bytes]
    lost_keys: set[str] = field(default_factory=set)  # Of the records that were read, and have only parity.

    @property
    def title(self) -> str:
        return f"the store '{self.store}'" if self.store else "the catalog"

    def numbers(self) -> Iterator[int]:
        return filter(None, map(record_number_of, self.keys()))

    def read(self, archive_id: str, number: int) -> tuple[Record, bytes]:
        """Return the record and its body. Raise `Damaged` or `StoreError` if it cannot be read."""
        record = decode_record(body := self.read_key(record_key(number)))
        if (record.archive, record.number) != (archive_id, number):
            raise Damaged("the record belongs to another archive or has the wrong file name")
        return record, body


def in_store(store: Store) -> RecordSource:
    """A parity file is written after its record and deleted before it, so one that is alone shows a loss."""
    lost: set[str] = set()

    def keys() -> Iterator[str]:
        parities = () if store.has_tape else store.list(f"{PARITY}/{RECORDS}")
        protected = filter(None, (object_key_of(found.key) for found in parities))
        return (
            key for key, _ in groupby(heapq.merge((found.key for found in store.list(RECORDS)), protected))
        )

    def read(key: str) -> bytes:
        try:
            return read_record(store, key)
        except ObjectMissing:
            lost.add(key)
            if body := RecordFile(store, key).read_from_parity():
                return body
            raise

    return RecordSource(store.name, keys, read, lost)


def in_spill(store: str | None, spill: Spill, prefix: str = "") -> RecordSource:
    def keys() -> Iterator[str]:
        found = (key.decode() for key, _ in spill.items())
        return (key.removeprefix(prefix) for key in found if key.startswith(prefix))

    return RecordSource(store, keys, lambda key: spill.get((prefix + key).encode()) or b"")


def in_catalog(tx: Transaction, spill: Spill) -> RecordSource:
    """Copy the catalog's records, so that they can be read after the catalog has been emptied."""
    spill.update((record_key(number).encode(), body) for number, body in journal.all_after(tx, 0))
    return in_spill(None, spill)


@dataclass
class MainHistory:
    """What `read_main_history` has found."""

    last: int = 0
    # The sources that have another history, each with the first number at which it differs.
    forks: dict[RecordSource, int] = field(default_factory=dict)
    # For each store that lacks some records, the number up to which it has them all.
    complete_up_to: dict[str, int] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    # For each source, the number of the latest record that it could not give.
    last_unreadable: dict[RecordSource, int] = field(default_factory=dict)
    # For each record that has several forms, how often each source's form has been rewritten.
    rewritten: dict[int, dict[RecordSource, int]] = field(default_factory=dict)
    purging: set[RecordSource] = field(default_factory=set)  # The sources that have purged since a fork.


def read_main_history(tx: Transaction, archive_id: str, sources: Sequence[RecordSource]) -> MainHistory:
    """Fill the catalog's empty table of records.

    Where the stores differ, the history whose record was written first is the main one. What was written
    later is then merged in after it, so the newest version of a holding is the one that was put last.
    A purge cannot be undone, so a history that has purged files which the other needs is never the main one.
    """
    history = MainHistory()
    for number, listing in _listings(sources):
        having = [source for source in listing if source not in history.forks]
        # The old catalog's own records count only if a fork has kept them from being stored.
        if not any(source.store or history.forks for source in having):
            continue
        if number > history.last + 1:
            first = history.last + 1
            gap = (
                f"change record {first} is"
                if number == first + 1
                else f"change records {first} to {number - 1} are"
            )
            history.findings.append(
                Finding(
                    "failed",
                    "missing-record",
                    None,
                    f"{gap} missing from every store that was read. {_IF_LOST}",
                )
            )
        # A damaged record is added too, because its number is taken.
        journal.add(tx, number, _choose(tx, history, archive_id, number, having))
        for source in sources:
            is_lacking = source not in having or record_key(number) in source.lost_keys
            if source.store and (is_lacking or source in history.forks):
                history.complete_up_to.setdefault(source.store, history.last)
        history.last = number
    if history.forks:
        _undo_erasures(tx, archive_id, history, [source.store for source in sources if source.store])
    return history


def _undo_erasures(tx: Transaction, archive_id: str, history: MainHistory, stores: list[str]) -> None:
    """A merge may keep what one history has purged, and needs the names. The next purge erases the rest."""
    for number, counts in history.rewritten.items():
        # After an interrupted merge, the form with the names has the highest count.
        source = min(counts, key=lambda source: (source in history.purging, counts[source]))
        # A higher count makes this form replace the erased one in every store.
        count = journal.record(tx, number).erasures + 1
        journal.replace(
            tx, number, encode_record(replace(source.read(archive_id, number)[0], erasures=count))
        )
        erasures.owe_rewrite(tx, set(stores), number)


def _listings(sources: Sequence[RecordSource]) -> Iterator[tuple[int, list[RecordSource]]]:
    """Yield each record number in order, with the sources that have that record."""

    def listed(place: int) -> Iterator[tuple[int, int]]:
        return ((number, place) for number in sources[place].numbers())

    for number, group in groupby(heapq.merge(*map(listed, range(len(sources)))), key=lambda pair: pair[0]):
        yield number, [sources[place] for _, place in group]


def _choose(
    tx: Transaction, history: MainHistory, archive_id: str, number: int, having: list[RecordSource]
) -> bytes:
    """Return the body of the main history's record, or empty bytes if that record is damaged."""
    sound: dict[RecordSource, tuple[Record, bytes]] = {}
    reason = ""
    for source in having:
        try:
            sound[source] = source.read(archive_id, number)
        except (Damaged, StoreError) as error:
            reason = reason or str(error)
            history.last_unreadable[source] = number
    _take_erased_forms(tx, history, sound)
    candidates = [source for source in sound if source.store]
    if not candidates and history.forks:
        candidates = list(sound)
    if not candidates:
        reason = (
            f"change record {number} is damaged in every store that has it ({reason.rstrip('.')}). {_IF_LOST}"
        )
        history.findings.append(Finding("failed", "bad-record", None, reason))
        return b""
    if len({body for _, body in sound.values()}) == 1:
        return sound[candidates[0]][1]
    # If a source could not give the record before this one, the histories may already differ there.
    unsure = (source for source in sound if history.last_unreadable.get(source) == number - 1)
    history.findings += (_needed_for_merge(source, number - 1) for source in unsure)
    changed = {source: _changed_holdings(tx, history, archive_id, source, number) for source in sound}
    history.purging |= {source for source in sound if changed[source].purged}

    def purged_but_needed(source: RecordSource) -> set[str]:
        others = (other for other in sound if sound[other][1] != sound[source][1])
        return {uid for other in others for uid in changed[source].purged & changed[other].needed}

    main = min(candidates, key=lambda source: (bool(purged_but_needed(source)), sound[source][0].time))
    if uids := purged_but_needed(main):
        reason = (
            f"the history in {main.title} has purged files of {_name_holdings(tx, uids)}, which another "
            "history has added to, undeleted or retained. The merged archive will not contain the purged "
            "files"
        )
        history.findings.append(Finding("failed", "forked", None, reason))
    chosen = sound[main][1]
    history.forks |= {source: number for source, (_, body) in sound.items() if body != chosen}
    return chosen


def _take_erased_forms(
    tx: Transaction, history: MainHistory, sound: dict[RecordSource, tuple[Record, bytes]]
) -> None:
    """If a purge has erased names from the record in some sources only, use that form for the others too."""
    if any(record.erasures for record, _ in sound.values()):
        own = dict(sound)
        for source, (record, body) in sound.items():
            forms = {other: form for other, form in own.items() if are_same_record(form[1], body)}
            sound[source] = max(forms.values(), key=lambda form: (form[0].erasures, form[1]))
            if sound[source][1] != body:
                history.rewritten[record.number] = {other: form[0].erasures for other, form in forms.items()}
            if source.store and sound[source][1] != body:
                erasures.owe_rewrite(tx, [source.store], record.number)


def _needed_for_merge(source: RecordSource, number: int) -> Finding:
    reason = (
        f"change record {number} cannot be read from {source.title}, "
        "and is needed to merge the archive's two "
        "histories correctly. If the error was temporary, repeat the rebuild"
    )
    return Finding("failed", "bad-record", None, reason)


def _name_holdings(tx: Transaction, uids: set[str]) -> str:
    """Name holdings by their labels in the records that have been read so far. None is applied yet."""
    labels = {}
    for _, body in journal.all_after(tx, 0):
        change = decode_record(body).change
        if isinstance(change, PackAdded) and change.holding.uid in uids:
            labels[change.holding.uid] = change.holding.label
        elif isinstance(change, HoldingChanged) and change.holding in uids:
            labels[change.holding] = change.label
    return " and ".join(f"the holding '{labels.get(uid, uid)}'" for uid in sorted(uids))


class _Changed(NamedTuple):
    """The uids of the holdings that one history has changed since the fork."""

    needed: set[str]  # Added to, undeleted or retained.
    purged: set[str]


def _changed_holdings(
    tx: Transaction, history: MainHistory, archive_id: str, source: RecordSource, fork: int
) -> _Changed:
    def change_in(number: int) -> Change:
        if number < fork:
            return journal.record(tx, number).change
        return source.read(archive_id, number)[0].change

    changed = _Changed(set(), set())
    for number in dropwhile(lambda number: number < fork, source.numbers()):
        try:
            change = change_in(number)
            if isinstance(change, PackAdded):
                changed.needed.add(change.holding.uid)
            elif isinstance(change, RetentionSet) and (change.until or change.legal_hold):
                changed.needed.add(change.holding)
            elif isinstance(change, Undeleted) and isinstance(deleted := change_in(change.deletion), Deleted):
                changed.needed.add(deleted.holding)
            elif isinstance(change, Purged) and isinstance(deleted := change_in(change.deletion), Deleted):
                changed.purged.add(deleted.holding)
        except StoreError:  # The error may pass before the merge reads the record, so it is reported here.
            history.findings.append(_needed_for_merge(source, number))
        except (Damaged, KeyError):
            pass  # A damaged or missing record is reported elsewhere.
    return changed
