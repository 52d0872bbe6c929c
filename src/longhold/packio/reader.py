"""Read the checked bytes of files from the best copy. A bad copy is marked, and the next one is tried.

If no copy has a file whole, the file is healed with the parity and with the good blocks of all copies.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from longhold.catalog import nlds_files, repacks
from longhold.catalog.packs import StoredPack
from longhold.errors import Damaged, LongholdError, NotFound, Offline, StoreAway, StoreError, StoreUnavailable
from longhold.format.checksums import checked
from longhold.model import Consumer, Entry, Pack
from longhold.packio.content import MAX_BUFFERED_SIZE, ContentRef, content_of, group_by_pack, pack_of
from longhold.packio.copy_reader import CopyReader, Located, ReadError
from longhold.packio.indexes import offsets_by_digest
from longhold.packio.nlds_reader import NldsReader
from longhold.packio.offline import OnTape
from longhold.packio.pack_object import CheckedPack, PackObject, pack_object
from longhold.repository import Repository
from longhold.stores.base import Store
from longhold.util.names import show

_PURGED = "the file was deleted and purged while it was being read"
_NO_COPY = (
    "none of the stores in the settings is known to have the file. To search the stores again, rebuild the "
    "catalog (`longhold rebuild`)"
)
_NO_GOOD_COPY = "no good copy of the file is left"


class PackReader:
    def __init__(self, repo: Repository) -> None:
        self._repo = repo
        self.has_healed = False  # Whether `read_files` has given a file that no copy had whole.

    def read_files(
        self, files: Iterable[Entry], consume: Consumer, skip_away: bool = False
    ) -> list[tuple[Entry, str]]:
        """Pass each file's bytes to `consume`. Return the files that no copy has, each with the reason.

        If a large file fails its checksum, its chunks raise an error after the last one, and `consume` is
        called again with the chunks of the next copy, and last with healed chunks. If a file may be in a copy
        that cannot be read now, this raises `OnTape` or `StoreUnavailable`. With `skip_away`, a file that
        only a disconnected removable store may have is returned instead.
        """
        lost = []
        for number, group in group_by_pack(files).items():
            if group[0].is_in_nlds:
                lost += self._read_imported(group, consume, skip_away)
                continue
            search = _CopySearch(self._repo, number, group, then_heal=True)
            for candidate in search:
                reader = CopyReader(candidate.source)
                if candidate.checked:
                    failed = reader.heal_files(candidate.files, candidate.checked, consume)
                    self.has_healed |= _size_of(failed) < _size_of(candidate.files)
                else:
                    failed = reader.read_files(candidate.files, consume)
                search.note_result(candidate, reader, failed)
            lost += search.lost(skip_away)
        return lost

    def read_range(self, file: Entry, wanted: range) -> Iterator[bytes]:
        """Return the chunks of a range of the file. Raise at once if no copy can be read.

        Every chunk is checked before it is given, so the chunks raise before any wrong byte.
        """
        if file.is_in_nlds:
            try:
                return NldsReader(self._repo).read_range(file, wanted)
            except Damaged:
                if not (converted := self._converted(file)):
                    raise
                file = converted
        if file.size <= MAX_BUFFERED_SIZE:
            found = []
            self._read_one(file, lambda _, chunks: found.append(b"".join(chunks)))
            return iter([found[0][wanted.start : wanted.stop]])
        # An empty range asks whether the file can be read. After a failure, only a full read shows that.
        if not wanted and all(map(content_of(file).has_failed_in, self._repo.locate(pack_of(file))[1])):
            self._read_one(file, discarding())
        digest = file.sha256 if len(wanted) == file.size else None
        chunks = checked(_read_large(self._repo, file, wanted), len(wanted), digest)
        return chain([next(chunks)], chunks)

    def _read_imported(
        self, files: list[Entry], consume: Consumer, skip_away: bool
    ) -> list[tuple[Entry, str]]:
        lost, given = [], {}
        for file, why in NldsReader(self._repo).read_files(files, consume):
            if converted := self._converted(file):
                given[id(converted)] = converted, file
            else:
                lost.append((file, why))
        moved = [converted for converted, _ in given.values()]
        failed = self.read_files(moved, lambda one, chunks: consume(given[id(one)][1], chunks), skip_away)
        return lost + [(given[id(one)][1], why) for one, why in failed]

    def _converted(self, file: Entry) -> Entry | None:
        """Return the entry with its place in a pack, if the file was converted since it was looked up."""
        with self._repo.catalog.reading() as tx:
            number = repacks.in_place_of(tx, repacks.origin_of(tx, file.pack))
            known = nlds_files.by_ids(tx, [file.nlds_id]).get(file.nlds_id)
        if not (number and number != file.pack and known and known.size == file.size):
            return None
        stored, copies = self._repo.locate(number)
        assert stored
        offsets = _offsets_by_digest(stored.pack, tuple(self._repo.stores[copy.store] for copy in copies))
        offset = offsets.get(known.sha256)
        return replace(file, pack=number, offset=offset, sha256=known.sha256) if offset else None

    def _read_one(self, file: Entry, consume: Consumer) -> None:
        for _, reason in self.read_files([file], consume):
            raise _purged(file) if reason == _PURGED else Damaged(f"{_NO_GOOD_COPY}: {reason}")

    def check_files(
        self, files: Iterable[Entry], store: Store, advance: Callable[[int], None]
    ) -> dict[ContentRef, ReadError]:
        """Read the files from this store alone, and return the error for each one that it cannot give."""
        errors: dict[ContentRef, ReadError] = {}
        for number, group in group_by_pack(files).items():
            stored = self._repo.locate(number)[0]
            assert stored
            reader = CopyReader(pack_object(store, stored.pack.id))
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

    stored: StoredPack
    source: PackObject
    others: list[PackObject]
    files: list[Located]
    checked: CheckedPack | None = None  # If given, the files are to be read through the parity.


class _CopySearch:
    """Yields the copies that may have some files of one pack, best first, until all files have been read.

    A purge or repair may have replaced the pack since the files were looked up, and may do so during the
    read. The successor is then tried first. The caller reports on each candidate with `note_result`.
    """

    def __init__(self, repo: Repository, number: int, files: Sequence[Entry], then_heal: bool) -> None:
        self.read_error: LongholdError | None = None  # The latest I/O error, or a successor's bad index.
        self._repo = repo
        self._number = number
        self._then_heal = then_heal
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
        reader.record(self._repo, candidate.stored.number)
        reasons = dict.fromkeys((id(file) for _, file in failed), str(reader.error))
        if not candidate.checked:
            self._reasons |= reasons
        if not failed and len(candidate.files) == len(self._unread):
            self._unread.clear()
        else:
            for key in {id(file) for _, file in candidate.files} - reasons.keys():
                self._unread.pop(key, None)
        if isinstance(reader.store_error, StoreUnavailable):
            self._note_outage(reader.store_error, candidate.stored.number)
        elif reader.store_error and not reader.is_cut_off:
            self.read_error = reader.store_error

    def lost(self, skip_away: bool = False) -> list[tuple[Entry, str]]:
        """Return each unread file with the reason. Raise if a copy that is out of reach may have one."""
        if self._outage and self._unread.keys() - self._purged:
            if not (skip_away and isinstance(self._outage, StoreAway)):
                raise self._outage
            self._reasons |= dict.fromkeys(
                self._unread, f"no connected store has a good copy, and {self._outage}"
            )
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
        sources = [pack_object(self._repo.stores[copy.store], stored.pack.id) for copy in copies if stored]
        for source in sources:
            if stored and (files := self._still_unread(files)):
                yield _Candidate(stored, source, [one for one in sources if one is not source], files)
        for source in sources if self._then_heal else ():
            if stored and (files := self._still_unread(files)):
                candidate = _Candidate(stored, source, [one for one in sources if one is not source], files)
                if checked := self._checked(candidate):
                    yield candidate._replace(checked=checked)

    def _still_unread(self, files: list[Located]) -> list[Located]:
        return [located for located in files if id(located[1]) in self._unread] if self._unread else []

    def _checked(self, candidate: _Candidate) -> CheckedPack | None:
        try:
            return candidate.source.checked(candidate.stored.pack, candidate.others)
        except StoreUnavailable as outage:
            self._note_outage(outage, candidate.stored.number)
        except StoreError:
            pass  # The plain read of this copy has failed too, and has recorded the reason.
        return None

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
        if self._outage and isinstance(outage, StoreAway):
            return
        if not isinstance(self._outage, OnTape):  # A recall is better than a wait for a store that is down.
            self._outage = OnTape(str(outage), [number]) if isinstance(outage, Offline) else outage


@lru_cache(maxsize=2)  # An open file asks again for each range that it reads.
def _offsets_by_digest(pack: Pack, stores: tuple[Store, ...]) -> dict[bytes | None, int]:
    """Find files by their content, because another file may now lie at the offset of a purged one."""
    return offsets_by_digest(stores, pack)


def _read_large(repo: Repository, file: Entry, wanted: range) -> Iterator[bytes]:
    """Stream a range of a large file. If a copy fails on the way, the next one continues from that byte."""
    position, search = wanted.start, _CopySearch(repo, pack_of(file), [file], then_heal=False)
    for candidate in search:
        reader, ((ref, _),) = CopyReader(candidate.source), candidate.files
        for chunk in reader.read_range(ref, position, wanted.stop, candidate.stored.pack, candidate.others):
            position += len(chunk)
            yield chunk
        if position == wanted.stop and not reader.store_error:
            reader.record(repo, candidate.stored.number)
            return
        search.note_result(candidate, reader, candidate.files)
    ((_, reason),) = search.lost()
    raise _purged(file) if reason == _PURGED else search.read_error or Damaged(f"{_NO_GOOD_COPY}: {reason}")


def _size_of(files: Iterable[Located]) -> int:
    return sum(ref.size for ref, _ in files)


def _purged(file: Entry) -> NotFound:
    return NotFound(f"{show(file.path)} cannot be read: {_PURGED}")
