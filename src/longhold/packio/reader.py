"""Read the checked bytes of files from the best copy. A bad copy is marked, and the next one is tried."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from longhold.catalog import repacks
from longhold.catalog.packs import Copy
from longhold.errors import Damaged, LongholdError, NotFound, Offline, StoreUnavailable
from longhold.format.checksums import checked
from longhold.model import Consumer, Entry, Pack
from longhold.packio.content import ContentRef, content_of, group_by_pack, pack_of
from longhold.packio.copy_reader import CopyReader, Located, ReadError
from longhold.packio.indexes import read_index
from longhold.packio.pack_object import PackObject
from longhold.repository import Repository
from longhold.stores.base import Store
from longhold.util.names import show

# A file of up to this size is read into memory and checked before any of its bytes is handed out.
MAX_BUFFERED_SIZE = 4 * 2**20

_PURGED = "the file was deleted and purged while it was being read"
_NO_COPY = (
    "none of the stores in the settings is known to have the file. To search the stores again, rebuild the "
    "catalog (`longhold rebuild`)"
)
_NO_GOOD_COPY = "no good copy of the file is left"


class OnTape(Offline):
    """These packs must be recalled. If a `store` is given, they must be recalled in that store."""

    def __init__(self, message: str, packs: Sequence[int], store: str | None = None) -> None:
        super().__init__(message)
        self.store = store
        self.packs = packs


class PackReader:
    def __init__(self, repo: Repository) -> None:
        self._repo = repo

    def read_files(self, files: Iterable[Entry], consume: Consumer) -> list[tuple[Entry, str]]:
        """Pass each file's bytes to `consume`. Return the files that no copy has, each with the reason.

        If a large file fails its checksum, its chunks raise an error after the last one, and `consume` is
        called again with the chunks of the next copy. If a file may be in a copy that cannot be read now,
        this raises `OnTape` or `StoreUnavailable`.
        """
        lost = []
        for number, group in group_by_pack(files).items():
            search = _CopySearch(self._repo, number, group)
            for candidate in search:
                reader = CopyReader(candidate.source)
                search.note_result(candidate, reader, reader.read_files(candidate.files, consume))
            lost += search.lost()
        return lost

    def read_range(self, file: Entry, wanted: range) -> Iterator[bytes]:
        """Return the chunks of a range of the file. Raise at once if no copy can be read.

        A large file is checked only if all of it is wanted, and raises before its last chunk if it is wrong.
        """
        if file.size > MAX_BUFFERED_SIZE:
            chunks = _LargeRead(self._repo, file, wanted).chunks()
            return chain([next(chunks)], chunks)
        found = []
        for _, reason in self.read_files([file], lambda _, chunks: found.append(b"".join(chunks))):
            raise _purged(file) if reason == _PURGED else Damaged(f"{_NO_GOOD_COPY}: {reason}")
        return iter([found[0][wanted.start : wanted.stop]])

    def check_files(
        self, files: Iterable[Entry], store: Store, advance: Callable[[int], None]
    ) -> dict[ContentRef, ReadError]:
        """Read the files from this store alone, and return the error for each one that it cannot give."""
        errors: dict[ContentRef, ReadError] = {}
        for number, group in group_by_pack(files).items():
            stored = self._repo.locate(number)[0]
            assert stored
            reader = CopyReader(PackObject(store, stored.pack.id))
            distinct = {content_of(file): file for file in group}
            failed = reader.read_files(list(distinct.items()), discarding(advance))
            reader.record(self._repo, number)
            errors |= dict.fromkeys((ref for ref, _ in failed), reader.error)
        return errors


def discarding(advance: Callable[[int], None] = lambda _: None) -> Consumer:
    """Return a consumer that only reads the chunks to their end, so that they are checked."""

    def consume(_: Entry, chunks: Iterable[bytes | memoryview]) -> None:
        for chunk in chunks:
            advance(len(chunk))

    return consume


class _Candidate(NamedTuple):
    """A copy to try, and the files that are still wanted from it."""

    number: int
    copy: Copy
    source: PackObject
    files: list[Located]


class _CopySearch:
    """Yields the copies that may have some files of one pack, best first, until all files have been read.

    A purge or repair may have replaced the pack since the files were looked up, and may do so during the
    read. The successor is then tried first. The caller reports on each candidate with `note_result`.
    """

    def __init__(self, repo: Repository, number: int, files: Sequence[Entry]) -> None:
        self.read_error: LongholdError | None = None  # The latest I/O error, or a successor's bad index.
        self._repo = repo
        self._number = number
        # These three are keyed by the identity of the entry.
        self._unread = {id(file): (content_of(file), file) for file in files}
        self._reasons: dict[int, str] = {}
        self._purged: set[int] = set()
        self._outage: StoreUnavailable | None = None

    def __iter__(self) -> Iterator[_Candidate]:
        tried: set[int | None] = set()
        while self._unread and (current := self._pack_in_use()) not in tried:
            tried.add(current)
            if current != self._number:
                yield from self._copies(self._follow(current))
            # The copies of a retired pack stay for a while, and still have the purged files.
            yield from self._copies(list(self._unread.values()))

    def note_result(self, candidate: _Candidate, reader: CopyReader, failed: Sequence[Located]) -> None:
        """Record what the reader has found. All of the candidate's files but `failed` have been read."""
        reader.record(self._repo, candidate.number)
        reasons = dict.fromkeys((id(file) for _, file in failed), str(reader.error))
        self._reasons |= reasons
        if not failed and len(candidate.files) == len(self._unread):
            self._unread.clear()
        else:
            for key in {id(file) for _, file in candidate.files} - reasons.keys():
                self._unread.pop(key, None)
        if isinstance(reader.store_error, StoreUnavailable):
            self._note_outage(reader.store_error, candidate.number)
        elif reader.store_error and not reader.is_cut_off:
            self.read_error = reader.store_error

    def lost(self) -> list[tuple[Entry, str]]:
        """Return each unread file with the reason. Raise if a copy that is out of reach may have one."""
        if self._outage and self._unread.keys() - self._purged:
            raise self._outage
        return [
            (file, _PURGED if key in self._purged else self._reasons.get(key, _NO_COPY))
            for key, (_, file) in self._unread.items()
        ]

    def _copies(self, files: list[Located]) -> Iterator[_Candidate]:
        if not files:
            return
        stored, copies = self._repo.locate(files[0][0].pack)
        # A copy in which all these files have failed before is tried last.
        copies.sort(key=lambda copy: all(ref.offset in copy.damaged_offsets for ref, _ in files))
        for copy in copies:
            if not stored or not files:
                return
            source = PackObject(self._repo.stores[copy.store], stored.pack.id)
            yield _Candidate(stored.number, copy, source, files)
            files = [located for located in files if id(located[1]) in self._unread]

    def _pack_in_use(self) -> int | None:
        """Return the pack itself or the one that has replaced it, or None if a purge has left nothing."""
        with self._repo.catalog.reading() as tx:
            if not repacks.retired_among(tx, [self._number]):
                return self._number
            return repacks.in_place_of(tx, repacks.origin_of(tx, self._number))

    def _follow(self, successor: int | None) -> list[Located]:
        """Return the places of the unread files in the successor. A file that it lacks has been purged."""
        stored, copies = self._repo.locate(successor) if successor else (None, [])
        moved = []
        if stored:
            try:
                stores = tuple(self._repo.stores[copy.store] for copy in copies)
                offsets = _offsets_by_digest(stored.pack, stores)
            except StoreUnavailable as outage:
                self._note_outage(outage, stored.number)
                return []
            except Damaged as error:
                self.read_error = error
                self._reasons |= dict.fromkeys(self._unread, str(error))
                return []
            moved = [
                (ContentRef(stored.number, offsets[ref.sha256], ref.size, ref.sha256), file)
                for ref, file in self._unread.values()
                if ref.sha256 in offsets
            ]
        self._purged = self._unread.keys() - {id(file) for _, file in moved}
        return sorted(moved, key=lambda located: located[0].offset)

    def _note_outage(self, outage: StoreUnavailable, number: int) -> None:
        if not isinstance(self._outage, OnTape):  # A recall is better than a wait for a store that is down.
            self._outage = OnTape(str(outage), [number]) if isinstance(outage, Offline) else outage


