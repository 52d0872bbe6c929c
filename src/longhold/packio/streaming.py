"""The rules for a download, whose receiver takes each chunk of a file as it comes."""

from collections.abc import Iterator

from longhold.catalog import tiers
from longhold.errors import Conflict
from longhold.model import Entry
from longhold.packio.content import pack_of
from longhold.packio.reader import MAX_BUFFERED_SIZE, PackReader
from longhold.repository import Repository

_USE_INTERVAL = 60 * 10**6  # Microseconds.


def stream(repo: Repository, file: Entry, wanted: range) -> Iterator[bytes]:
    """Return the chunks of a range of the file, and count that as a use of its pack."""
    note_use(repo, pack_of(file))
    return PackReader(repo).read_range(file, wanted)


def is_checked(file: Entry, wanted: range) -> bool:
    """Return whether `stream` compares this range with a checksum."""
    return file.size <= MAX_BUFFERED_SIZE or len(wanted) == file.size


def check_may_resume(repo: Repository, file: Entry) -> None:
    """Raise if the client may have got bad bytes, to which a resumed download would add good ones."""
    copies = repo.locate(pack_of(file))[1] if file.size > MAX_BUFFERED_SIZE else ()
    if any(file.offset in copy.damaged_offsets for copy in copies):
        hint = "Delete the part that you have downloaded, and download the file again from the beginning."
        raise Conflict("the download cannot be resumed, because one of this file's copies is damaged", hint)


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
