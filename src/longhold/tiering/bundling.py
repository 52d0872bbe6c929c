"""Write bundles and ledgers to a tape store, and count them once its server has them on tape."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from tempfile import TemporaryFile
from typing import IO

import msgspec
from zlib_ng import zlib_ng

from longhold.catalog import Transaction, events, journal, packs, reservations, tape
from longhold.catalog.packs import Copy, StoredPack
from longhold.errors import Damaged, LongholdError, ObjectMissing
from longhold.format import FORMAT_VERSION, bundle
from longhold.format.layout import new_id, record_key
from longhold.jobs.lease import Lease, LeaseLost
from longhold.journal import identity
from longhold.packio import copy_states
from longhold.packio.bundle_content import BadBundleSource, BundleContent
from longhold.packio.sweep import abandon_pack, fresh_keys
from longhold.repository import Repository
from longhold.stores.base import CHUNK_SIZE, Store
from longhold.util.clock import now

_SMALL = (bundle.LEDGERS, bundle.INDEXES)


def write_bundle(
    repo: Repository, lease: Lease, target: Store, wanted: Sequence[StoredPack], moving: bool = False
) -> list[StoredPack]:
    """Returns those that have no whole copy to bring. Packs that are `moving` lie in a stale bundle there."""
    identity.check(repo, target)
    content = BundleContent(repo, lease, wanted, not_from=None if moving else target.name)
    while True:
        try:
            if chosen := content.choose_sources():
                _write(lease, target, content, chosen, moving)
            included = {stored.number for stored in chosen}
            return [stored for stored in wanted if stored.number not in included]
        except BadBundleSource as bad:
            content.rule_out(bad)


def _write(
    lease: Lease, target: Store, content: BundleContent, chosen: list[StoredPack], moving: bool
) -> None:
    bundle_id = new_id()
    keys = bundle.bundle_key(bundle_id), bundle.indexes_key(bundle_id)
    with lease.transaction() as tx:
        time = _next_manifest_time(tx, target.name)
        for key in keys:
            reservations.add(tx, target.name, key, lease.task.token)
    manifest = bundle.manifest_of(FORMAT_VERSION, bundle_id, (stored.pack for stored in chosen), time)
    try:
        with TemporaryFile() as indexes:
            target.write(keys[0], content.chunks(indexes), manifest.size)
            written = _checked(target, keys[0], manifest.size, manifest.adler32)
            indexes.write(bundle.member(bundle.manifest_name(manifest.bundle), msgspec.json.encode(manifest)))
            objects = [written._replace(manifest_time=time), _send(target, keys[1], indexes)]
        with lease.transaction() as tx:
            _enter(tx, target.name, manifest, objects, [stored.number for stored in chosen], moving)
    except (LeaseLost, BadBundleSource):
        # The sweep may have passed already, or would wait for the lease to end.
        for key in keys:
            with suppress(LongholdError):
                target.delete(key)
        raise


def _next_manifest_time(tx: Transaction, store: str) -> datetime:
    """Of two bundles that hold the same pack, a rebuild takes the later, so this time must never go back."""
    newest = tape.newest_manifest_time(tx, store)
    return max(now(), newest + timedelta(milliseconds=1)) if newest else now()


def _enter(
    tx: Transaction,
    store: str,
    manifest: bundle.Manifest,
    objects: list[tape.TapeObject],
    numbers: list[int],
    moving: bool,
) -> None:
    # Another job may have brought some meanwhile, and their cached copies may be gone by now.
    if moving:
        new = list(filter(None, (packs.by_number(tx, one) for one in tape.to_move(tx, store, numbers))))
    else:
        new = packs.lacking(tx, numbers, store)
    if not new:
        return
    tape.add(tx, store, objects)
    for one in objects:
        reservations.remove(tx, store, one.object_key)
    if len(new) < len(numbers):
        tape.set_stale(tx, store, [bundle.bundle_key(manifest.bundle)])
    positions = {stored.number: manifest.positions[stored.pack.id] for stored in new}
    if moving:
        tape.place_later(tx, store, manifest.bundle, positions)
        return
    for stored in new:
        if any(copy.store == store for copy in packs.copies_of(tx, stored.number)):
            events.note_check(tx, stored.holding_id, store, "repaired")
        copy_states.note_removed(tx, stored.number, store)
    tape.place(tx, store, manifest.bundle, positions)


def write_ledger(repo: Repository, lease: Lease, target: Store) -> None:
    """Of the records that the store lacks. One at a time is on its way, so that there is never a gap."""
    with repo.catalog.reading() as tx:
        if (last := journal.stored_up_to(tx, target.name)) is None or not owes_ledger(tx, target.name):
            return
    identity.check(repo, target)
    with TemporaryFile() as file:
        while True:
            with repo.catalog.reading() as tx:
                if not (page := journal.page(tx, last)):
                    break
            file.writelines(bundle.member(record_key(number), body) for number, body in page if body)
            last = page[-1][0]
        key = bundle.ledger_key(last, new_id())
        with fresh_keys(lease, target, key):
            written = _send(target, key, file)
            with lease.transaction() as tx:
                tape.add(tx, target.name, [written])
                reservations.remove(tx, target.name, key)


def owes_ledger(tx: Transaction, store: str) -> bool:
    is_behind = (journal.stored_up_to(tx, store) or 0) < journal.last_number(tx)
    return is_behind and not any(bundle.last_record_of(one.object_key) for one in tape.buffered(tx, store))


def _send(target: Store, key: str, file: IO[bytes]) -> tape.TapeObject:
    file.write(bundle.END)
    size, adler32 = file.tell(), 1

    def chunks() -> Iterable[bytes]:
        file.seek(0)
        return iter(partial(file.read, CHUNK_SIZE), b"")

    for chunk in chunks():
        adler32 = zlib_ng.adler32(chunk, adler32)
    target.write(key, chunks(), size)
    return _checked(target, key, size, adler32)


def _checked(target: Store, key: str, size: int, adler32: int) -> tape.TapeObject:
    if not target.checks_writes:
        target.read_back(key, size, adler32)
    return tape.TapeObject(key, size, adler32, now())


def confirm(repo: Repository, store: Store) -> list[tape.TapeObject]:
    """Count what the server has brought to tape, and forget what it has lost. Returns the rest."""
    with repo.catalog.reading() as tx:
        waiting = [
            one for one in tape.buffered(tx, store.name) if not one.object_key.startswith(bundle.INDEXES)
        ]
    return [one for one in waiting if not _settle(repo, store, one.object_key)]


def _settle(repo: Repository, store: Store, key: str) -> bool:
    last_record, bundle_id = bundle.last_record_of(key), bundle.bundle_id_of(key)
    keys = with_indexes(key)
    try:
        if not all(_is_on_tape(repo, store, one) for one in keys):
            return False
    except (ObjectMissing, Damaged):
        give_up(repo, store.name, key)
        return True
    with repo.catalog.writing() as tx:
        if (known := tape.get(tx, store.name, key)) and not known.on_tape:
            tape.set_on_tape(tx, store.name, keys)
            if last_record:
                journal.set_stored_up_to(tx, store.name, last_record)
                # After a ledger is found damaged, the next one begins with the first record.
                ledgers = tape.on_tape_in(tx, store.name, bundle.LEDGERS)
                replaced = [one.object_key for one in ledgers if one.is_stale and not one.has_unknown]
                discard(tx, store.name, replaced)
            tape.place(tx, store.name, bundle_id, tape.take_later_places(tx, store.name, bundle_id))
            for number in tape.packs_in(tx, store.name, bundle_id):
                copy_states.note_written(tx, number, Copy(store.name, "good"), verified=known.written)
    return True


def with_indexes(key: str) -> list[str]:
    return [key] if bundle.last_record_of(key) else [key, bundle.indexes_key(bundle.bundle_id_of(key))]


def give_up(repo: Repository, store: str, key: str) -> None:
    """On a bundle or ledger that has not reached tape. The next migrate sends its content again."""
    with repo.catalog.writing() as tx:
        if (known := tape.get(tx, store, key)) and not known.on_tape:
            discard(tx, store, with_indexes(key))
            tape.take_later_places(tx, store, bundle.bundle_id_of(key))
            tape.unplace(tx, store, tape.packs_in(tx, store, bundle.bundle_id_of(key)))


def notice_losses(repo: Repository, store: Store, by_checksum: bool = False) -> list[str]:
    """The ledgers and index bundles that are gone, cut or rotten. What they held counts as missing now."""
    if not store.has_tape:
        return []
    known = small_objects(repo, store.name)
    present = {key: size for folder in _SMALL for key, size in store.list(folder)}
    lost = [
        one.object_key
        for one in known
        if present.get(one.object_key) != one.size
        or (by_checksum and store.has_checksum(one.object_key, one.adler32) is False)
    ]
    for key in lost:
        note_loss(repo, store.name, key)
    return lost


def note_loss(repo: Repository, store: str, key: str) -> None:
    """Of a ledger or an index bundle."""
    with repo.catalog.writing() as tx:
        tape.set_stale(tx, store, [key, bundle.bundle_key(bundle.bundle_id_of(key))])
        for number in tape.packs_in(tx, store, bundle.bundle_id_of(key)):
            copy_states.note_broken(tx, number, store)
        if bundle.last_record_of(key):
            # Those on their way begin after the gap.
            keys = (one.object_key for one in tape.buffered(tx, store))
            discard(tx, store, list(filter(bundle.last_record_of, keys)))
            journal.forget_store(tx, store)
            journal.set_stored_up_to(tx, store, 0)


def small_objects(repo: Repository, store: str) -> list[tape.TapeObject]:
    """The ledgers and index bundles that count."""
    with repo.catalog.reading() as tx:
        return [one for folder in _SMALL for one in tape.on_tape_in(tx, store, folder) if not one.is_stale]


def _is_on_tape(repo: Repository, store: Store, key: str) -> bool:
    with repo.catalog.reading() as tx:
        known = tape.get(tx, store.name, key)
    if not known or not store.is_on_tape(key):
        return False
    if store.stat(key).size != known.size or store.has_checksum(key, known.adler32) is False:
        raise Damaged(f"{key} has changed in the store '{store.name}'")
    return True


def discard(tx: Transaction, store: str, keys: Sequence[str]) -> None:
    """Leave them to the sweep."""
    tape.remove(tx, store, keys)
    for key in keys:
        reservations.add(tx, store, key, reservations.NO_LEASE)


def discard_if_empty(tx: Transaction, store: str, bundle_id: str) -> None:
    known = tape.get(tx, store, key := bundle.bundle_key(bundle_id))
    if known and not known.has_unknown and not tape.packs_in(tx, store, bundle_id):
        discard(tx, store, with_indexes(key))


def discard_copy(tx: Transaction, stored: StoredPack, store: str) -> None:
    """The catalog forgets it while it is locked, and the sweep then deletes the object."""
    copy_states.note_removed(tx, stored.number, store)
    if slot := tape.slot_of(tx, store, stored.pack.id):
        tape.unplace(tx, store, [stored.number])
        discard_if_empty(tx, store, slot.bundle)
    # A pack that was copied with a lost file lies under its own key, also on tape.
    abandon_pack(tx, store, stored.pack)