@lru_cache(maxsize=2)  # An open file asks again for each range that it reads.
def _offsets_by_digest(pack: Pack, stores: tuple[Store, ...]) -> dict[bytes | None, int]:
    """Find files by their content, because another file may now lie at the offset of a purged one."""
    return {line.sha256: line.offset for line in read_index(stores, pack) if line.is_packed}


class _LargeRead:
    """Streams a range of a large file. If a copy fails on the way, the next one continues from that byte."""

    def __init__(self, repo: Repository, file: Entry, wanted: range) -> None:
        self._repo = repo
        self._file = file
        self._wanted = wanted
        self._used: dict[tuple[ContentRef, str], PackObject] = {}  # The copies that have given bytes.
        self._has_given_up = False

    def chunks(self) -> Iterator[bytes]:
        digest = self._file.sha256 if len(self._wanted) == self._file.size else None
        try:
            yield from checked(self._unchecked_chunks(), len(self._wanted), digest)
        except Damaged:
            if self._has_given_up:
                raise
            if store := self._record_checksum(has_matched=False):
                raise Damaged(f"the file's copy in the store '{store}' is damaged") from None
            raise Damaged("one of the copies that the file was read from is damaged") from None
        if digest:
            self._record_checksum(has_matched=True)

    def _unchecked_chunks(self) -> Iterator[bytes]:
        position, stop = self._wanted.start, self._wanted.stop
        search = _CopySearch(self._repo, pack_of(self._file), [self._file])
        for candidate in search:
            ref, reader = candidate.files[0][0], CopyReader(candidate.source)
            # A range has no checksum, so a copy in which the file has failed before is first read in full.
            is_suspect = ref.offset in candidate.copy.damaged_offsets
            failed_again = is_suspect and reader.read_files(candidate.files, discarding())
            if not failed_again:
                reader.record(self._repo, candidate.number)
                reader = CopyReader(candidate.source)
                for chunk in reader.read_range(ref, position, stop):
                    self._used[ref, reader.store_name] = candidate.source
                    position += len(chunk)
                    yield chunk
                if position == stop and not reader.store_error:
                    return
            search.note_result(candidate, reader, candidate.files)
        self._has_given_up = True
        ((_, reason),) = search.lost()
        raise _purged(self._file) if reason == _PURGED else search.read_error or Damaged(_NO_GOOD_COPY)

    def _record_checksum(self, has_matched: bool) -> str | None:
        """If one copy has given all the bytes, record the result for it and return the name of its store."""
        if len(self._used) != 1:
            return None
        (((ref, store), source),) = self._used.items()
        reader = CopyReader(source)
        (reader.intact if has_matched else reader.damaged).add(ref.offset)
        reader.record(self._repo, ref.pack)
        return store


def _purged(file: Entry) -> NotFound:
    return NotFound(f"{show(file.path)} cannot be read: {_PURGED}")
