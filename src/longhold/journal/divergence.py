"""Compare the records in a store with those in the catalog.

A store is *ahead* if it has records that the catalog lacks, as after the home was restored from a backup.
If the catalog then gives those numbers to other records, the archive has *forked* into two histories.
"""

from contextlib import suppress

from longhold.catalog import journal, reservations, tape
from longhold.errors import CatalogMismatch, Damaged, ObjectMissing, Offline, StoreError, StoreUnavailable
from longhold.format.bundle import last_record_of
from longhold.format.layout import LEDGERS, RECORDS, record_key, record_number_of
from longhold.format.records import are_same_record, decode_record
from longhold.journal.record_files import RecordFile
from longhold.repository import Repository
from longhold.stores.base import Store


class StoreAhead(CatalogMismatch):
    """The store has records that the catalog lacks."""


class Forked(CatalogMismatch):
    """The store and the catalog have different records under one number."""


def require_same_history(repo: Repository, store: Store, stored_up_to: int) -> None:
    """Raise `StoreAhead` or `Forked` unless the store's records are a part of the catalog's history."""
    newest = newest_record(store, stored_up_to)
    # Read after the store, since another process may have committed and stored a record meanwhile.
    with repo.catalog.reading() as tx:
        last = journal.last_number(tx)
        shared = min(newest, last) if newest else stored_up_to
        body = journal.body_of(tx, shared)
    if newest and body:
        with suppress(StoreError, Offline):  # `verify` reports a record that cannot be read.
            refuse_fork(store, shared, body)
    elif body and not store.has_tape:
        with suppress(StoreError, StoreUnavailable):
            try:
                refuse_fork(store, shared, body)
            except ObjectMissing:  # The store may be an older copy of itself, with a history of its own.
                _compare(repo, store, newest_record(store, 0))
    if unknown := (newest if newest > last else _unknown_ledger(repo, store, stored_up_to)):
        raise StoreAhead(
            f"the catalog is behind the store '{store.name}': the store has change records up to number "
            f"{unknown}, and the catalog does not know all of them",
            f"If {repo.catalog.title} is the wrong catalog, correct the setting catalog.url. If the catalog "
            "was restored from a backup, rebuild it from the stores (`longhold rebuild`).",
        )


def refuse_fork(store: Store, number: int, body: bytes) -> None:
    """Raise `Forked` if the store has a valid record with this number that differs from `body`."""
    if not are_same_record(theirs := RecordFile(store, record_key(number)).read(), body):
        with suppress(Damaged):  # `verify` reports a damaged record.
            decode_record(theirs)
            raise Forked(
                f"the store '{store.name}' and the catalog have different change records with the number "
                f"{number}, so the archive has two histories that contradict each other",
                "If two installations with separate catalogs write to this store, stop one of them. Then "
                "rebuild the catalog (`longhold rebuild`), which keeps the content of both histories.",
            )


def _compare(repo: Repository, store: Store, number: int) -> None:
    with repo.catalog.reading() as tx:
        body = journal.body_of(tx, number)
    if body:
        refuse_fork(store, number, body)


def newest_record(store: Store, after: int) -> int:
    """Return the highest record number in the store after `after`, or 0 if there is none."""
    numbers = (record_number_of(found.key) for found in store.list(RECORDS, after=record_key(after)))
    return max(filter(None, numbers), default=0)


def _unknown_ledger(repo: Repository, store: Store, after: int) -> int | None:
    """Return the last record number of a ledger that this catalog did not write.

    Only the key is used, because to read the ledger would need a recall.
    """
    for found in store.list(LEDGERS) if store.has_tape else ():
        if (last := last_record_of(found.key) or 0) > after:
            with repo.catalog.reading() as tx:
                if tape.get(tx, store.name, found.key) or reservations.is_reserved(tx, store.name, found.key):
                    continue
            with suppress(ObjectMissing):  # A sweep may have removed it since the listing.
                store.stat(found.key)
                return last
    return None
