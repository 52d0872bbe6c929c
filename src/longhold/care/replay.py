"""Fill an emptied catalog from the records and indexes in the stores."""

import heapq
from collections.abc import Callable, Iterator
from itertools import groupby

from msgspec import Struct

from longhold.care.reading import read_index
from longhold.care.unpacked import Unpacked
from longhold.care.vault import Vault
from longhold.catalog import Transaction, journal, packs, repacks, reservations
from longhold.catalog.apply import apply, forget_records
from longhold.catalog.packs import Copy, StoredPack
from longhold.errors import Damaged, ObjectMissing, StoreError
from longhold.model import Entry, Finding
from longhold.pack.layout import RECORDS, pack_key, record_key, record_number_of
from longhold.pack.records import (
    MAX_RECORD_SIZE,
    PackAdded,
    PackRepacked,
    PacksRetired,
    Record,
    decode_record,
)
from longhold.pack.shifts import shifted
from longhold.stores.base import Store


class Rebuilt(Struct):
    holdings: int = 0
    records: int = 0
    packs: int = 0
    entries: int = 0
    size: int = 0  # Of the packs.
    findings: list[Finding] = []
    had_catalog: bool = False  # If so, what the stores do not hold was kept.
    replaced_catalog: str | None = None  # Where a catalog that was corrupt, or another archive's, was put.


