"""Make the catalog anew by replaying the records in the stores. It reads indexes and no payload."""

import heapq
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import groupby, islice, product

from msgspec import Struct

from longhold.care import identity
from longhold.care.journal import store_owed
from longhold.care.reading import read_index
from longhold.care.shelf import Shelf
from longhold.care.unpacked import Unpacked
from longhold.care.vault import Vault
from longhold.care.verify import unknown_objects
from longhold.catalog import Transaction, jobs, journal, packs, reservations, tape, totals
from longhold.catalog.apply import apply, forget_records
from longhold.catalog.packs import Copy
from longhold.catalog.spill import Spill
from longhold.errors import (
    CatalogDamaged,
    CatalogMismatch,
    Conflict,
    Damaged,
    NotFound,
    ObjectMissing,
    StoreError,
)
from longhold.model import Entry, Finding, Pack
from longhold.names import count
from longhold.pack.layout import RECORDS, pack_key, record_key, record_number_of
from longhold.pack.records import MAX_RECORD_SIZE, PackAdded, Record, decode_record
from longhold.stores.base import Store

_MAX_UNKNOWN_LISTED = 1000


class Rebuilt(Struct):
    holdings: int = 0
    records: int = 0
    packs: int = 0
    entries: int = 0
    size: int = 0  # Of the packs.
    findings: list[Finding] = []
    replaced_catalog: str | None = None  # Where a catalog that was corrupt, or another archive's, was put.


def rebuild(vault: Vault, force: bool, progress: Callable[[Rebuilt], None] | None) -> Rebuilt:
    result = Rebuilt()
    with ExitStack() as closer:
        _rebuild(vault, *_sources(vault, result, closer, force), result, force, progress)
    return result


def _rebuild(
    vault: Vault,
    archive_id: str,
    stores: list[Store],
    result: Rebuilt,
    force: bool,
    progress: Callable[[Rebuilt], None] | None,
) -> None:
    if not _keep_catalog(vault, archive_id, stores):
        if kept := vault.catalog.set_aside():
            result.replaced_catalog = str(kept)
        elif not force:
            hint = "Check the settings. `longhold rebuild --force` replaces it, and keeps no copy."
            raise Conflict(f"{vault.catalog.title} is another archive's, so nothing was changed", hint)
    # One transaction: others see the old catalog or the new one, and a crash changes nothing.
    with vault.catalog.writing(patient=True) as tx:
        jobs.require_none_at_work(tx)
        known = journal.last_number(tx) if journal.archive_id(tx) == archive_id else 0
        forks = list(islice(_forks(tx, stores), 1)) if known else []
        _Replay(vault, tx, archive_id, stores, result, progress).run(keep_marks=known > 0)
        if known and not force:
            _refuse_to_forget(result, forks, known - journal.last_number(tx))
        for name in vault.stores.keys() - {store.name for store in stores}:
            if force:
                journal.forget_store(tx, name)
                tape.forget(tx, name)
                packs.forget_copies(tx, except_in=[store.name for store in stores])
            else:
                # It may only be unmounted, and a new store in its place would reuse its record numbers.
                journal.set_stored_up_to(tx, name, 0)
        totals.recount(tx)
        result.holdings = totals.read(tx)[totals.HOLDINGS].number
    for store in stores:
        with suppress(StoreError):  # A store may be read-only.
            identity.introduce(store, archive_id)
        result.findings += islice(unknown_objects(vault, store), _MAX_UNKNOWN_LISTED)


def _sources(vault: Vault, result: Rebuilt, closer: ExitStack, force: bool) -> tuple[str, list[Store]]:
    ids, down, stores = {}, [], []
    for name in vault.order:
        store = vault.stores[name]
        if not (health := store.health()).up:
            down.append(health.reason)
            continue
        if isinstance(store, Shelf):
            store = Unpacked(store.inner, vault.policy, closer.enter_context(Spill()))
            result.findings += store.findings
        if found := identity.archive_id_in_records(store) or identity.archive_id_of(store):
            ids[name] = found
            stores.append(store)
    if not ids:
        raise NotFound("there is no archive to rebuild from: " + ("; ".join(down) or "the stores are empty"))
    if len(set(ids.values())) > 1:
        raise CatalogMismatch(
            f"the stores {', '.join(ids)} belong to different archives", "Check their paths."
        )
    advice = "if it is new or lost for good, `longhold rebuild --force` lets it start empty"
    advice = "it starts empty" if force else advice
    result.findings += [Finding("skipped", "store-down", None, f"not read: {why}; {advice}") for why in down]
    return next(iter(ids.values())), stores


