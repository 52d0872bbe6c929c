"""Read one file, or a range of it, for a reader who takes each chunk as it comes."""

from collections.abc import Iterable, Iterator
from itertools import chain

from longhold.care.reading import OnTape, read_files
from longhold.care.vault import Vault
from longhold.catalog import packs, tiers
from longhold.errors import (
    Conflict,
    Damaged,
    LongholdError,
    ObjectMissing,
    Offline,
    StoreError,
    StoreUnavailable,
)
from longhold.model import CopyState, Entry
from longhold.pack.digests import checked
from longhold.pack.layout import pack_key

# Up to this size a file is checked before its first byte leaves.
CHECKED_FIRST = 4 * 2**20
_NOTED_EVERY = 60 * 10**6  # Microseconds.


def is_checked(file: Entry, wanted: range) -> bool:
    return file.size <= CHECKED_FIRST or len(wanted) == file.size


def stream(vault: Vault, file: Entry, wanted: range) -> Iterator[bytes]:
    """Raises at once if no copy can be read. A large file that is damaged raises before its last chunk."""
    note_use(vault, file.location[0])
    if file.size <= CHECKED_FIRST:
        return iter([_whole(vault, file)[wanted.start : wanted.stop]])
    stored, copies = vault.locate(file.location[0])
    fault: LongholdError = Damaged("no good copy of the file is left")
    for copy in copies:
        if stored and file.offset not in copy.damaged_offsets:
            store = vault.stores[copy.store]
            read = store.read(pack_key(stored.pack.id), file.offset + wanted.start, len(wanted))
            chunks = _checked(vault, copy.store, file, wanted, read)
            try:
                return chain([next(chunks)], chunks)
            except ObjectMissing:
                _mark(vault, copy.store, file, "missing")
            except Offline as error:
                fault = OnTape(str(error), [stored.number])
            except (Damaged, StoreError, StoreUnavailable) as error:
                fault = fault if isinstance(fault, OnTape) else error
    raise fault


def check_may_resume(vault: Vault, file: Entry) -> None:
    """Clients resume by themselves, and would join good bytes to the bad ones that they have."""
    copies = vault.locate(file.location[0])[1] if file.size > CHECKED_FIRST else ()
    if any(file.offset in one.damaged_offsets for one in copies):
        hint = "Discard what you have of it, and download it from its start."
        raise Conflict("a copy of this file is damaged, so a download of it cannot be resumed", hint)


def note_use(vault: Vault, number: int) -> None:
    """Only now and then, as a reader of many small ranges would otherwise queue with the writers."""
    if not vault.policy.cache:
        return
    with vault.catalog.reading() as tx:
        if tiers.clock() - tiers.last_use(tx, number) < _NOTED_EVERY:
            return
    with vault.catalog.writing() as tx:
        tiers.touch(tx, [number])


def _whole(vault: Vault, file: Entry) -> bytes:
    found = []
    for _, why in read_files(
        vault, file.location[0], [file], lambda _, chunks: found.append(b"".join(chunks))
    ):
        raise Damaged(f"no good copy of the file is left: {why}")
    return found[0]


def _checked(
    vault: Vault, store: str, file: Entry, wanted: range, chunks: Iterable[bytes]
) -> Iterator[bytes]:
    try:
        yield from checked(chunks, len(wanted), file.sha256 if len(wanted) == file.size else None)
    except Damaged:
        _mark(vault, store, file, "damaged")
        raise Damaged(f"the file's copy in the store '{store}' is damaged") from None


def _mark(vault: Vault, store: str, file: Entry, state: CopyState) -> None:
    with vault.catalog.writing() as tx:
        packs.add_damage(tx, file.location[0], store, state, [file.offset] if state == "damaged" else ())
