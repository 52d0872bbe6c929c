"""Record what a reader has learned about one copy of a pack.

Only a failed checksum, or a store's definite "no such object", is damage. An I/O error makes the copy
unreadable, which a repair mends but which never counts as a loss. An outage or a refusal is not recorded.
"""

from collections.abc import Collection, Iterable

from longhold.care.vault import Vault
from longhold.catalog import packs
from longhold.model import CopyState


def note_missing(vault: Vault, number: int, store: str) -> None:
    _note(vault, number, store, "missing")


def note_broken(vault: Vault, number: int, store: str) -> None:
    """The pack's index has failed its checksum."""
    _note(vault, number, store, "broken")


def note_damaged(vault: Vault, number: int, store: str, offsets: Iterable[int]) -> None:
    """The files at these offsets have failed their checksums."""
    _note(vault, number, store, "damaged", offsets)


def note_unreadable(vault: Vault, number: int, store: str, offsets: Iterable[int]) -> None:
    """The medium has given an I/O error for the files at these offsets."""
    _note(vault, number, store, "unreadable", offsets)


def note_intact(vault: Vault, number: int, store: str, offsets: Collection[int]) -> None:
    """The files at these offsets have matched their checksums. Call it for a copy that was marked as bad."""
    with vault.catalog.writing() as tx:
        packs.remove_damage(tx, number, store, offsets)


def _note(vault: Vault, number: int, store: str, state: CopyState, offsets: Iterable[int] = ()) -> None:
    with vault.catalog.writing() as tx:
        packs.add_damage(tx, number, store, state, offsets)
