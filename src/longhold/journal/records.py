"""Commit records to the catalog, and write them to the stores."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime

from longhold.catalog import Transaction, erasures, journal, packs
from longhold.catalog.apply import apply
from longhold.errors import LongholdError, ObjectExists, ObjectMissing, Offline, StoreError, TryAgain
from longhold.format import FORMAT_VERSION
from longhold.format.layout import record_key
from longhold.format.records import (
    Change,
    Record,
    are_same_record,
    encode_readable,
    erasures_in,
)
from longhold.journal import identity
from longhold.journal.divergence import refuse_fork
from longhold.journal.record_files import RecordFile
from longhold.model import Entry
from longhold.repository import Repository
from longhold.stores.base import Store
from longhold.util.clock import now
from longhold.util.iterate import batched


def commit(
    tx: Transaction, change: Change, listed: Sequence[Entry] = (), time: datetime | None = None
) -> int:
    """Give the change the next record number, apply it, and return that number.

    The record is only in the catalog until `store_new_records` writes it to a store.
    """
    archive_id = journal.archive_id(tx)
    assert archive_id, "no store was prepared"
    record = Record(FORMAT_VERSION, archive_id, journal.last_number(tx) + 1, time or now(), change)
    journal.add(tx, record.number, encode_readable(record))
    apply(tx, record, listed)
    return record.number


def store_new_records(repo: Repository, store: Store) -> bool:
    """Check the store and write the records that it lacks. If it lacks none, return False without a check.

    Any process may call this at any time. The records are written in order, so a store never has a gap.
    """
    has_written = False
    while True:
        with repo.catalog.reading() as tx:
            stored = journal.stored_up_to(tx, store.name)
            owed = () if stored is None else journal.page(tx, stored)
            # A removable disk may leave at any moment, and must then be enough for a rebuild.
            if owed and store.name in repo.optional:
                last = packs.last_covered_record(tx, store.name, stored or 0)
                owed = [record for record in owed if last is None or record[0] <= last]
        if not owed:
            return has_written
        identity.check(repo, store)
        identity.upgrade(repo, store)
        for number, body in owed:
            if body:
                store_record(store, number, body)
        with repo.catalog.writing() as tx:
            journal.set_stored_up_to(tx, store.name, owed[-1][0])
        has_written = True


def store_in_other_stores(repo: Repository) -> None:
    """Write the new records to the other permanent stores that take no ledgers.

    `migrate` retries failures.
    """
    for name in repo.connected(repo.policy.copies):
        if name != repo.primary.name and not repo.takes_bundles(name):
            with suppress(LongholdError):
                store_new_records(repo, repo.stores[name])


def rewrite_erased_records(repo: Repository, store: Store) -> None:
    """Replace the store's records that still have erased names, in the order of their numbers."""
    while True:
        with repo.catalog.reading() as tx:
            # A store that still gets new records may be about to get one in its old form.
            is_filled = store.name in repo.policy.copies or store is repo.primary
            last = journal.stored_up_to(tx, store.name) if is_filled else journal.last_number(tx)
            owed = erasures.rewrites_owed(tx, store.name, last or 0)
            bodies = journal.bodies(tx, owed)
        if not owed:
            return
        identity.check(repo, store)
        identity.upgrade(repo, store)
        for number in (number for number in owed if bodies.get(number)):
            try:
                refuse_fork(store, number, bodies[number])
            except ObjectMissing:
                store.delete(record_key(number))  # Its parity or an unfinished write may be left.
                continue
            except (Offline, StoreError):
                pass
            RecordFile(store, record_key(number)).replace(bodies[number])
            store.discard_unfinished(record_key(number))
        with repo.catalog.writing() as tx:
            now_bodies = journal.bodies(tx, owed)
            erasures.note_rewritten(tx, store.name, [n for n in owed if now_bodies.get(n) == bodies.get(n)])


def holds_records(repo: Repository, store: Store, numbers: Iterable[int]) -> bool:
    """Return whether these records read back from an online store as the catalog has them."""
    for batch in batched(numbers, 200):
        with repo.catalog.reading() as tx:
            bodies = journal.bodies(tx, batch)
        try:
            if any(
                body and not are_same_record(RecordFile(store, record_key(n)).read(), body)
                for n, body in bodies.items()
            ):
                return False
        except StoreError:
            return False
    return True


def store_record(store: Store, number: int, body: bytes) -> None:
    file = RecordFile(store, key := record_key(number))
    try:
        file.write(body)
    except ObjectExists:
        with suppress(Offline):
            refuse_fork(store, number, body)
            if (theirs := file.read()) == body:  # Its writer may have died before the parity.
                file.protect()
            elif are_same_record(theirs, body) and erasures_in(theirs) < erasures_in(body):
                file.replace(body)  # The store has missed a purge.
        return
    if not store.checks_writes and file.read() != body:
        store.delete(key)
        raise TryAgain(
            f"the data that was read back from the store '{store.name}' differs from what was just written "
            f"(change record {number})"
        )
    file.protect()
