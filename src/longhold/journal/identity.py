"""Make sure that the catalog and a store belong together before anything is written or swept."""

import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context

from zlib_ng import zlib_ng

from longhold.catalog import journal, store_states
from longhold.encoding import identity_file
from longhold.errors import (
    CatalogMismatch,
    Damaged,
    KeyUnusable,
    LongholdError,
    ObjectExists,
    ObjectMissing,
    Offline,
    SettingsError,
    StoreError,
    StoreUnavailable,
)
from longhold.format import FORMAT_VERSION
from longhold.format.layout import IDENTITY_KEY, README_KEY, RECORDS, new_id, readme, record_number_of
from longhold.format.records import check_format, decode_record
from longhold.journal.divergence import Forked, StoreAhead, require_same_history
from longhold.journal.record_files import read_record
from longhold.parity.stored import parity_state, protect, replace_protected
from longhold.repository import Repository, removable
from longhold.stores.base import Store

# A store that hangs must not hold up the writes to another. Slow stores are asked once a minute.
_ANSWER_SECONDS, _SLOW_SECONDS, _SLOW_INTERVAL = 10, 2, 60
_MAX_FILE_SIZE = 2**20


class CatalogLost(CatalogMismatch):
    """The store holds an archive, and the catalog is empty."""


def prepare(repo: Repository, store: Store) -> None:
    """Make a store ready to be written to, and set it up if it is new."""
    check(repo, store)
    if store is repo.primary:
        check_others(repo, store)
    with repo.catalog.reading() as tx:
        if journal.format_of(tx, store.name) == FORMAT_VERSION:
            return
        is_set_up = journal.stored_up_to(tx, store.name) is not None
    if is_set_up:
        upgrade(repo, store)
        return
    with repo.catalog.writing() as tx:
        store_states.refuse_retired(tx, store.name)
        archive_id = journal.archive_id(tx) or new_id()
        journal.set_archive_id(tx, archive_id)
    store.create()
    is_empty = write_identity_files(store, archive_id)
    check(repo, store)
    with repo.catalog.writing() as tx:
        journal.set_stored_up_to(tx, store.name, 0)
        if is_empty:
            journal.set_format(tx, store.name, FORMAT_VERSION)
    upgrade(repo, store)


def upgrade(repo: Repository, store: Store) -> None:
    """Make the store name the present format before it gets any object of that format.

    An older release then refuses the store, and the store's README describes all that is in it.
    """
    with repo.catalog.reading() as tx:
        if journal.format_of(tx, store.name) == FORMAT_VERSION:
            return
    restore_identity_files(repo, store)
    with repo.catalog.writing() as tx:
        journal.set_format(tx, store.name, FORMAT_VERSION)


def check_others(repo: Repository, store: Store) -> None:
    """Raise if any other store has records that the catalog lacks. A store that is down is skipped."""
    for name in repo.order:
        if name != store.name and repo.not_asked_until.get(name, 0) <= time.monotonic():
            began, outcome = time.monotonic(), Future[None]()
            task = (_check_other, repo, repo.stores[name], outcome)
            threading.Thread(target=copy_context().run, args=task, name="longhold-check", daemon=True).start()
            with suppress(TimeoutError):
                outcome.result(_ANSWER_SECONDS)
            if repo.is_slow(name) or time.monotonic() - began > _SLOW_SECONDS:
                repo.not_asked_until[name] = time.monotonic() + _SLOW_INTERVAL


def _check_other(repo: Repository, store: Store, outcome: Future[None]) -> None:
    try:
        check(repo, store)
    except Exception as error:
        if isinstance(error, StoreAhead | Forked | CatalogLost) or not isinstance(error, LongholdError):
            outcome.set_exception(error)
            return
    outcome.set_result(None)


def _identity_files(store: Store, archive_id: str) -> dict[str, bytes]:
    return {README_KEY: readme(), IDENTITY_KEY: identity_file.identity_for(store, archive_id)}


def write_identity_files(store: Store, archive_id: str) -> bool:
    """Write the store's README and `archive.json`, unless they are there. Return whether neither was."""
    files, existing = _identity_files(store, archive_id), 0
    marks = dict.fromkeys(
        identity_file.marks_for(store, archive_id) if store.has_tape else (), files[IDENTITY_KEY]
    )
    for key, content in (marks | files).items():
        try:
            store.write(key, [content], len(content))
        except ObjectExists:
            existing += 1
        else:
            if not store.has_tape:
                protect(store, key, content)
    return not existing


