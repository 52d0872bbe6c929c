"""Merge another history into the main one, so that the archive keeps the content of both.

The other history's records are committed again under new numbers. No deletion is carried over: the user who
made it could not see the other history, in which someone may have relied on the same files. A grant or link
that either history has ended stays ended, and the longer of two embargoes applies.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache, partial
from typing import TypeVar

from msgspec import UNSET
from msgspec.structs import replace

from longhold.catalog import Transaction, deletions, forks, holdings, journal, packages, packs, repacks
from longhold.catalog.scope import EVERYTHING
from longhold.errors import Damaged, StoreError
from longhold.format.layout import new_id
from longhold.format.records import (
    Change,
    Deleted,
    Described,
    EmbargoSet,
    EventsAdded,
    FormatsIdentified,
    Granted,
    GrantEnded,
    HandedOver,
    HoldingChanged,
    HoldingHead,
    NldsFilesPlaced,
    NldsFilesRead,
    NldsHoldingImported,
    NldsSiteSet,
    PackAdded,
    PackageAdded,
    PackRepacked,
    PacksRetired,
    Purged,
    Record,
    RetentionSet,
    Undeleted,
    VersionFinished,
    VersionHead,
    decode_record,
)
from longhold.journal.records import commit
from longhold.lifecycle import deletion, freed_versions
from longhold.model import Deletion, Door, Event, Finding, Holding, Severity, erased
from longhold.model.deletions import subject_with_label
from longhold.model.sharing import grantee_of
from longhold.packio.indexes import offsets_by_digest, read_entries, read_index
from longhold.recovery.record_sources import RecordSource
from longhold.stores.base import Store
from longhold.util.names import show

_NEVER = datetime(9000, 1, 1, tzinfo=UTC)
_REBUILD = "longhold rebuild"
_DELETE_AGAIN = "If you still want to delete that data, delete it again"
_WithPack = TypeVar("_WithPack", PackAdded, PackRepacked)


class Merge:
    """Carries one source's records over. The main history must already be applied to the catalog."""

    def __init__(
        self, tx: Transaction, archive_id: str, stores: Sequence[Store], source: RecordSource, fork: int
    ) -> None:
        self.findings: list[Finding] = []
        self.numbers: dict[int, int] = {}  # The new number of each record that the main history has now.
        self._tx = tx
        self._archive_id = archive_id
        self._stores = stores
        self._source = source
        self._fork = fork
        # These three are keyed by what the other history calls the holding and the version.
        self._heads: dict[str, HoldingHead] = {}
        self._versions: dict[tuple[str, int], VersionHead] = {}
        self._newest: dict[str, int] = {}
        self._successors: dict[int, int | None] = {}  # For the packs that the other history has retired.
        self._replaced: dict[int, int] = {}  # For the other history's repacks, the pack that each replaces.
        self._offsets = lru_cache(maxsize=4)(self._offsets_in)
        self._undone: set[int] = set()  # The deletions that the other history has undone.
        self._hiding: list[int] = []  # The deletions that hide versions until the merge ends.
        self._ended: set[GrantEnded] = set()  # What the main history has ended since the fork.

    def run(self) -> None:
        self._find_retirements_and_undeletes()
        self._undo_deletions()
        merged = {}
        for ours in (decode_record(body) for _, body in journal.all_after(self._tx, self._fork - 1)):
            merged[_identity(ours)] = ours.number
            if isinstance(ours.change, GrantEnded):
                self._ended.add(ours.change)
        for record in self._records():
            if known := merged.get(_identity(record)):
                self._note_merged(record, journal.record(self._tx, known))
            elif change := self._carried_over(record):
                self.numbers[record.number] = commit(self._tx, change, time=record.time)
                if isinstance(change, PackRepacked):
                    commit(self._tx, PacksRetired([(change.replaces, self.numbers[record.number])]))
        for number in reversed(self._hiding):
            self._undo(number)

    def _records(self) -> Iterator[Record]:
        for number in self._source.numbers():
            if number >= self._fork:
                try:
                    yield self._source.read(self._archive_id, number)[0]
                except (Damaged, StoreError) as error:
                    reason = (
                        f"change record {number} of the second history, in {self._source.title}, is damaged "
                        "and could not be merged"
                    )
                    self._note(f"{reason}: {error}", "bad-record", "failed")

    def _find_retirements_and_undeletes(self) -> None:
        for record in self._records():
            if isinstance(record.change, PacksRetired):
                self._successors |= dict(record.change.packs)
            elif isinstance(record.change, PackRepacked):
                self._replaced[record.number] = record.change.replaces
            elif isinstance(record.change, Undeleted):
                self._undone.add(record.change.deletion)

    def _undo_deletions(self) -> None:
        """Undo what the main history has deleted since the fork, and what the other one has undeleted."""
        pending: list[Deletion] = []
        while page := deletions.pending(self._tx, EVERYTHING, pending[-1].id if pending else 0):
            pending += page
        for found in reversed(pending):
            if (
                (found.id >= self._fork or found.id in self._undone)
                and self._undo(found.id)
                and found.by != _REBUILD
            ):
                self._note(
                    f"the deletion of {subject_with_label(found)} was undone, because only one of the two "
                    f"histories contains that deletion. {_DELETE_AGAIN}"
                )

    def _undo(self, number: int) -> bool:
        undone = deletion.require(self._tx, number)
        if not undone.is_whole and not holdings.find(self._tx, undone.holding):
            return False
        label = self._free_label(undone.owner, undone.label, undone.door) if undone.is_whole else undone.label
        commit(self._tx, Undeleted(number, label, deletion.first_version_without(self._tx, undone)))
        return True

    def _note_merged(self, record: Record, known: Record) -> None:
        """Remember the new numbers of a record that an earlier merge has already carried over."""
        self.numbers[record.number] = known.number
        if isinstance(theirs := record.change, PackAdded) and isinstance(ours := known.change, PackAdded):
            uid = theirs.holding.uid
            self._heads[uid] = ours.holding
            self._versions[uid, theirs.version.number] = ours.version
            self._newest[uid] = theirs.version.number

    def _carried_over(self, record: Record) -> Change | None:
        """Return the change as the main history must have it, or None if it is left out."""
        match change := record.change:
            case PackAdded() if not self._is_purged(record.number):
                head = self._head(change.holding, change.version.number)
                version = self._version(change.holding.uid, change.version)
                return self._with_links(replace(change, holding=head, version=version))
            case PackRepacked() if not self._is_purged(record.number):
                return self._successor(record.number, change)
            case EventsAdded():
                events = [
                    (ours, self._event(ours, event))
                    for id, event in change.events
                    if (ours := self._number(id))
                ]
                return EventsAdded(events) if events else None
            case VersionFinished() | PackageAdded() | HoldingChanged() | RetentionSet() | Deleted():
                if holding := self._holding(change.holding):
                    return self._change_of_holding(holding, record)
                if isinstance(change, HoldingChanged):
                    self._note(
                        f"the holding '{change.label}' stays deleted, although it was renamed or tagged in "
                        "one of the two histories"
                    )
            case Described() | EmbargoSet() | FormatsIdentified() if holding := self._holding(change.holding):
                return self._change_of_holding(holding, record)
            case NldsSiteSet() | NldsFilesRead():
                return change
            case NldsHoldingImported() | NldsFilesPlaced():
                return replace(change, holding=self._uid(change.holding))
            case GrantEnded():  # It applies to a deleted holding too, which may be undeleted later.
                return replace(change, holding=self._uid(change.holding))
            case Granted() if holding := self._holding(change.holding):
                return self._grant(holding, change)
            case HandedOver() if holding := self._holding(change.holding):
                return self._handover(holding, change)
            case Purged() if change.deletion < self._fork:
                self._note_dropped_purge(deletions.get(self._tx, change.deletion))
        return None

    def _change_of_holding(self, holding: Holding, record: Record) -> Change | None:
        match change := record.change:
            case VersionFinished() if number := self._version_number(holding, change.holding, change.version):
                return VersionFinished(holding.uid, number)
            case PackageAdded():
                package = change.package
                version, aip = (
                    self._version_number(holding, change.holding, theirs)
                    for theirs in (package.version, package.aip)
                )
                if version and not packages.of_version(self._tx, holding.id, version):
                    package = replace(package, version=version, aip=aip or version)
                    if package.adds_to:
                        first = self._version_number(holding, change.holding, package.adds_to)
                        package = replace(package, adds_to=first or package.aip)
                    return PackageAdded(holding.uid, package)
            case Described():
                aip = change.aip and self._version_number(holding, change.holding, change.aip)
                return replace(change, holding=holding.uid, aip=aip) if aip or not change.aip else None
            case EmbargoSet() if change.until and change.until > (holding.embargo_until or record.time):
                return replace(change, holding=holding.uid)
            case EmbargoSet() if holding.is_embargoed:
                self._note(
                    f"the holding '{holding.label}' stays under embargo until "
                    f"{holding.embargo_until:%Y-%m-%d}, although one of the two histories ended the embargo "
                    "earlier. If you still want that, "
                    "change the embargo again"
                )
            case FormatsIdentified():
                ours = cache(partial(self._version_number, holding, change.holding))
                formats = [(path, ours(since), puid) for path, since, puid in change.formats if ours(since)]
                return FormatsIdentified(holding.uid, formats)
            case HoldingChanged():
                label = holding.label
                if change.label not in (label, erased.label_for(change.holding)):
                    label = self._free_label(holding.owner, change.label, holding.door)
                return HoldingChanged(holding.uid, label, holding.tags | change.tags)
            case RetentionSet():
                until = max(filter(None, (holding.retain_until, change.until)), default=None)
                holds = dict.fromkeys(filter(None, (holding.legal_hold, change.legal_hold)))
                return RetentionSet(holding.uid, until, "; ".join(holds) or None)
            case Deleted():
                if change.back_to:
                    self._newest[change.holding] = change.back_to
                if record.number not in self._undone:
                    self._note(
                        f"a deletion that was made in the holding '{holding.label}' on "
                        f"{record.time:%Y-%m-%d} was not applied, because only one of the two histories "
                        f"contains that deletion. {_DELETE_AGAIN}"
                    )
        return None

    def _event(self, holding_id: int, theirs: Event) -> Event:
        def new_number(number: int) -> int:
            holding = holdings.find(self._tx, holding_id)
            uids = (uid for uid, head in self._heads.items() if holding and head.uid == holding.uid)
            head = self._versions.get((next(uids, ""), number))
            return head.number if head else number

        return freed_versions.renumbered(theirs, new_number)

    def _grant(self, holding: Holding, theirs: Granted) -> Granted | None:
        if theirs.name is None:
            return None
        if self._ended.isdisjoint(GrantEnded(holding.uid, theirs.kind, name) for name in (theirs.name, None)):
            return replace(theirs, holding=holding.uid)
        self._note(
            f"the holding '{holding.label}' is not shared with {grantee_of(theirs.kind, theirs.name)}, "
            "because one of the two histories ended that grant. If you still want the grant, share the "
            "holding again"
        )
        return None

    def _handover(self, holding: Holding, theirs: HandedOver) -> HandedOver:
        is_erased = theirs.label == erased.label_for(theirs.holding)
        label = holding.label if holding.door == "deposit" or is_erased else theirs.label
        if (theirs.owner, label) != (holding.owner, holding.label):
            # The door is left out, because an asset would find its own identifier taken.
            label = self._free_label(theirs.owner, label, "nearline")
        return replace(theirs, holding=holding.uid, label=label)

    def _note_dropped_purge(self, deletion: Deletion | None) -> None:
        if deletion and deletion.state == "undone":
            self._note(
                f"one history purged {subject_with_label(deletion)}, but the other history undid that "
                f"deletion, so the data is kept. {_DELETE_AGAIN}"
            )

    def _number(self, theirs: int) -> int:
        """Return the main history's number for a record, or 0 if it lacks that record."""
        return theirs if theirs < self._fork else self.numbers.get(theirs, 0)

    def _holding(self, uid: str) -> Holding | None:
        return holdings.by_uid(self._tx, self._uid(uid))

    def _uid(self, theirs: str) -> str:
        return self._heads[theirs].uid if theirs in self._heads else theirs

    def _head(self, theirs: HoldingHead, version: int) -> HoldingHead:
        if holding := self._holding(theirs.uid):
            head = HoldingHead(holding.uid, holding.label, holding.owner, holding.group, theirs.door)
        else:
            # A holding that both histories share is missing only if the main one has purged it.
            uid = new_id() if version > 1 else theirs.uid
            head = replace(theirs, uid=uid, label=self._free_label(theirs.owner, theirs.label, theirs.door))
        self._heads[theirs.uid] = head
        return head

    def _free_label(self, owner: str, wanted: str, door: Door) -> str:
        label, tries = wanted, 1
        while holdings.owned(self._tx, owner, label) or (
            door == "deposit" and holdings.asset(self._tx, label)
        ):
            label = f"{wanted[:200]}-{(tries := tries + 1)}"
        if label != wanted:
            self._note(
                f"both histories have a holding with the label '{wanted}', so one of the two holdings was "
                f"renamed to '{label}'"
            )
        return label

    def _version(self, uid: str, theirs: VersionHead) -> VersionHead:
        if (uid, theirs.number) not in self._versions:
            holding = self._holding(uid)
            self._versions[uid, theirs.number] = self._begin(holding, uid, theirs) if holding else theirs
        self._newest[uid] = theirs.number
        return self._versions[uid, theirs.number]

    def _begin(self, holding: Holding, uid: str, theirs: VersionHead) -> VersionHead:
        """Begin a version that shows exactly what it showed in the other history."""
        shared = forks.versions_begun_before(self._tx, holding.id, self._fork)
        if uid in self._newest:
            base = self._version_number(holding, uid, self._newest[uid])
        else:
            base = max((number for number in shared if number <= theirs.number), default=0)
        fresh = not base or (theirs.fresh and theirs.number not in shared)
        later = [number for number in holdings.version_numbers(self._tx, holding.id) if number > base]
        if later and not fresh:
            # A version lists only what has changed, so the later versions are hidden while it is added.
            self._hiding.append(commit(self._tx, Deleted(holding.uid, _REBUILD, _NEVER, [], later, base)))
        number = max(theirs.number, holdings.by_id(self._tx, holding.id).last_number + 1)
        if number != theirs.number:
            self._note(
                f"both histories added files to the holding '{holding.label}', so version {theirs.number} "
                f"of the later history is now version {number}. That version does not contain the files "
                f"that only the earlier history added. Keep version {later[-1] if later else base}, and "
                f"restore those files from it (`longhold get --version {later[-1] if later else base}`)"
            )
        return replace(theirs, number=number, fresh=fresh)

    def _version_number(self, holding: Holding, uid: str, theirs: int) -> int:
        if head := self._versions.get((uid, theirs)):
            return head.number
        return theirs if theirs in forks.versions_begun_before(self._tx, holding.id, self._fork) else 0

    def _is_purged(self, number: int | None) -> bool:
        """Return whether the other history has retired the pack, and no successor of it is left."""
        while number in self._successors:
            number = self._successors[number]
        return number is None

    def _successor(self, number: int, change: PackRepacked) -> PackRepacked | None:
        """Return the repack to carry over.

        A pack that both histories share is kept while any store has it.
        """
        old = packs.by_number(self._tx, self._number(change.replaces))
        if not old or not repacks.can_repack(self._tx, old.number):
            return None
        if change.replaces < self._fork or self._successors.get(change.replaces) != number:
            with suppress(Damaged):
                read_index(self._stores, old.pack)
                return None
        return self._with_links(replace(change, replaces=old.number))

    def _with_links(self, change: _WithPack) -> _WithPack:
        """Add the new places of the content that the pack's entries refer to. An index has the old places."""
        try:
            pairs = zip(
                read_index(self._stores, change.pack), read_entries(self._stores, change), strict=True
            )
        except Damaged:
            return change
        before, numbers = dict(change.renumbered or ()), dict[int, int]()
        relocated: set[tuple[int, int, int, int]] = set()
        for listed, theirs in pairs:
            if not (old := listed.content_pack):
                continue
            new = self._number(before.get(old, old))
            numbers[old] = new if new and self._is_kept(new) else 0
            if numbers[old] or not theirs.content_pack:
                continue
            if found := self._place_of(theirs.content_pack, theirs.sha256):
                pack, offset = found
                relocated.add((old, listed.offset, pack, offset))
            else:
                self._note(
                    f"{show(theirs.path)} is left out of a merged version, because its content is purged"
                )
        renumbered = sorted(pair for pair in numbers.items() if pair[0] != pair[1])
        return replace(change, renumbered=renumbered or UNSET, relocated=sorted(relocated) or UNSET)

    def _place_of(self, theirs: int, sha256: bytes | None) -> tuple[int, int] | None:
        """Return the pack and the offset at which the main history has some content, unless it is purged.

        Their pack may have replaced one that the merge keeps instead.
        """
        while not (number := self._number(theirs)) and theirs in self._replaced:
            theirs = self._replaced[theirs]
        if not (number and self._is_kept(number)):
            return None
        current = repacks.in_place_of(self._tx, repacks.origin_of(self._tx, number))
        return (current, offset) if current and (offset := self._offsets(current).get(sha256)) else None

    def _offsets_in(self, number: int) -> dict[bytes | None, int]:
        with suppress(Damaged):
            if stored := packs.by_number(self._tx, number):
                return offsets_by_digest(self._stores, stored.pack)
        return {}

    def _is_kept(self, number: int) -> bool:
        """Return whether the main history still has the pack, or a successor of it."""
        if not packs.by_number(self._tx, number):
            return False
        status = repacks.status_of(self._tx, number)
        return bool(
            holdings.find(self._tx, status.holding_id) and repacks.in_place_of(self._tx, status.origin)
        )

    def _note(self, reason: str, code: str = "forked", severity: Severity = "note") -> None:
        self.findings.append(Finding(severity, code, None, reason))


def _identity(record: Record) -> object:
    """Return what stays the same when a record is carried over."""
    if isinstance(record.change, PackAdded | PackRepacked):
        return record.change.pack.id
    return record.time, type(record.change)