def _keep_catalog(vault: Vault, archive_id: str, stores: list[Store]) -> bool:
    """Whether the catalog is sound and this archive's. If so, the stores first get what they are owed."""
    try:
        vault.catalog.check()
        with vault.catalog.reading() as tx:
            if journal.archive_id(tx) not in (None, archive_id):
                return False
    except CatalogDamaged:
        return False
    for store in stores:
        with suppress(CatalogMismatch):
            if not vault.takes_bundles(store.name):
                store_owed(vault, store)
    return True


def _forks(tx: Transaction, stores: list[Store]) -> Iterator[str]:
    """The records that a store has in another form than the catalog, and not through damage."""
    after = 0
    while page := journal.page(tx, after):
        after = page[-1][0]
        for (number, body), store in product(page, stores):
            with suppress(Damaged, StoreError):
                theirs = store.read_all(record_key(number), 0, MAX_RECORD_SIZE)
                if body and theirs != body and decode_record(theirs).number == number:
                    yield f"the store '{store.name}' has another record {number} than the catalog"


def _refuse_to_forget(result: Rebuilt, forks: list[str], records_short: int) -> None:
    losses = forks + [finding.reason for finding in result.findings if finding.severity == "failed"]
    if records_short > 0:
        losses.append(f"the stores lack the last {count(records_short, 'record')}")
    if losses:
        raise Conflict(
            f"a rebuild could forget what the catalog still knows, so nothing was changed: {losses[0]}",
            "`longhold verify` lists the damage. `longhold rebuild --force` rebuilds all the same.",
        )


class _Replay:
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
        self._progress = progress

    def run(self, keep_marks: bool) -> None:
        """`keep_marks` keeps what is known of copies and their damage, which the stores do not say."""
        tx, names = self._tx, list(self._vault.stores)
        if not keep_marks:
            packs.forget_copies(tx)
        forget_records(tx)
        reservations.clear(tx)
        journal.set_archive_id(tx, self._archive_id)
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
            self._replay(number, having)
            last = number
            if self._progress:
                self._progress(self._result)
        packs.forget_copies(tx, except_in=names)
        unread = set(names) - {store.name for store in self._stores}
        journal.forget_stores(tx, except_for=unread if keep_marks else ())
        for store in self._stores:
            stored = complete_up_to.get(store.name, last)
            if isinstance(store, Unpacked):
                store.save(tx)
                stored = store.records_on_tape(stored)
            journal.set_stored_up_to(tx, store.name, stored)

    def _numbers(self) -> Iterator[tuple[int, list[Store]]]:
        """Each record's number, in order, and the stores that have it."""

        def listed(place: int) -> Iterator[tuple[int, int]]:
            numbers = (record_number_of(found.key) for found in self._stores[place].list(RECORDS))
            return ((number, place) for number in numbers if number)

        merged = heapq.merge(*map(listed, range(len(self._stores))))
        for number, group in groupby(merged, key=lambda pair: pair[0]):
            yield number, [self._stores[place] for _, place in group]

    def _replay(self, number: int, having: list[Store]) -> None:
        record, body = self._read_record(number, having)
        journal.add(self._tx, number, body)  # Also when it is damaged: its number is taken.
        if record is None:
            return
        self._result.records += 1
        if not isinstance(record.change, PackAdded):
            apply(self._tx, record)
            return
        listed = self._read_index(record.change)
        apply(self._tx, record, listed)
        self._find_copies(number, record.change.pack, has_index=listed is not None)
        self._result.packs += 1
        self._result.size += record.change.pack.size
        self._result.entries += len(listed or ())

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

    def _read_index(self, change: PackAdded) -> list[Entry] | None:
        try:
            return read_index(self._stores, change.pack)
        except Damaged as error:
            place = f"version {change.version.number} of '{change.holding.label}'"
            self._lost("bad-index", f"some entries of {place} are unknown: {error}")
            return None

    def _find_copies(self, number: int, pack: Pack, has_index: bool) -> None:
        marked = {copy.store for copy in packs.copies_of(self._tx, number) if copy.state != "missing"}
        found = False
        for store in self._stores:
            if isinstance(store, Unpacked) and (is_on_tape := store.holds(pack.id)) is not None:
                found = True
                if is_on_tape and store.name not in marked:
                    packs.set_copy(self._tx, number, Copy(store.name, "good"))
                continue
            try:
                is_whole = store.stat(pack_key(pack.id)).size == pack.size and has_index
                found = True
                if store.name not in marked or not is_whole:
                    packs.set_copy(self._tx, number, Copy(store.name, "good" if is_whole else "broken"))
            except ObjectMissing:
                if store.name in self._vault.policy.copies:
                    packs.add_damage(self._tx, number, store.name, "missing")
                else:  # It may have been evicted since the catalog's backup.
                    packs.remove_copy(self._tx, number, store.name)
        if not found:
            packs.set_copy(self._tx, number, Copy(self._stores[0].name, "missing"))

    def _lost(self, code: str, reason: str) -> None:
        self._result.findings.append(Finding("failed", code, None, reason))
