"""Write bundles and ledgers to a tape store, and count them as copies once its server has them on tape."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from itertools import chain
from tempfile import TemporaryFile
from typing import IO

import msgspec

from longhold.catalog import Transaction, erasures, events, journal, packs, reservations, tape
from longhold.catalog.packs import Copy, StoredPack
from longhold.errors import Damaged, LongholdError, ObjectMissing
from longhold.format import FORMAT_VERSION, bundle
from longhold.format.layout import INDEXES, LEDGERS, new_id, record_key
from longhold.jobs.lease import Lease, LeaseLost
from longhold.journal import identity
from longhold.packio import copy_states
from longhold.packio.bundle_content import BadBundleSource, BundleContent
from longhold.packio.sweep import abandon_pack, fresh_keys
from longhold.parity.embedded import TarWithParity
from longhold.parity.stored import has_parity
from longhold.repository import Repository
from longhold.stores.base import CHUNK_SIZE, Store
from longhold.util.clock import now
from longhold.util.iterate import batched

_METADATA_FOLDERS = (LEDGERS, INDEXES)


def write_bundle(
    repo: Repository, lease: Lease, target: Store, wanted: Sequence[StoredPack], moving: bool = False
) -> list[StoredPack]:
    """Write the packs as one bundle, and return those that were left out because no copy is whole.

    With `moving`, the packs are in a stale bundle in the same store, and may be read from there.
    """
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
    positions, size = bundle.positions_of(stored.pack for stored in chosen)
    try:
        with TemporaryFile() as indexes:
            written = _send(target, keys[0], content.chunks(indexes), size)
            manifest = bundle.Manifest(
                FORMAT_VERSION,
                bundle_id,
                written.size,
                written.adler32,
                positions,
                time,
                written.parity_offset,
            )
            indexes.write(bundle.member(bundle.manifest_name(manifest.bundle), msgspec.json.encode(manifest)))
            objects = [written._replace(manifest_time=time), _send_file(target, keys[1], indexes)]
        with lease.transaction() as tx:
            _add_to_catalog(tx, target.name, manifest, objects, [stored.number for stored in chosen], moving)
    except (LeaseLost, BadBundleSource):
        # The sweep may have run already, or else it would wait for the lease to end.
        for key in keys:
            with suppress(LongholdError):
                target.delete(key)
        raise


def _next_manifest_time(tx: Transaction, store: str) -> datetime:
    """Return a time later than every manifest's, since a rebuild takes a pack from its latest bundle."""
    newest = tape.newest_manifest_time(tx, store)
    return max(now(), newest + timedelta(milliseconds=1)) if newest else now()


def _add_to_catalog(
    tx: Transaction,
    store: str,
    manifest: bundle.Manifest,
    objects: list[tape.TapeObject],
    numbers: list[int],
    moving: bool,
) -> None:
    """Add a bundle that has been written to the catalog. If no pack needs it now, the sweep removes it."""
    # Another job may have bundled some of the packs meanwhile, and their cached copies may be gone by now.
    if moving:
        new = list(filter(None, (packs.by_number(tx, number) for number in tape.to_move(tx, store, numbers))))
    else:
        new = packs.lacking(tx, numbers, store)
    if not new:
        return
    tape.add(tx, store, objects)
    for written in objects:
        reservations.remove(tx, store, written.object_key)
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
    """Write the records that the store lacks. Only one ledger waits for tape at a time, to avoid gaps."""
    with repo.catalog.reading() as tx:
        if (last := journal.stored_up_to(tx, target.name)) is None or not owes_ledger(tx, target.name):
            return
    identity.check(repo, target)
    identity.upgrade(repo, target)
    with TemporaryFile() as file:
        stored_up_to = last
        while True:
            with repo.catalog.reading() as tx:
                if not (page := journal.page(tx, last)):
                    break
            file.writelines(bundle.member(record_key(number), body) for number, body in page if body)
            last = page[-1][0]
        erased = _add_erased_records(repo, target.name, stored_up_to, file)
        key = bundle.ledger_key(last, new_id())
        with fresh_keys(lease, target, key):
            written = _send_file(target, key, file)
            with lease.transaction() as tx:
                tape.add(tx, target.name, [written])
                reservations.remove(tx, target.name, key)
                for numbers in batched(erased, 500):
                    erasures.note_rewritten(tx, target.name, numbers)


