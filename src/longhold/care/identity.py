"""Make sure that catalog and store belong together before anything is written or swept."""

from contextlib import suppress
from itertools import chain

import msgspec

from longhold.care.vault import Vault
from longhold.catalog import journal
from longhold.errors import CatalogMismatch, Damaged, ObjectExists, ObjectMissing, Offline, StoreUnavailable
from longhold.pack import FORMAT_VERSION
from longhold.pack.bundle import LEDGERS, last_record_of
from longhold.pack.layout import (
    IDENTITY_KEY,
    MARKS,
    README_KEY,
    RECORDS,
    new_id,
    record_key,
    record_number_of,
)
from longhold.pack.readme import readme
from longhold.pack.records import MAX_RECORD_SIZE, Identity, check_format, decode_record
from longhold.stores.base import Store


def prepare(vault: Vault, store: Store) -> None:
    """Make a store ready to be written to, and set it up if it is new."""
    check(vault, store)
    with vault.catalog.reading() as tx:
        if journal.stored_up_to(tx, store.name) is not None:
            return
    with vault.catalog.writing() as tx:
        archive_id = journal.archive_id(tx) or new_id()
        journal.set_archive_id(tx, archive_id)
    store.create()
    introduce(store, archive_id)
    check(vault, store)
    with vault.catalog.writing() as tx:
        journal.set_stored_up_to(tx, store.name, 0)


def introduce(store: Store, archive_id: str) -> None:
    identity = msgspec.json.encode(Identity(FORMAT_VERSION, archive_id)) + b"\n"
    marks = [(f"{MARKS}/{archive_id}", identity)] if store.has_tape else []
    for key, content in (*marks, (README_KEY, readme()), (IDENTITY_KEY, identity)):
        with suppress(ObjectExists):
            store.write(key, [content], len(content))


def mend(vault: Vault, store: Store) -> None:
    """Write the store's own two files again, if they are lost."""
    with vault.catalog.reading() as tx:
        archive_id = journal.archive_id(tx)
    assert archive_id
    introduce(store, archive_id)


def check(vault: Vault, store: Store) -> None:
    """Raise if the store is down, is another archive's, or has a record that the catalog lacks."""
    with vault.catalog.reading() as tx:
        stored = journal.stored_up_to(tx, store.name)
        known = journal.store_names(tx) if (is_new := stored is None) else []
    if not (health := store.health()).up and not is_new:
        raise StoreUnavailable(health.reason, health.advice)
    theirs, newest = (archive_id_of(store), _newest_record(store, stored or 0)) if health.up else (None, 0)
    if known and not theirs and not vault.stores.keys() & known:
        raise CatalogMismatch(
            f"the settings name none of this archive's stores: {', '.join(known)}",
            "Name them under [stores] and [policy], as on the other machines.",
        )
    # Read after the store: another process may have committed and stored meanwhile.
    with vault.catalog.reading() as tx:
        ours, last = journal.archive_id(tx), journal.last_number(tx)
        body = journal.bodies(tx, [newest]).get(newest) if newest else None
    rebuild = f"If {vault.catalog.title} is the wrong one, correct catalog.url. Else run `longhold rebuild`."
    if theirs and ours and theirs != ours:
        raise CatalogMismatch(
            f"the store '{store.name}' belongs to archive {theirs}, and the catalog to archive {ours}",
            "Check the store's path in the settings. If it is right, run `longhold rebuild`.",
        )
    if (theirs or newest) and not ours:
        raise CatalogMismatch(
            f"the store '{store.name}' holds an archive, but its catalog is missing",
            f"{rebuild} With a backup, `longhold catalog restore` also brings the accounts back.",
        )
    if newest > last:
        raise CatalogMismatch(
            f"the catalog is behind the store '{store.name}': it knows nothing of record {newest}",
            rebuild,
        )
    if body:
        # One that did not read back is removed and written again.
        with suppress(ObjectMissing, Offline):
            refuse_fork(store, newest, body)
    if not theirs and not is_new:
        raise StoreUnavailable(
            f"the store '{store.name}' has no {IDENTITY_KEY} and no records",
            "Is the right volume mounted?",
        )


def archive_id_of(store: Store) -> str | None:
    """From `archive.json` or, should that be lost, from the first record that can be read."""
    for mark in store.list(MARKS) if store.has_tape else ():
        return mark.key.removeprefix(f"{MARKS}/")
    with suppress(ObjectMissing, msgspec.DecodeError, UnicodeDecodeError):
        identity = msgspec.json.decode(store.read_all(IDENTITY_KEY, 0, 4096), type=Identity)
        check_format(identity.format)
        return identity.archive
    return archive_id_in_records(store)


def archive_id_in_records(store: Store) -> str | None:
    for found in store.list(RECORDS):
        if record_number_of(found.key):
            with suppress(Damaged):
                return decode_record(store.read_all(found.key, 0, MAX_RECORD_SIZE)).archive
    return None


def refuse_fork(store: Store, number: int, body: bytes) -> None:
    if (theirs := store.read_all(record_key(number), 0, MAX_RECORD_SIZE)) != body:
        with suppress(Damaged):  # A rotten record is for `verify` to report.
            decode_record(theirs)
            raise CatalogMismatch(
                f"the store '{store.name}' has another record {number} than the catalog",
                "If two catalogs write to it, stop one. Then run `longhold rebuild`.",
            )


def _newest_record(store: Store, after: int) -> int:
    numbers = (record_number_of(found.key) for found in store.list(RECORDS, after=record_key(after)))
    ledgers = (last_record_of(found.key) for found in (store.list(LEDGERS) if store.has_tape else ()))
    return max(filter(None, chain(numbers, ledgers)), default=0)
