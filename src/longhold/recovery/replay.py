"""Fill the catalog from its records, and from the indexes in the stores."""

from collections.abc import Callable, Iterator

from msgspec import Struct

from longhold.catalog import Transaction, endings, erasures, grants, journal, packs, repacks
from longhold.catalog.apply import apply, forget_applied
from longhold.catalog.packs import StoredPack
from longhold.errors import Damaged, ObjectMissing
from longhold.format.records import PackAdded, PackRepacked, PacksRetired, Purged, Record, decode_record
from longhold.model import Entry, Finding
from longhold.packio import copy_states
from longhold.packio.availability import has_full_size, has_parity
from longhold.packio.content import move_link
from longhold.packio.index_salvage import salvage_files
from longhold.packio.indexes import read_entries, read_index
from longhold.recovery.tape_metadata import TapeMetadata
from longhold.repository import Repository
from longhold.stores.base import Store
from longhold.util.units import count


class Rebuilt(Struct):
    holdings: int = 0
    records: int = 0
    packs: int = 0
    entries: int = 0
    size: int = 0  # The total size of the packs.
    findings: list[Finding] = []
    had_catalog: bool = False  # If so, the data that only the catalog holds was kept.
    replaced_catalog: str | None = None  # Where a catalog that was corrupt, or another archive's, was put.