def _add_erased_records(repo: Repository, store: str, up_to: int, ledger: IO[bytes]) -> list[int]:
    """Repeat the records from which names were erased, so that a rebuild does not bring the names back."""
    added = [0]
    while True:
        with repo.catalog.reading() as tx:
            if not (numbers := erasures.rewrites_owed(tx, store, up_to, after=added[-1])):
                return added[1:]
            bodies = journal.bodies(tx, numbers)
        ledger.writelines(
            bundle.member(record_key(number), bodies[number]) for number in numbers if bodies.get(number)
        )
        added += numbers


def owes_ledger(tx: Transaction, store: str) -> bool:
    last = journal.stored_up_to(tx, store) or 0
    is_behind = last < journal.last_number(tx) or bool(erasures.rewrites_owed(tx, store, last))
    return is_behind and not any(
        bundle.last_record_of(buffered.object_key) for buffered in tape.buffered(tx, store)
    )


def _send_file(target: Store, key: str, members: IO[bytes]) -> tape.TapeObject:
    size = members.tell()
    members.seek(0)
    return _send(target, key, iter(partial(members.read, CHUNK_SIZE), b""), size)


def _send(target: Store, key: str, members: Iterable[bytes], size: int) -> tape.TapeObject:
    parity_offset = None
    if target.encoding:
        from longhold.encoding.stored import EncodedObject  # It is slow to load, and few stores need it.

        size += len(bundle.END)
        size, adler32 = EncodedObject(target, key).write(chain(members, [bundle.END]), size, size)
    else:
        tar = TarWithParity(target, key, members, size)
        target.write(key, tar.chunks(), tar.size)
        size, adler32, parity_offset = tar.size, tar.adler32, tar.parity_offset
    if not target.checks_writes:
        target.read_back(key, size, adler32)
    return tape.TapeObject(key, size, adler32, now(), parity_offset=parity_offset)


def confirm_on_tape(repo: Repository, store: Store) -> list[tape.TapeObject]:
    """Count the objects that have reached tape, and forget those that the server has lost.

    Return the objects that are still waiting in the server's buffer.
    """
    with repo.catalog.reading() as tx:
        waiting = [
            buffered
            for buffered in tape.buffered(tx, store.name)
            if not buffered.object_key.startswith(INDEXES)
        ]
    return [buffered for buffered in waiting if not _confirm_object(repo, store, buffered.object_key)]


def _confirm_object(repo: Repository, store: Store, key: str) -> bool:
    """Return whether the wait for this object is over, because it is either on tape or lost."""
    last_record, bundle_id = bundle.last_record_of(key), bundle.bundle_id_of(key)
    keys = with_indexes(key)
    try:
        if not all(_is_on_tape(repo, store, part) for part in keys):
            return False
    except (ObjectMissing, Damaged):
        give_up(repo, store.name, key)
        return True
    has_parity_file = bool(store.encoding) and has_parity(store, key)
    with repo.catalog.writing() as tx:
        if (known := tape.get(tx, store.name, key)) and not known.on_tape:
            tape.set_on_tape(tx, store.name, keys)
            if last_record:
                journal.set_stored_up_to(tx, store.name, last_record)
                # After a ledger is found damaged, the next one begins with the first record.
                ledgers = tape.on_tape_in(tx, store.name, LEDGERS)
                replaced = [
                    ledger.object_key for ledger in ledgers if ledger.is_stale and not ledger.has_unknown
                ]
                discard(tx, store.name, replaced)
            tape.place(tx, store.name, bundle_id, tape.take_later_places(tx, store.name, bundle_id))
            for number in tape.packs_in(tx, store.name, bundle_id):
                copy_states.note_written(tx, number, Copy(store.name, "good"), verified=known.written)
                copy_states.note_parity(
                    tx, number, store.name, True if known.parity_offset or has_parity_file else None
                )
    return True


