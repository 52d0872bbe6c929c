"""Read a file for a download, and keep the cache informed of which packs are in use."""

from collections.abc import Iterator

from longhold.catalog import tiers
from longhold.model import Entry
from longhold.packio.content import pack_of
from longhold.packio.reader import PackReader
from longhold.repository import Repository

_USE_INTERVAL = 60 * 10**6  # Microseconds.


def stream(repo: Repository, file: Entry, wanted: range) -> Iterator[bytes]:
    """Return the chunks of a range of the file, and count that as a use of its pack."""
    if not file.is_in_nlds:
        note_use(repo, pack_of(file))
    return PackReader(repo).read_range(file, wanted)


def note_use(repo: Repository, number: int) -> None:
    """Update the time by which a cache chooses what to evict.

    It is written at most once a minute, or a reader of many small ranges would queue with the writers.
    """
    if not repo.policy.cache:
        return
    with repo.catalog.reading() as tx:
        if abs(tiers.microseconds() - tiers.last_use(tx, number)) < _USE_INTERVAL:
            return
    with repo.catalog.writing() as tx:
        tiers.touch(tx, [number])
