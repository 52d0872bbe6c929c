"""Read one file, or a range of it, for a reader who takes each chunk as it comes."""

from collections import deque
from collections.abc import Iterator
from itertools import chain

from longhold.catalog import tiers
from longhold.errors import (
    Conflict,
    Damaged,
    LongholdError,
    NotFound,
    ObjectMissing,
    Offline,
    StoreError,
    StoreUnavailable,
)
from longhold.format.digests import checked
from longhold.format.layout import pack_key
from longhold.model import Entry
from longhold.packio.copy_states import note_damaged, note_missing, note_unreadable
from longhold.packio.reader import (
    PURGED,
    OnTape,
    clear_marks,
    moved_into,
    pack_in_use,
    read_files,
    read_from_copy,
)
from longhold.repository import Repository
from longhold.util.names import show

# Up to this size a file is checked before its first byte leaves.
CHECKED_FIRST = 4 * 2**20
_NOTED_EVERY = 60 * 10**6  # Microseconds.


def is_checked(file: Entry, wanted: range) -> bool:
    return file.size <= CHECKED_FIRST or len(wanted) == file.size


def stream(repo: Repository, file: Entry, wanted: range) -> Iterator[bytes]:
    """Raises at once if no copy can be read. A large file that is damaged raises before its last chunk."""
    note_use(repo, file.location[0])
    if file.size <= CHECKED_FIRST:
        return iter([_whole(repo, file)[wanted.start : wanted.stop]])
    chunks = _LargeFile(repo, file, wanted).chunks()
    return chain([next(chunks)], chunks)


def check_may_resume(repo: Repository, file: Entry) -> None:
    """Clients resume by themselves, and would join good bytes to the bad ones that they have."""
    copies = repo.locate(file.location[0])[1] if file.size > CHECKED_FIRST else ()
    if any(file.offset in one.damaged_offsets for one in copies):
        hint = "Discard what you have of it, and download it from its start."
        raise Conflict("a copy of this file is damaged, so a download of it cannot be resumed", hint)


def note_use(repo: Repository, number: int) -> None:
    """Only now and then, as a reader of many small ranges would otherwise queue with the writers."""
    if not repo.policy.cache:
        return
    with repo.catalog.reading() as tx:
        if abs(tiers.clock() - tiers.last_use(tx, number)) < _NOTED_EVERY:
            return
    with repo.catalog.writing() as tx:
        tiers.touch(tx, [number])


def _whole(repo: Repository, file: Entry) -> bytes:
    found = []
    for _, why in read_files(
        repo, file.location[0], [file], lambda _, chunks: found.append(b"".join(chunks))
    ):
        raise _purged(file) if why == PURGED else Damaged(f"no good copy of the file is left: {why}")
    return found[0]


def _purged(file: Entry) -> NotFound:
    return NotFound(f"{show(file.path)} cannot be read: {PURGED}")


class _LargeFile:
    """When a copy fails or is removed in the middle of the read, the next copy goes on from that byte."""

    def __init__(self, repo: Repository, file: Entry, wanted: range) -> None:
        self._repo = repo
        self._file = file
        self._wanted = wanted
        self._sources: set[tuple[int, str, int]] = set()  # Pack, store and offset of each copy read.
        self._fault: LongholdError = Damaged("no good copy of the file is left")

    def chunks(self) -> Iterator[bytes]:
        digest = self._file.sha256 if len(self._wanted) == self._file.size else None
        try:
            yield from checked(self._unchecked(), len(self._wanted), digest)
        except Damaged as error:
            if error is self._fault:
                raise
            if len(self._sources) != 1:
                raise Damaged("one of the copies that the file was read from is damaged") from None
            ((number, store, offset),) = self._sources
            note_damaged(self._repo, number, store, [offset])
            raise Damaged(f"the file's copy in the store '{store}' is damaged") from None
        if digest and len(self._sources) == 1:
            ((number, store, offset),) = self._sources
            clear_marks(self._repo, number, store, [offset])

    def _unchecked(self) -> Iterator[bytes]:
        position, stop = self._wanted.start, self._wanted.stop
        for number, store, key, offset in self._copies():
            try:
                for chunk in self._repo.stores[store].read(key, offset + position, stop - position):
                    self._sources.add((number, store, offset))
                    position += len(chunk)
                    yield chunk
            except ObjectMissing:
                note_missing(self._repo, number, store)
            except StoreError as error:
                note_unreadable(self._repo, number, store, [offset])
                self._note(error, number)
            except StoreUnavailable as error:
                self._note(error, number)
            else:
                if position == stop:
                    return
                note_damaged(self._repo, number, store, [offset])  # The copy ends too early.
        raise self._fault

    def _copies(self) -> Iterator[tuple[int, str, str, int]]:
        """Pack, store, key and offset of each copy that may have the file, the most promising first."""
        repo = self._repo
        for file in self._places():
            number = file.location[0]
            stored, copies = repo.locate(number)
            if not stored:
                continue
            for copy in sorted(copies, key=lambda one: file.offset in one.damaged_offsets):
                # A part of a file has no checksum, so a copy that has failed before is first read in full.
                if file.offset in copy.damaged_offsets:
                    try:
                        failed, _ = read_from_copy(
                            repo, number, stored.pack, copy.store, [file], lambda _, c: deque(c, 0).clear()
                        )
                    except StoreUnavailable as error:
                        self._note(error.__cause__ if isinstance(error.__cause__, Offline) else error, number)
                        continue
                    if failed:
                        continue
                yield number, copy.store, pack_key(stored.pack.id), file.offset

    def _places(self) -> Iterator[Entry]:
        """The file as it lies in the pack that is in use, and in the one in which it was looked up."""
        number, tried = self._file.location[0], set[int | None]()
        while (current := pack_in_use(self._repo, number)) not in tried:
            tried.add(current)
            if current != number:
                try:
                    moved = moved_into(self._repo, current, [self._file]) if current else []
                except (Damaged, StoreUnavailable) as error:
                    self._note(error, current or number)
                else:
                    self._fault = self._fault if moved else _purged(self._file)
                    yield from (placed for _, placed in moved)
            yield self._file

    def _note(self, error: LongholdError, number: int) -> None:
        """A recall is preferred to any other way out."""
        if not isinstance(self._fault, OnTape):
            self._fault = OnTape(str(error), [number]) if isinstance(error, Offline) else error