def restore_identity_files(repo: Repository, store: Store) -> None:
    """Write the store's README and `archive.json` again if they are lost, damaged or out of date."""
    with repo.catalog.reading() as tx:
        archive_id = journal.archive_id(tx)
    assert archive_id
    write_identity_files(store, archive_id)
    for key, content in _identity_files(store, archive_id).items():
        if store.has_tape and not _has_content(store, key, content):
            store.replace(key, [content], len(content))
        elif not store.has_tape and not (
            _has_content(store, key, content) and _is_protected(store, key, content)
        ):
            replace_protected(store, key, content)


def damaged_identity_files(store: Store) -> list[str]:
    """Return the keys of the README and `archive.json` if these, or their parity, are damaged."""

    def is_damaged(key: str) -> bool:
        try:
            content = store.read_all(key, 0, _MAX_FILE_SIZE)
        except ObjectMissing:
            return False  # A repair writes it again, and nothing depends on it.
        except StoreError:
            return True
        return parity_state(store, key, len(content), zlib_ng.adler32(content)) == "damaged"

    return [] if store.has_tape else list(filter(is_damaged, (README_KEY, IDENTITY_KEY)))


def _has_content(store: Store, key: str, content: bytes) -> bool:
    try:
        return store.read_all(key, 0, _MAX_FILE_SIZE) == content
    except (Offline, StoreError):
        return False


def _is_protected(store: Store, key: str, content: bytes) -> bool:
    state = parity_state(store, key, len(content), zlib_ng.adler32(content))
    return state == "good" or (state == "missing" and not store.parity_percent)


def refuse_if_catalog_lost(repo: Repository, store: Store) -> None:
    """Raise if the store has an archive and the catalog is empty. Ignore the store's own faults."""
    with repo.catalog.reading() as tx:
        if journal.archive_id(tx):
            return
    try:
        check(repo, store)
    except LongholdError as error:
        if isinstance(error, CatalogLost):
            raise


def check(repo: Repository, store: Store) -> None:
    """Raise if the store is down, is another archive's, or has a record that the catalog lacks."""
    with repo.catalog.reading() as tx:
        stored = journal.stored_up_to(tx, store.name)
        expected = journal.archive_id(tx)
        known = journal.store_names(tx) if (is_new := stored is None) else []
    if not (health := store.health()).up and not is_new:
        raise health.as_error()
    theirs = archive_id_of(store, expected) if health.up else None
    if known and not theirs and not repo.stores.keys() & known:
        raise CatalogMismatch(
            f"the settings name none of this archive's stores, which are: {', '.join(known)}",
            "Add these stores to the sections [stores] and [policy] of the settings file, as on the other "
            "machines that use this archive.",
        )
    ours = expected
    if ours != theirs:  # Another process may have set up or rebuilt the archive meanwhile.
        with repo.catalog.reading() as tx:
            ours = journal.archive_id(tx)
    if theirs and ours and theirs != ours:
        raise CatalogMismatch(
            f"the store '{store.name}' belongs to archive {theirs}, but the catalog belongs to archive "
            f"{ours}",
            "Check the store's path in the settings. If the path is right, rebuild the catalog from the "
            "store (`longhold rebuild`).",
        )
    if theirs and not ours:
        raise CatalogLost(
            f"the store '{store.name}' contains an archive, but the archive's catalog database is missing "
            "or empty",
            f"If you have a backup of the catalog, restore it (`longhold catalog restore`). "
            "If you have none, rebuild the catalog from the stores (`longhold rebuild`), "
            "which brings back the holdings but not the accounts. "
            f"longhold looked for {repo.catalog.title}. If yours is somewhere else, set catalog.url.",
        )
    if health.up:
        require_same_history(repo, store, stored or 0)
    if not theirs and not is_new:
        raise StoreUnavailable(
            f"the store '{store.name}' has been used before, but now has no {IDENTITY_KEY} and no change "
            "records",
            "Check that the right volume is mounted.",
        )
    if theirs and store.is_removable:
        removable.note_connected(repo, store.name)


def archive_id_of(store: Store, expected: str | None = None) -> str | None:
    """Return the archive's id from `archive.json` or, if that is lost, from the first readable record.

    Raise if the store's settings do not match the way in which it is encoded.
    """
    if declared := identity_file.read_declared(store, expected):
        check_format(declared.format)
    try:
        identity_file.require_same_encoding(store, declared)
    except (SettingsError, KeyUnusable):
        # Anyone who can write to the store can replace that file, but cannot sign a record.
        if not (store.encoding and store.encoding.key_file and (found := archive_id_in_records(store))):
            raise
        return found
    return declared.archive if declared else archive_id_in_records(store)


def archive_id_in_records(store: Store) -> str | None:
    """Raise if there are records, but the store fails to read them."""
    failure = None
    for found in store.list(RECORDS):
        try:
            if record_number_of(found.key):
                return decode_record(read_record(store, found.key)).archive
        except Damaged:
            continue
        except StoreError as error:
            failure = error
    if failure:
        raise failure
    return None