def with_indexes(key: str) -> list[str]:
    """Return the key and, if it is a bundle's, the key of its index bundle."""
    return [key] if bundle.last_record_of(key) else [key, bundle.indexes_key(bundle.bundle_id_of(key))]


def give_up(repo: Repository, store: str, key: str) -> None:
    """Discard a bundle or ledger that has not reached tape. The next migrate sends its content again."""
    with repo.catalog.writing() as tx:
        if (known := tape.get(tx, store, key)) and not known.on_tape:
            discard(tx, store, with_indexes(key))
            tape.take_later_places(tx, store, bundle.bundle_id_of(key))
            tape.unplace(tx, store, tape.packs_in(tx, store, bundle.bundle_id_of(key)))


def notice_losses(repo: Repository, store: Store, by_checksum: bool = False) -> list[str]:
    """Find the ledgers and index bundles that are gone or damaged, record that, and return their keys."""
    if not store.has_tape:
        return []
    known = metadata_objects(repo, store.name)
    present = {key: size for folder in _METADATA_FOLDERS for key, size in store.list(folder)}
    lost = [
        small.object_key
        for small in known
        if present.get(small.object_key) != small.size
        or (by_checksum and store.has_checksum(small.object_key, small.adler32) is False)
    ]
    for key in lost:
        note_loss(repo, store.name, key)
    return lost


def note_loss(repo: Repository, store: str, key: str) -> None:
    """Record the loss of a ledger or an index bundle, so that its content is sent again."""
    with repo.catalog.writing() as tx:
        tape.set_stale(tx, store, [key, bundle.bundle_key(bundle.bundle_id_of(key))])
        for number in tape.packs_in(tx, store, bundle.bundle_id_of(key)):
            copy_states.note_broken(tx, number, store)
        if bundle.last_record_of(key):
            # The ledgers that are waiting for tape begin after the gap, so they are discarded too.
            keys = (buffered.object_key for buffered in tape.buffered(tx, store))
            discard(tx, store, list(filter(bundle.last_record_of, keys)))
            journal.forget_store(tx, store)
            journal.set_stored_up_to(tx, store, 0)


def metadata_objects(repo: Repository, store: str) -> list[tape.TapeObject]:
    """Return the ledgers and index bundles that are on tape and not stale."""
    with repo.catalog.reading() as tx:
        return [
            found
            for folder in _METADATA_FOLDERS
            for found in tape.on_tape_in(tx, store, folder)
            if not found.is_stale
        ]


def _is_on_tape(repo: Repository, store: Store, key: str) -> bool:
    with repo.catalog.reading() as tx:
        known = tape.get(tx, store.name, key)
    if not known or not store.is_on_tape(key):
        return False
    if store.stat(key).size != known.size or store.has_checksum(key, known.adler32) is False:
        raise Damaged(
            f"{key} in the store '{store.name}' no longer has the size or checksum that it was written with"
        )
    return True


def discard(tx: Transaction, store: str, keys: Sequence[str]) -> None:
    """Remove the objects from the catalog, and leave them for the sweep to delete."""
    tape.remove(tx, store, keys)
    for key in keys:
        reservations.add(tx, store, key, reservations.NO_LEASE)


def discard_if_empty(tx: Transaction, store: str, bundle_id: str) -> None:
    known = tape.get(tx, store, key := bundle.bundle_key(bundle_id))
    if known and not known.has_unknown and not tape.packs_in(tx, store, bundle_id):
        discard(tx, store, with_indexes(key))


def discard_copy(tx: Transaction, stored: StoredPack, store: str) -> None:
    """Remove a copy from the catalog within the caller's transaction. The sweep deletes the object later."""
    copy_states.note_removed(tx, stored.number, store)
    if slot := tape.slot_of(tx, store, stored.pack.id):
        tape.unplace(tx, store, [stored.number])
        discard_if_empty(tx, store, slot.bundle)
    # A pack that was copied with a lost file lies under its own key, also on tape.
    abandon_pack(tx, store, stored.pack)
