"""Check a whole copy of a pack, and find out what state it is in."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

from longhold.catalog import tape
from longhold.catalog.packs import Copy, StoredPack
from longhold.errors import ObjectMissing, Offline, StoreError
from longhold.format.checksums import PackCheck
from longhold.model import CopyState, Entry, Pack
from longhold.packio import copy_states
from longhold.packio.availability import recall_key
from longhold.packio.content import content_of
from longhold.packio.copy_reader import CopyReader
from longhold.packio.indexes import packed_files
from longhold.packio.pack_object import pack_object
from longhold.packio.reader import discarding
from longhold.repository import Repository
from longhold.stores.base import Store

Advance = Callable[[int], None]
Method = Literal["read", "checksum", "size"]


def check_copy(repo: Repository, stored: StoredPack, store: Store, advance: Advance) -> tuple[Copy, Method]:
    """Read a copy back, record its state, and return that with the method of the check.

    An offline copy is not recalled. It is checked by its size and, if the server keeps one, its checksum.
    """
    method: Method = "read"
    pack, source = stored.pack, pack_object(store, stored.pack.id)
    try:
        copy = _read_state(repo, stored, store, advance)
    except Offline:
        check_without_reading(repo, stored, store)
        known = (copy for copy in repo.locate(stored.number)[1] if copy.store == store.name)
        copy = next(known, Copy(store.name, "missing"))
        method = "checksum" if copy.state == "good" and source.has_checksum_of(pack) else "size"
    if copy.state == "missing" and repo.is_copy_given_up(stored.number, store.name):
        return Copy(store.name, "obsolete"), method
    # A bundle may be damaged between its packs.
    is_bundle_damaged = (
        method == "read" and copy.state == "good" and store.has_tape and source.has_checksum_of(pack) is False
    )
    with repo.catalog.writing() as tx:
        if is_bundle_damaged:
            tape.set_stale(tx, store.name, [recall_key(tx, store.name, pack)])
        if method == "size":
            copy_states.note_size_checked(tx, stored.number, store.name)
        else:
            copy_states.note_checked(tx, stored.number, copy, was_read=method == "read")
    return copy, method


def _read_state(repo: Repository, stored: StoredPack, store: Store, advance: Advance, tries: int = 2) -> Copy:
    """An I/O error that affects no file in particular counts only if it comes again."""
    try:
        if not pack_object(store, stored.pack.id).exists():
            return Copy(store.name, "missing")
        copy = read_back(store, stored.pack, packed_files(repo, stored, store), advance)
        if copy.state != "unreadable" or copy.damaged_offsets or tries == 1:
            return copy
    except ObjectMissing:
        return Copy(store.name, "missing")
    except StoreError:
        if tries == 1:
            offsets = frozenset(file.offset for file in packed_files(repo, stored, store))
            return Copy(store.name, "unreadable", offsets)
    return _read_state(repo, stored, store, advance, tries - 1)


def verify_copy(repo: Repository, stored: StoredPack, store: Store, advance: Advance) -> Copy:
    """Call `check_copy` for a caller that does not need the method."""
    return check_copy(repo, stored, store, advance)[0]


def check_without_reading(repo: Repository, stored: StoredPack, store: Store) -> CopyState:
    """Check a copy by its size and, if the server keeps one, its checksum. Record any damage."""
    pack, source = stored.pack, pack_object(store, stored.pack.id)
    state: CopyState
    note: Callable[..., None]
    try:
        if source.has_size_of(pack) and source.has_checksum_of(pack) is not False:
            return "good"
        state, note = "broken", copy_states.note_broken
    except ObjectMissing:
        state, note = "missing", copy_states.note_missing
    except StoreError:
        return "unreadable"  # No byte was read, so nothing is recorded, and the next check asks again.
    with repo.catalog.writing() as tx:
        note(tx, stored.number, store.name)
        tape.set_stale(tx, store.name, [recall_key(tx, store.name, pack)])
    return state


def check_before_removal(
    repo: Repository, stored: StoredPack, stores: Sequence[Store], advance: Advance
) -> Iterator[tuple[Store, CopyState]]:
    """Yield the present state of the pack's copy in each store, when another copy is about to be removed.

    The first copy that can be read without a recall is read back, online stores first. The others are checked
    without a read.
    """
    was_read = False
    for store in sorted(stores, key=lambda store: store.has_tape):
        if was_read:
            yield store, check_without_reading(repo, stored, store)
        else:
            copy, method = check_copy(repo, stored, store, advance)
            was_read = method == "read"
            yield store, copy.state


def read_back(store: Store, pack: Pack, files: Sequence[Entry], advance: Advance) -> Copy:
    """Read a copy from start to end, and return its state without recording it."""
    source, check = pack_object(store, pack.id), start_check(pack, files)
    try:
        for chunk in counted(source.read(), advance):
            check.update(chunk)
    except ObjectMissing:
        return Copy(store.name, "missing")
    except StoreError:
        # The medium cannot be read straight through, so find out which files it still gives.
        reader, in_order = CopyReader(source), sorted(files, key=lambda file: file.offset)
        reader.read_files([(content_of(file), file) for file in in_order], discarding(advance))
        if reader.is_cut_off:
            raise reader.error from None
        return Copy(store.name, "unreadable", frozenset(reader.damaged | reader.unreadable))
    return state_after(check, pack, store.name)


def start_check(pack: Pack, files: Sequence[Entry]) -> PackCheck:
    """Return a check of these files and of the pack's index, which has a SHA-256 of its own."""
    digest = bytes.fromhex(pack.index_sha256)
    return PackCheck([*files, Entry(b"", "file", pack.index_size, sha256=digest, offset=pack.index_offset)])


def state_after(check: PackCheck, pack: Pack, store: str) -> Copy:
    """Return the state of a copy whose bytes have all gone through a check from `start_check`."""
    if check.is_whole(pack):
        return Copy(store, "good")
    lost = check.damaged_offsets
    only_files = lost and pack.index_offset not in lost and check.size == pack.size
    return Copy(store, "damaged" if only_files else "broken", lost - {pack.index_offset})


def counted(chunks: Iterable[bytes], advance: Advance) -> Iterator[bytes]:
    for chunk in chunks:
        advance(len(chunk))
        yield chunk
