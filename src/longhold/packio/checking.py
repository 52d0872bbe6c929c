"""Read one copy of a pack from end to end, and say what state it is in."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Literal

from longhold.catalog import pack_contents, packs, tape
from longhold.catalog.packs import Copy, StoredPack
from longhold.errors import Damaged, ObjectMissing, Offline, StoreError
from longhold.format.check import PackCheck
from longhold.format.layout import pack_key
from longhold.model import CopyState, Entry, Pack
from longhold.packio.reader import CopyReader, OnTape, read_index
from longhold.repository import Repository
from longhold.repository.bundled_store import object_of
from longhold.stores.base import Store
from longhold.util.clock import now

Advance = Callable[[int], None]
Method = Literal["read", "checksum", "size"]


def verify_copy(repo: Repository, stored: StoredPack, store: Store, advance: Advance) -> Copy:
    """Inspect a copy, and save the result. One that is offline is not recalled, but only looked at."""
    return check_copy(repo, stored, store, advance)[0]


def check_copy(repo: Repository, stored: StoredPack, store: Store, advance: Advance) -> tuple[Copy, Method]:
    method: Method = "read"
    key = pack_key(stored.pack.id)
    try:
        store.stat(key)
        copy = inspect_copy(store, stored.pack, files_of(repo, stored, store), advance)
    except ObjectMissing:
        copy = Copy(store.name, "missing")
    except StoreError:
        copy = Copy(
            store.name, "unreadable", frozenset(file.offset for file in files_of(repo, stored, store))
        )
    except Offline:
        look_at_copy(repo, stored, store)
        known = (one for one in repo.locate(stored.number)[1] if one.store == store.name)
        copy = next(known, Copy(store.name, "missing"))
        method = (
            "checksum" if copy.state == "good" and store.has_checksum(key, stored.pack.adler32) else "size"
        )
    # A bundle may be damaged between its packs.
    is_rotten = (
        method == "read"
        and copy.state == "good"
        and store.has_tape
        and store.has_checksum(key, stored.pack.adler32) is False
    )
    with repo.catalog.writing() as tx:
        if is_rotten:
            tape.set_stale(tx, store.name, [object_of(tx, store.name, key)])
        if method == "size":  # That alone verifies nothing.
            packs.note_checked(tx, stored.number, store.name)
        else:
            packs.update_copy(tx, stored.number, copy, now(), was_read=method == "read")
    return copy, method


def require_online(stored: StoredPack, store: Store) -> None:
    """Raise `OnTape` if this copy must be recalled before it can be read."""
    with suppress(ObjectMissing):
        if (store.has_tape or store.may_archive) and not store.is_ready(pack_key(stored.pack.id)):
            raise OnTape(
                f"pack {stored.pack.id} is offline in the store '{store.name}'", [stored.number], store.name
            )


def look_at_copy(repo: Repository, stored: StoredPack, store: Store) -> CopyState:
    """Without a read: by its size and, if the server can tell it, its checksum. Damage is saved."""
    pack, key = stored.pack, pack_key(stored.pack.id)
    state: CopyState = "broken"
    try:
        if store.stat(key).size == pack.size and store.has_checksum(key, pack.adler32) is not False:
            return "good"
    except ObjectMissing:
        state = "missing"
    except StoreError:
        state = "unreadable"
    with repo.catalog.writing() as tx:
        packs.add_damage(tx, stored.number, store.name, state)
        tape.set_stale(tx, store.name, [object_of(tx, store.name, key)])
    return state


def check_before_removal(
    repo: Repository, stored: StoredPack, stores: Sequence[Store], advance: Advance
) -> Iterator[tuple[Store, CopyState]]:
    """Give the present state of the pack's copy in each store, when another copy is about to be removed.

    The first copy that can be read without a recall is read back, online stores first. The others are checked
    by their size and, where the server can tell it, their checksum.
    """
    was_read = False
    for store in sorted(stores, key=lambda store: store.has_tape):
        if was_read:
            yield store, look_at_copy(repo, stored, store)
        else:
            copy, method = check_copy(repo, stored, store, advance)
            was_read = method == "read"
            yield store, copy.state


def files_of(repo: Repository, stored: StoredPack, store: Store) -> list[Entry]:
    """The files whose content is in the pack: from its index or, failing that, from the catalog."""
    with suppress(Damaged):
        return [entry for entry in read_index([store], stored.pack) if entry.is_packed]
    with repo.catalog.reading() as tx:
        return list(pack_contents.files_in(tx, stored).values())


def inspect_copy(store: Store, pack: Pack, files: Sequence[Entry], advance: Advance) -> Copy:
    parts = with_index(pack, files)
    check = PackCheck(parts)
    try:
        for chunk in counted(store.read(pack_key(pack.id)), advance):
            check.update(chunk)
    except ObjectMissing:
        return Copy(store.name, "missing")
    except StoreError:
        # The medium cannot be read straight through. Find out which files it still gives.
        reader = CopyReader(store, pack)
        reader.read(parts[:-1], lambda _, chunks: drain(chunks, advance))
        return Copy(store.name, "unreadable", frozenset(file.offset for file in reader.failed))
    return state_after(check, pack, store.name)


def state_after(check: PackCheck, pack: Pack, store: str) -> Copy:
    """The state of a copy whose bytes have all gone through `check`, which has the index among its files."""
    if check.is_whole(pack):
        return Copy(store, "good")
    lost = check.damaged_offsets
    only_files = lost and pack.index_offset not in lost and check.size == pack.size
    return Copy(store, "damaged" if only_files else "broken", lost - {pack.index_offset})


def with_index(pack: Pack, files: Sequence[Entry]) -> list[Entry]:
    """All parts of a pack that have a SHA-256 of their own, in order."""
    index = Entry(
        b"", "file", pack.index_size, sha256=bytes.fromhex(pack.index_sha256), offset=pack.index_offset
    )
    return [*sorted(files, key=lambda file: file.offset), index]


def counted(chunks: Iterable[bytes], advance: Advance) -> Iterator[bytes]:
    for chunk in chunks:
        advance(len(chunk))
        yield chunk


def drain(chunks: Iterable[bytes | memoryview], advance: Advance) -> None:
    for chunk in chunks:
        advance(len(chunk))