class Replay:
    """Reads all records before it applies any, as a retired pack's entries come from its last successor."""

    def __init__(
        self,
        repo: Repository,
        tx: Transaction,
        stores: list[Store],
        result: Rebuilt,
        progress: Callable[[Rebuilt], None] | None,
    ) -> None:
        self._repo = repo
        self._tx = tx
        self._stores = stores
        self._result = result
        self._progress = progress or (lambda _: None)
        self._successors: dict[int, int | None] = {}
        self._candidates: dict[int, int] = {}  # Successors that have neither taken over nor been retired.
        self._inferred: set[int] = set()
        self._were_read: set[int] = set()  # The successors whose index has been applied.
        self.unreadable: dict[str, Finding] = {}  # By the id of each pack whose index no store gives.

    def run(self) -> None:
        tx = self._tx
        forget_applied(tx)
        for _, body in journal.all_after(tx, 0):
            self._note_succession(decode_record(body))
        self._infer_successors()
        previous = 0
        for number, body in journal.all_after(tx, 0):
            if number != previous + 1:  # The lost record may have ended any grant or link.
                grants.remove_all(tx)
            self._apply(decode_record(body))
            self._progress(self._result)
            previous = number
        if previous != journal.last_number(tx):
            grants.remove_all(tx)
        after = 0
        while some := packs.all_after(tx, after):
            for stored in some:
                self._find_copies(stored)
            after = some[-1].number
        copy_states.forget_copies(tx, except_in=list(self._repo.stores))

    def _note_succession(self, record: Record) -> None:
        if isinstance(change := record.change, PackRepacked):
            if change.replaces in self._candidates:  # Only a pack that has taken over is repacked.
                self._infer(change.replaces)
            self._candidates[record.number] = change.replaces
        elif isinstance(change, PacksRetired):
            for old, new in change.packs:
                if new is None or self._candidates.pop(new, None) == old:
                    self._candidates.pop(old, None)
                    self._successors.setdefault(old, new)

    def _infer_successors(self) -> None:
        """Let a successor take over if the old pack is gone, since the record that said so may be lost."""
        for new, old in list(self._candidates.items()):
            body = journal.bodies(self._tx, [old]).get(old)
            if body and isinstance(change := decode_record(body).change, PackAdded | PackRepacked):
                try:
                    read_index(self._stores, change.pack)
                except Damaged:
                    self._infer(new)

    def _infer(self, new: int) -> None:
        if self._successors.setdefault(self._candidates.pop(new), new) == new:
            self._inferred.add(new)

    def _apply(self, record: Record) -> None:
        self._result.records += 1
        if not isinstance(change := record.change, PackAdded):
            apply(self._tx, record)
            if isinstance(change, PackRepacked) and record.number in self._were_read:
                endings.note_known(self._tx, record.number)
            # An existing catalog may be from a backup, and still have the names in its jobs.
            if isinstance(change, Purged) and record.erasures and not self._result.had_catalog:
                erasures.note_erased(self._tx, [change.deletion])
            if isinstance(change, PackRepacked) and record.number in self._inferred:
                repacks.retire_unrecorded(self._tx, change.replaces, record.number)
            return
        *_, number = self._succession(record.number)
        listed = self._entries_of(record.number, change, number) if number else []
        self._result.entries += sum(entry.kind != "deleted" for entry in listed)
        apply(self._tx, record, listed, number or 0, is_unlisted=change.pack.id in self.unreadable)

    def _entries_of(self, original: int, change: PackAdded, current: int) -> list[Entry]:
        """Return the entries that a pack added, from the index of the pack `current` that stands for it."""
        lister: PackAdded | PackRepacked | None = None
        try:
            lister = change if current == original else self._repacked(current)
            listed = list(map(self._with_link_moved, read_entries(self._stores, lister)))
        except Damaged as error:
            listed = []
            # Only the index says which members of a pack are void, so such a pack is not searched.
            if lister and not (lister is change and change.void_size):
                online = (store for store in self._stores if not isinstance(store, TapeMetadata))
                listed = salvage_files(online, lister.pack)
            self.unreadable[change.pack.id] = finding = _bad_index(change, error, len(listed))
            self._result.findings.append(finding)
            return listed
        if current != original:
            self._were_read.add(current)
        self._result.packs += 1
        self._result.size += lister.pack.size
        return listed

    def _succession(self, number: int | None) -> Iterator[int | None]:
        """Yield the pack and its successors.

        The last item is None if a pack was retired with no successor.
        """
        yield number
        while number in self._successors:
            yield (number := self._successors[number])

    def _repacked(self, number: int) -> PackRepacked:
        body = journal.bodies(self._tx, [number]).get(number)
        if body and isinstance(change := decode_record(body).change, PackRepacked):
            return change
        raise Damaged(
            f"change record {number} is lost, and only that record says which pack contains the files now"
        )

    def _with_link_moved(self, entry: Entry) -> Entry:
        if entry.content_pack in self._successors:
            for number in filter(None, list(self._succession(entry.content_pack))[1:]):
                move_link(entry, number, self._repacked(number).shifts)
        return entry

    def _find_copies(self, stored: StoredPack) -> None:
        tx, (number, _, pack) = self._tx, stored
        status = repacks.status_of(tx, number)
        found = False
        for store in self._stores:
            if isinstance(store, TapeMetadata) and (is_on_tape := store.holds(pack.id)) is not None:
                found = True
                if is_on_tape:
                    copy_states.note_found(tx, number, store.name, is_whole=True)
                    self._note_parity(number, store, store.has_parity(pack.id))
                continue
            store = store.inner if isinstance(store, TapeMetadata) else store
            try:
                is_whole = has_full_size(store, pack) and not status.is_unlisted
                found = True
                copy_states.note_found(tx, number, store.name, is_whole)
                self._note_parity(number, store, has_parity(store, pack))
            except ObjectMissing:
                if store.name in self._repo.policy.copies and not status.retired:
                    copy_states.note_missing(tx, number, store.name)
                else:  # It may have been evicted since the catalog's backup.
                    copy_states.note_removed(tx, number, store.name)
        if not found and not status.retired:
            copy_states.note_found_nowhere(tx, number, self._stores[0].name)

    def _note_parity(self, number: int, store: Store, is_there: bool) -> None:
        """An existing catalog keeps what it knows, so that a verify still reports parity that was lost."""
        if is_there and not packs.parity_of(self._tx, number, store.name):
            copy_states.note_parity(self._tx, number, store.name, True)


def _bad_index(change: PackAdded, error: Damaged, salvaged: int) -> Finding:
    reason = (
        f"some files of version {change.version.number} of the holding '{change.holding.label}' "
        f"{'may be' if salvaged else 'are'} unknown, because the index that lists them cannot be read: "
        f"{error}"
    )
    if salvaged:
        reason += (
            f". {count(salvaged, 'intact file was', 'intact files were')} found in that pack without the "
            "index. Links, empty folders and extended attributes cannot be found in that way"
        )
    return Finding("failed", "bad-index", None, reason)
