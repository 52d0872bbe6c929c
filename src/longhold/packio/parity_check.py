"""Check the parity of a good copy, and write it anew if it is damaged or has never existed."""

from collections.abc import Iterator
from typing import Literal

from longhold.catalog import packs, reservations, tape
from longhold.catalog.packs import StoredPack
from longhold.errors import TryAgain
from longhold.format.layout import parity_key
from longhold.jobs.lease import Lease
from longhold.journal import identity
from longhold.packio import copy_states
from longhold.packio.availability import recall_key
from longhold.packio.checking import counted, start_check
from longhold.packio.indexes import packed_files
from longhold.packio.pack_object import PackObject, pack_object
from longhold.packio.sweep import reserve_unfinished
from longhold.repository import Repository
from longhold.stores.base import Store

ParityOutcome = Literal["good", "none", "damaged", "added", "rewritten"]


def check_parity(
    repo: Repository, lease: Lease, stored: StoredPack, store: Store, repair: bool
) -> ParityOutcome:
    """A bundle cannot be changed. If its parity is damaged, it is marked for the next purge to replace."""
    source = pack_object(store, stored.pack.id)
    state = source.parity_state(stored.pack, lambda _: lease.advance())
    is_bundled = source.is_bundled()
    with repo.catalog.reading() as tx:
        known = packs.parity_of(tx, stored.number, store.name)
    is_damaged = state == "damaged" or (state == "missing" and bool(known and store.parity_percent))
    is_intact = True if state == "good" else False if is_damaged else None
    if is_damaged or (state == "good") != (known == "good"):
        with lease.transaction() as tx:
            copy_states.note_parity(tx, stored.number, store.name, is_intact)
            if is_damaged and is_bundled:
                tape.set_stale(tx, store.name, [recall_key(tx, store.name, stored.pack)])
    if not is_intact and repair and not is_bundled and (store.parity_percent or is_damaged):
        _write_parity(repo, lease, stored, source)
        return "rewritten" if is_damaged else "added"
    return "good" if is_intact else "damaged" if is_damaged else "none"


def _write_parity(repo: Repository, lease: Lease, stored: StoredPack, source: PackObject) -> None:
    pack, store = stored.pack, source.store
    identity.prepare(repo, store)
    check = start_check(pack, packed_files(repo, stored, store))

    def checked_chunks() -> Iterator[bytes]:
        for chunk in counted(source.read(), lambda _: lease.advance()):
            check.update(chunk)
            yield chunk
        if not check.is_whole(pack):
            raise TryAgain(f"damage appeared in {source.key} in the store '{store.name}' while it was read")
        lease.confirm()

    reservation = reserve_unfinished(lease, store, source.key)
    if store.parity_percent:
        source.add_parity(pack, checked_chunks(), lambda _: lease.advance())
    # An eviction or a purge may have removed the pack meanwhile.
    if not (store.parity_percent and source.exists()):
        store.delete(parity_key(source.key))
    with lease.transaction() as tx:
        reservations.remove(tx, store.name, reservation)
        copy_states.note_parity(tx, stored.number, store.name, True if store.parity_percent else None)
