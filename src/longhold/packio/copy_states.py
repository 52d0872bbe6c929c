"""The only writer of the state of a pack's copies. Each function is named after what has happened.

Only a failed checksum, or a store's definite "no such object", is damage. An I/O error makes the copy
unreadable. A repair replaces an unreadable copy, but its files never count as lost. An outage or a refusal is
not recorded at all.
"""

from collections.abc import Collection, Iterable
from datetime import datetime

from longhold.catalog import Transaction, copy_writes, packs, repacks, store_states
from longhold.catalog.packs import Copy
from longhold.model import CopyState
from longhold.util.clock import now

# A copy has been written or removed.


def note_written(tx: Transaction, number: int, copy: Copy, verified: datetime | None) -> None:
    """Record a new copy. `verified` is when its bytes were checked, if they were."""
    store_states.refuse_retired(tx, copy.store)
    copy_writes.set_copy(tx, number, copy, verified)


def note_removed(tx: Transaction, number: int, store: str) -> None:
    copy_writes.remove_copy(tx, number, store)


def note_leftover(tx: Transaction, number: int, store: str) -> None:
    """Record that the store may still have a retired pack, so that the next purge removes it."""
    copy_writes.set_copy(tx, number, Copy(store, "obsolete"))


def suspect_leftovers(tx: Transaction, store: str) -> None:
    """Record that the store may have any retired pack, because it is not known which purges it has missed."""
    after = 0
    while page := packs.all_after(tx, after):
        for number in repacks.retired_among(tx, [stored.number for stored in page]):
            note_leftover(tx, number, store)
        after = page[-1].number


def forget_store(tx: Transaction, store: str) -> None:
    copy_writes.remove_copies_in(tx, store)


# A reader has learned something about a part of a copy.


def note_missing(tx: Transaction, number: int, store: str) -> None:
    _add_damage(tx, number, store, "missing")


def note_broken(tx: Transaction, number: int, store: str) -> None:
    """Record that the copy has the wrong size or checksum, or that its index is damaged."""
    _add_damage(tx, number, store, "broken")


def note_damaged(tx: Transaction, number: int, store: str, offsets: Iterable[int]) -> None:
    """Record that the files at these offsets have failed their checksums."""
    _add_damage(tx, number, store, "damaged", offsets)


def note_unreadable(tx: Transaction, number: int, store: str, offsets: Iterable[int] = ()) -> None:
    """Record that the medium has given an I/O error for the files at these offsets."""
    _add_damage(tx, number, store, "unreadable", offsets)


def note_intact(tx: Transaction, number: int, store: str, offsets: Collection[int]) -> None:
    """Record that the files at these offsets, which were marked as bad, have matched their checksums."""
    copy = packs.copy_in(tx, number, store)
    if not copy or not any(map(copy.lacks, offsets)):
        return
    left = frozenset() if copy.state == "missing" else copy.damaged_offsets.difference(offsets)
    state = copy.state if left or copy.state == "broken" else "good"
    copy_writes.set_copy(tx, number, Copy(store, state, left))
    # The rest of the copy has not been read, so the next verify takes it first and counts its losses again.
    copy_writes.set_checked(tx, number, store, None)
    copy_writes.set_loss(tx, number, None)


def _add_damage(
    tx: Transaction, number: int, store: str, state: CopyState, offsets: Iterable[int] = ()
) -> None:
    if copy := packs.copy_in(tx, number, store):
        if copy.state == "unreadable" and state != "missing":
            state = "unreadable"  # Any other state would count its unreadable files as lost.
        elif state == "damaged" and not copy.has_index:
            state = "broken"
        if (worse := Copy(store, state, copy.damaged_offsets.union(offsets))) != copy:
            copy_writes.set_copy(tx, number, worse)


# A whole copy has been checked.


def note_checked(tx: Transaction, number: int, copy: Copy, was_read: bool) -> None:
    """Record the result of a check. Unless the copy `was_read`, its server has confirmed its checksum."""
    if packs.copy_in(tx, number, copy.store):  # It may have been evicted while it was read.
        copy_writes.set_copy(tx, number, copy, now(), was_read)
        if copy.state == "good" and was_read:
            note_whole_again(tx, number)


def note_size_checked(tx: Transaction, number: int, store: str) -> None:
    """Record a check that could only compare the size, which verifies nothing."""
    copy_writes.set_checked(tx, number, store, now())


def note_copied_from(tx: Transaction, number: int, store: str) -> None:
    """Record that a good copy was made from this copy, which verifies this one too."""
    copy_writes.set_verified(tx, number, store, now())


def note_beyond_repair(tx: Transaction, number: int, lost_files: int) -> None:
    copy_writes.set_loss(tx, number, lost_files)


def note_whole_again(tx: Transaction, number: int) -> None:
    """Record that the pack has a good copy, and so is not beyond repair."""
    copy_writes.set_loss(tx, number, None)


def note_parity(tx: Transaction, number: int, store: str, is_intact: bool | None) -> None:
    """Record the state of the copy's parity. None means that the copy has none, and has not lost any."""
    copy_writes.set_parity(
        tx, number, store, None if is_intact is None else "good" if is_intact else "damaged"
    )


# A rebuild has looked for the copies.


def note_found(tx: Transaction, number: int, store: str, is_whole: bool) -> None:
    """Record a copy that was not read. Its known damage is kept, unless the copy is now broken."""
    known = packs.copy_in(tx, number, store)
    if not known or known.state == "missing" or not is_whole:
        copy_writes.set_copy(tx, number, Copy(store, "good" if is_whole else "broken"))


def note_found_nowhere(tx: Transaction, number: int, store: str) -> None:
    """Record a missing copy in this store, so that the pack is reported as damaged."""
    copy_writes.set_copy(tx, number, Copy(store, "missing"))


def forget_copies(tx: Transaction, except_in: Collection[str] = ()) -> None:
    """Forget the copies of unknown packs, and all copies outside the named stores."""
    copy_writes.remove_copies(tx, except_in)
