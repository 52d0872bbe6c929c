"""Record what a reader has learned about one copy of a pack.

Only a failed checksum, or a store's definite "no such object", is damage. An I/O error makes the copy
unreadable, which a repair mends but which never counts as a loss. An outage or a refusal is not recorded.
"""

from collections.abc import Collection, Iterable

from longhold.catalog import packs
from longhold.model import CopyState
from longhold.repository import Repository


def note_missing(repo: Repository, number: int, store: str) -> None:
    _note(repo, number, store, "missing")


def note_broken(repo: Repository, number: int, store: str) -> None:
    """The pack's index has failed its checksum."""
    _note(repo, number, store, "broken")


def note_damaged(repo: Repository, number: int, store: str, offsets: Iterable[int]) -> None:
    """The files at these offsets have failed their checksums."""
    _note(repo, number, store, "damaged", offsets)


def note_unreadable(repo: Repository, number: int, store: str, offsets: Iterable[int]) -> None:
    """The medium has given an I/O error for the files at these offsets."""
    _note(repo, number, store, "unreadable", offsets)


def note_intact(repo: Repository, number: int, store: str, offsets: Collection[int]) -> None:
    """The files at these offsets have matched their checksums. Call it for a copy that was marked as bad."""
    with repo.catalog.writing() as tx:
        packs.remove_damage(tx, number, store, offsets)


def _note(repo: Repository, number: int, store: str, state: CopyState, offsets: Iterable[int] = ()) -> None:
    with repo.catalog.writing() as tx:
        packs.add_damage(tx, number, store, state, offsets)
