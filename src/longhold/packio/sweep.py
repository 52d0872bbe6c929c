"""Reserve the keys that a task is about to write, and remove what abandoned tasks have left in the stores."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from longhold.catalog import Transaction, packs, repacks, reservations
from longhold.errors import LongholdError
from longhold.format.layout import new_id, pack_id_of
from longhold.format.pack_key import pack_key
from longhold.jobs.lease import Lease, LeaseLost
from longhold.journal import identity
from longhold.model import Pack
from longhold.packio import copy_states
from longhold.repository import Repository
from longhold.stores.base import Store

# Joins a key and a random id in a reservation that covers only the unfinished writes of that key.
_UNFINISHED = " unfinished "
log = logging.getLogger(__name__)


@contextmanager
def fresh_keys(lease: Lease, store: Store, *keys: str) -> Iterator[None]:
    """Reserve new, unique keys. The block must end with a transaction that checks the lease."""
    with lease.transaction() as tx:
        for key in keys:
            reservations.add(tx, store.name, key, lease.task.token)
    try:
        yield
    except LeaseLost:  # The sweep may have run before the write ended.
        for key in keys:
            with suppress(LongholdError):
                store.delete(key)
        raise


def reserve_unfinished(lease: Lease, store: Store, key: str) -> str:
    """Reserve a write to a key that may hold a wanted object, and return the name of the reservation.

    If the task dies, the sweep removes what the write has left, but not a whole object under the key.
    """
    reservation = f"{key}{_UNFINISHED}{new_id()}"
    with lease.transaction() as tx:
        reservations.add(tx, store.name, reservation, lease.task.token)
    return reservation


def abandon(tx: Transaction, store: str, key: str) -> None:
    """Give up a key, so that the next sweep deletes its object."""
    reservations.remove(tx, store, key)
    reservations.add(tx, store, key, reservations.NO_LEASE)


def abandon_pack(tx: Transaction, store: str, pack: Pack) -> None:
    """Let the next sweep delete the object under the pack's own key, unless that key is reserved already."""
    if not reservations.is_reserved(tx, store, key := pack_key(pack.id)):
        reservations.add(tx, store, key, reservations.NO_LEASE)


def sweep(repo: Repository) -> None:
    """Remove the objects of abandoned tasks. What cannot be removed now stays reserved for the next sweep."""
    with repo.catalog.reading() as tx:
        abandoned = reservations.abandoned(tx)
    for store in repo.stores.values():
        if keys := [key for name, key in abandoned if name == store.name]:
            try:
                # A catalog from a backup may hold the reservation of a pack that was committed since.
                identity.check(repo, store)
                identity.check_others(repo, store)
                for key in keys:
                    (_remove_unfinished if _UNFINISHED in key else _remove)(repo, store, key)
            except LongholdError as error:
                log.debug("cannot sweep the store '%s': %s", store.name, error)


def _remove_unfinished(repo: Repository, store: Store, reservation: str) -> None:
    key = reservation.partition(_UNFINISHED)[0]
    store.discard_unfinished(key)
    with repo.catalog.writing() as tx:
        reservations.remove(tx, store.name, reservation)
        # The write may have ended after a purge removed the pack.
        for number in repacks.retired_among(tx, packs.numbers_of(tx, [pack_id_of(key) or ""]).values()):
            copy_states.note_leftover(tx, number, store.name)


def _remove(repo: Repository, store: Store, key: str) -> None:
    pack_id = pack_id_of(key) or ""
    with repo.catalog.reading() as tx:
        # Another sweep may have removed the object, and a recall may have written it again since.
        if not reservations.is_abandoned(tx, store.name, key):
            return
        was_copy = packs.has_loose_copy(tx, pack_id, store.name)
    if was_copy:
        store.discard_unfinished(key)
    else:
        store.delete(key)
    with repo.catalog.writing() as tx:
        if reservations.is_abandoned(tx, store.name, key):
            reservations.remove(tx, store.name, key)
        if not was_copy and packs.has_loose_copy(tx, pack_id, store.name):
            # A new copy was recorded during the delete, so the delete may have removed that copy.
            copy_states.note_missing(tx, packs.number_of(tx, pack_id), store.name)