class Replay:
    """All records are read first, as a retired pack's entries come from the index of its last successor."""

    def __init__(
        self,
        vault: Vault,
        tx: Transaction,
        archive_id: str,
        stores: list[Store],
        result: Rebuilt,
        progress: Callable[[Rebuilt], None] | None,
    ) -> None:
        self._vault = vault
        self._tx = tx
        self._archive_id = archive_id
        self._stores = stores
        self._result = result
        self._progress = progress or (lambda _: None)
        self._successors: dict[int, int | None] = {}
        self._candidates: dict[int, int] = {}  # Successors that no record has retired, or put in charge.
        self._inferred: set[int] = set()

    def run(self, keep_marks: bool) -> None:
        """`keep_marks` keeps what is known of copies and their damage, which the stores do not say."""
        tx, names = self._tx, list(self._vault.stores)
        if not keep_marks:
            packs.forget_copies(tx)
        forget_records(tx)
        reservations.clear(tx)
        journal.set_archive_id(tx, self._archive_id)
        complete_up_to, after = self._read_records(), 0
        self._infer_successors()
        while page := journal.page(tx, after):
            for _, body in page:
                if body:
                    self._apply(decode_record(body))
                    self._progress(self._result)
            after = page[-1][0]
        after = 0
        while some := packs.all_after(tx, after):
            for stored in some:
                self._find_copies(stored)
            after = some[-1].number
        packs.forget_copies(tx, except_in=names)
        unread = set(names) - {store.name for store in self._stores}
        journal.forget_stores(tx, except_for=unread if keep_marks else ())
        for store in self._stores:
            stored_up_to = complete_up_to.get(store.name, journal.last_number(tx))
            if isinstance(store, Unpacked):
                self._result.findings += store.save(tx)
                stored_up_to = store.records_on_tape(stored_up_to)
            journal.set_stored_up_to(tx, store.name, stored_up_to)

    def _read_records(self) -> dict[str, int]:
        """Returns, for each store that lacks some, the number up to which it has them all."""
        complete_up_to: dict[str, int] = {}
        last = 0
        for number, having in self._numbers():
            if number > last + 1:
                gap = (
                    f"record {last + 1} is"
                    if number == last + 2
                    else f"records {last + 1} to {number - 1} are"
                )
                self._lost("missing-record", f"{gap} missing")
            for store in self._stores:
                if store not in having:
                    complete_up_to.setdefault(store.name, last)
            record, body = self._read_record(number, having)
            journal.add(self._tx, number, body)  # Also when it is damaged: its number is taken.
            if record:
                self._note_succession(record)
            last = number
        return complete_up_to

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
        """The record that put one in charge may be lost, and the pack before it gone."""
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

    def _numbers(self) -> Iterator[tuple[int, list[Store]]]:
        """Each record's number, in order, and the stores that have it."""

        def listed(place: int) -> Iterator[tuple[int, int]]:
            numbers = (record_number_of(found.key) for found in self._stores[place].list(RECORDS))
            return ((number, place) for number in numbers if number)

        merged = heapq.merge(*map(listed, range(len(self._stores))))
        for number, group in groupby(merged, key=lambda pair: pair[0]):
            yield number, [self._stores[place] for _, place in group]

    def _read_record(self, number: int, having: list[Store]) -> tuple[Record | None, bytes]:
        reason = "it belongs to another archive or has the wrong name"
        sound: dict[bytes, Record] = {}
        for store in having:
            try:
                body = store.read_all(record_key(number), 0, MAX_RECORD_SIZE)
                record = decode_record(body)
                if (record.archive, record.number) == (self._archive_id, number):
                    sound[body] = record
            except (Damaged, StoreError) as error:
                reason = str(error)
        if len(sound) > 1:
            self._lost("forked", f"the stores differ on record {number}; the first store's was taken")
        for body, record in sound.items():
            return record, body
        self._lost("bad-record", f"record {number} is damaged: {reason}")
        return None, b""

    def _apply(self, record: Record) -> None:
        self._result.records += 1
        if not isinstance(change := record.change, PackAdded):
            apply(self._tx, record)
            if isinstance(change, PackRepacked) and record.number in self._inferred:
                repacks.retire_unrecorded(self._tx, change.replaces, record.number)
            return
        *_, number = self._line_of(record.number)
        listed: list[Entry] | None = []
        try:
            if number:
                pack = change.pack if number == record.number else self._repacked(number).pack
                listed = list(map(self._with_link_moved, read_index(self._stores, pack)))
                self._result.packs += 1
                self._result.size += pack.size
                self._result.entries += sum(entry.kind != "deleted" for entry in listed)
        except Damaged as error:
            place, listed = f"version {change.version.number} of '{change.holding.label}'", None
            self._lost("bad-index", f"some entries of {place} are unknown: {error}")
        apply(self._tx, record, listed, number or 0)

    def _line_of(self, number: int | None) -> Iterator[int | None]:
        """The pack and its successors. It ends in None if the last was retired with no successor."""
        yield number
        while number in self._successors:
            yield (number := self._successors[number])

    def _repacked(self, number: int) -> PackRepacked:
        body = journal.bodies(self._tx, [number]).get(number)
        if body and isinstance(change := decode_record(body).change, PackRepacked):
            return change
        raise Damaged(f"record {number}, which names the pack that has them now, is lost")

    def _with_link_moved(self, entry: Entry) -> Entry:
        if entry.content_pack in self._successors:
            for number in filter(None, list(self._line_of(entry.content_pack))[1:]):
                entry.content_pack, entry.offset = (
                    number,
                    shifted(self._repacked(number).shifts, entry.offset),
                )
        return entry

    def _find_copies(self, stored: StoredPack) -> None:
        tx, (number, _, pack) = self._tx, stored
        standing = repacks.standing_of(tx, number)
        marked = {copy.store for copy in packs.copies_of(tx, number) if copy.state != "missing"}
        found = False
        for store in self._stores:
            if isinstance(store, Unpacked) and (is_on_tape := store.holds(pack.id)) is not None:
                found = True
                if is_on_tape and store.name not in marked:
                    packs.set_copy(tx, number, Copy(store.name, "good"))
                continue
            try:
                is_whole = store.stat(pack_key(pack.id)).size == pack.size and not standing.is_unlisted
                found = True
                if store.name not in marked or not is_whole:
                    packs.set_copy(tx, number, Copy(store.name, "good" if is_whole else "broken"))
            except ObjectMissing:
                if store.name in self._vault.policy.copies and not standing.retired:
                    packs.add_damage(tx, number, store.name, "missing")
                else:  # It may have been evicted since the catalog's backup.
                    packs.remove_copy(tx, number, store.name)
        if not found and not standing.retired:
            packs.set_copy(tx, number, Copy(self._stores[0].name, "missing"))

    def _lost(self, code: str, reason: str) -> None:
        self._result.findings.append(Finding("failed", code, None, reason))
