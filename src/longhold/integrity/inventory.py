"""Check a store's records, and look for objects that do not belong there."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import islice

from longhold.catalog import (
    Transaction,
    deletions,
    erasures,
    events,
    holdings,
    packs,
    repacks,
    reservations,
    scrub_state,
    tape,
)
from longhold.catalog.journal import bodies, stored_up_to
from longhold.catalog.scrub_state import Cursor
from longhold.errors import CatalogMismatch, Damaged, ObjectMissing, Offline, StoreError
from longhold.format.layout import (
    BUNDLES,
    IDENTITY_KEY,
    INDEXES,
    LEDGERS,
    PACKS,
    PARITY,
    README_KEY,
    RECORDS,
    object_key_of,
    pack_id_of,
    record_key,
    record_number_of,
)
from longhold.format.records import (
    EventsAdded,
    PackAdded,
    PackRepacked,
    PacksRetired,
    Purged,
    Undeleted,
    are_same_record,
    decode_record,
    erasures_in,
)
from longhold.integrity.ledger_check import loss
from longhold.jobs.lease import Lease
from longhold.journal import identity
from longhold.journal.divergence import refuse_fork
from longhold.journal.record_files import RecordFile
from longhold.model import Finding
from longhold.packio import copy_states
from longhold.repository import Repository
from longhold.repository.holding_names import name_holdings
from longhold.stores.base import Store
from longhold.tiering.bundling import notice_losses
from longhold.util.clock import has_elapsed, now
from longhold.util.iterate import batched

# How many of a store's records, and how many of its keys, one run with a budget checks.
AT_A_TIME = 20_000
_FOLDERS = (BUNDLES, INDEXES, LEDGERS, PACKS, PARITY, RECORDS)  # In the order of their keys.
_WHY_RECORDS_MATTER = "Change records contain no file content, but are needed to rebuild the catalog"


class StoreInventory:
    def __init__(self, repo: Repository, lease: Lease, store: Store, repair: bool) -> None:
        self._repo = repo
        self._lease = lease
        self._store = store
        self._repair = repair

    def in_full(self, holding_id: int | None) -> Iterator[Finding]:
        yield from self._lost_on_tape()
        last = self._last_record()
        if holding_id:
            yield from self._records(
                stored.number for stored in self._repo.packs(holding_id) if stored.number <= last
            )
        else:
            yield from self._identity_files()
            yield from self._records(range(1, last + 1))
            yield from unknown_objects(self._repo, self._store)

    def in_part(self, days: float) -> Iterator[Finding]:
        """Continue from where the last run stopped. A new round begins `days` after the last one began."""
        if cursor := self._cursor("records", days):
            done, last = int(cursor.place or 0), self._last_record()
            if not done:
                yield from self._lost_on_tape()
                yield from self._identity_files()
            yield from self._records(range(done + 1, min(done + AT_A_TIME, last) + 1))
            self._save("records", cursor, str(done + AT_A_TIME) if done + AT_A_TIME < last else None)
        if cursor := self._cursor("keys", days):
            keys = list(islice(_keys(self._store, cursor.place or ""), AT_A_TIME))
            yield from unknown_objects(self._repo, self._store, keys)
            self._save("keys", cursor, keys[-1] if len(keys) == AT_A_TIME else None)

    def _cursor(self, what: str, days: float) -> Cursor | None:
        with self._repo.catalog.reading() as tx:
            cursor = scrub_state.cursor_of(tx, self._store.name, what)
        if cursor and cursor.place:
            return cursor
        return Cursor(None, now()) if not cursor or has_elapsed(cursor.began, timedelta(days=days)) else None

    def _save(self, what: str, cursor: Cursor, place: str | None) -> None:
        with self._lease.transaction() as tx:
            scrub_state.set_cursor(tx, self._store.name, what, cursor._replace(place=place))

    def _lost_on_tape(self) -> Iterator[Finding]:
        for key in notice_losses(self._repo, self._store, by_checksum=True):
            yield loss(self._store.name, key, self._repair)

    def _identity_files(self) -> Iterator[Finding]:
        if (damaged := identity.damaged_identity_files(self._store)) and self._repair:
            identity.restore_identity_files(self._repo, self._store)
        for key in damaged:
            problem = f"the file {key} in the store '{self._store.name}', or its parity data, is damaged"
            if self._repair:
                yield Finding("note", "repaired", None, f"{problem}. The repair has written it again")
            else:
                advice = (
                    "It contains no archived data, and a repair writes it again (`longhold verify --repair`)"
                )
                yield Finding("failed", "bad-record", None, f"{problem}. {advice}")

    def _last_record(self) -> int:
        with self._repo.catalog.reading() as tx:
            return (
                0 if self._repo.takes_bundles(self._store.name) else stored_up_to(tx, self._store.name) or 0
            )

    def _records(self, numbers: Iterable[int]) -> Iterator[Finding]:
        for batch in batched(numbers, 200):
            self._lease.advance()
            with self._repo.catalog.reading() as tx:
                ours = bodies(tx, batch)
            yield from filter(None, (self._check(number, ours.get(number, b"")) for number in batch))

    def _check(self, number: int, body: bytes) -> Finding | None:
        store, key = self._store, record_key(number)
        try:
            theirs = (file := RecordFile(store, key)).read()
            if body and theirs != body and are_same_record(theirs, body):
                if erasures_in(theirs) < erasures_in(body):  # As after the store was restored from a backup.
                    with self._lease.transaction() as tx:
                        erasures.owe_rewrite(tx, [store.name], number)
                return None
            if body and theirs == body:
                if not self._needs_new_parity(file, body):
                    return None
                problem = f"has damaged or missing parity data in the store '{store.name}' ({key})"
            else:
                problem = f"is damaged in the store '{store.name}' ({key})"
        except Offline:
            return None
        except StoreError as error:
            problem = f"cannot be read from the store '{store.name}' ({str(error).rstrip('.')})"
        reason = (
            f"a change record of {name_holdings(self._repo, _holdings_of(self._repo, number, body))} "
            f"{problem}"
        )
        if self._repair and body:
            with suppress(CatalogMismatch, Damaged):
                self._rewrite(number, body)
                return Finding(
                    "note", "repaired", None, f"{reason}. The repair has written it again from the catalog"
                )
        return Finding("failed", "bad-record", None, f"{reason}. {_WHY_RECORDS_MATTER}")

    def _needs_new_parity(self, file: RecordFile, body: bytes) -> bool:
        """Return whether the record's parity is damaged or lost. A repair adds parity to an older record."""
        state = file.parity_state()
        if state != "missing" or not self._store.parity_percent:
            return state == "damaged"
        if decode_record(body).format > 1:
            return True
        if self._repair:
            file.protect()
        return False

    def _rewrite(self, number: int, body: bytes) -> None:
        """Replace a damaged record.

        Raise if the catalog's body is invalid, or the store's record is valid.
        """
        decode_record(body)
        with suppress(ObjectMissing, StoreError):
            refuse_fork(self._store, number, body)
        self._lease.confirm()
        RecordFile(self._store, record_key(number)).replace(body)
        subject = getattr(decode_record(body).change, "holding", "")
        with self._lease.transaction() as tx:
            if holding_id := holdings.id_of(tx, getattr(subject, "uid", subject)):
                events.note_check(tx, holding_id, self._store.name, "rewritten")


def _holdings_of(repo: Repository, number: int, body: bytes) -> list[int]:
    """Return the holdings that a record is about, as far as the catalog knows them."""
    try:
        change = decode_record(body).change
    except Damaged:
        return []
    if isinstance(change, EventsAdded):
        return [holding_id for holding_id, _ in change.events]
    with repo.catalog.reading() as tx:
        if isinstance(change, PackAdded | PackRepacked | PacksRetired):
            numbers = [old for old, _ in change.packs] if isinstance(change, PacksRetired) else [number]
            return [stored.holding_id for pack in numbers if (stored := packs.by_number(tx, pack))]
        if deletion := deletions.get(
            tx, change.deletion if isinstance(change, Purged | Undeleted) else number
        ):
            return [deletion.holding]
        holding_id = holdings.id_of(tx, getattr(change, "holding", ""))
    return [holding_id] if holding_id else []


def _keys(store: Store, after: str) -> Iterator[str]:
    return (found.key for folder in _FOLDERS if f"{folder}0" > after for found in store.list(folder, after))


def unknown_objects(repo: Repository, store: Store, keys: Iterable[str] | None = None) -> Iterator[Finding]:
    """Yield a note for each object that no record names.

    A retired pack that has turned up again, as from a backup of the store, is marked for the next purge.
    """
    for page in batched(_keys(store, "") if keys is None else keys, 500):
        objects = {key: object_key_of(key) or key for key in page}  # A parity file is known if its object is.
        with repo.catalog.reading() as tx:
            numbers = packs.numbers_of(tx, filter(None, map(pack_id_of, objects.values())))
            unknown = [
                key
                for key, own in objects.items()
                if pack_id_of(own) not in numbers and not _is_known(tx, store, own)
            ]
            leftovers = repacks.retired_among(tx, numbers.values())
        for number in leftovers:
            with repo.catalog.writing() as tx:
                copy_states.note_leftover(tx, number, store.name)
        for key in (key for key in unknown if key == objects[key] or not _exists(store, objects[key])):
            reason = (
                f"the store '{store.name}' contains {ascii(key)[1:-1]}, which does not belong to any known "
                "holding. longhold has not changed or removed it"
            )
            yield Finding("note", "unknown-object", None, reason)


def _exists(store: Store, key: str) -> bool:
    with suppress(StoreError):
        return bool(store.stat(key))
    return False


def _is_known(tx: Transaction, store: Store, key: str) -> bool:
    if record_number_of(key) or key in (IDENTITY_KEY, README_KEY):
        return True
    is_plain = key.isascii() and key.isprintable() and len(key) < 256
    return is_plain and bool(tape.get(tx, store.name, key) or reservations.is_reserved(tx, store.name, key))
