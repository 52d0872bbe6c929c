"""Read files out of packs. No byte passes unchecked; a bad copy is marked and the next one is tried."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from operator import attrgetter

from msgspec.structs import replace

from longhold.catalog import repacks
from longhold.errors import Damaged, ObjectMissing, Offline, StoreError, StoreUnavailable
from longhold.format.digests import Sha256
from longhold.format.index import decode_index, pieced_together
from longhold.format.layout import pack_key
from longhold.format.records import PackAdded, PackRepacked
from longhold.model import Consumer, Entry, Pack
from longhold.packio.copy_states import note_damaged, note_intact, note_missing, note_unreadable
from longhold.repository import Repository
from longhold.stores.base import Store

# Small files are fetched together, over gaps of up to this share of the store's span.
_GAP_SHARE = 16

PURGED = "it was deleted and purged while it was being read"
_NO_COPY = "no store in the settings is known to have its pack; `longhold rebuild` looks again"


class OnTape(Offline):
    def __init__(self, message: str, packs: Sequence[int], store: str | None = None) -> None:
        """With a `store`, no other will do."""
        super().__init__(message)
        self.store = store
        self.packs = packs


def read_files(
    repo: Repository, number: int, files: Sequence[Entry], consume: Consumer
) -> list[tuple[Entry, str]]:
    """Hand on `files`, which lie in this pack in order of offset. Returns those that no copy has, and why.

    A purge or repair may have replaced the pack since the files were looked up. Its successor is read then.
    """
    reading, tried = _Reading(repo, files, consume), set[int | None]()
    while reading.left and (current := pack_in_use(repo, number)) not in tried:
        tried.add(current)
        if current != number:
            reading.from_successor(current)
        if reading.left:  # The copies of a retired pack stay for a while, and still have the purged files.
            reading.from_pack(number, [(file, file) for file in reading.left.values()])
    return reading.lost()


def pack_in_use(repo: Repository, number: int) -> int | None:
    """The pack itself, or the one that has replaced it. None if a purge has left nothing of it."""
    with repo.catalog.reading() as tx:
        if not repacks.retired_among(tx, [number]):
            return number
        return repacks.in_place_of(tx, repacks.origin_of(tx, number))


def moved_into(repo: Repository, successor: int, files: Iterable[Entry]) -> list[tuple[Entry, Entry]]:
    """Each of the files that the successor has, with an entry that says where it lies there."""
    stored, copies = repo.locate(successor)
    if not stored:
        return []
    try:
        offsets = _offsets_by_digest(stored.pack, tuple(repo.stores[copy.store] for copy in copies))
    except Offline as error:
        raise OnTape(str(error), [successor]) from error
    return [
        (file, replace(file, pack=successor, content_pack=None, offset=offsets[file.sha256]))
        for file in files
        if file.sha256 in offsets
    ]


@lru_cache(maxsize=2)  # An open file asks again for each range that it reads.
def _offsets_by_digest(pack: Pack, stores: tuple[Store, ...]) -> dict[bytes | None, int]:
    """Files are found by content, as another file may now lie at the offset of one that was purged."""
    return {line.sha256: line.offset for line in read_index(stores, pack) if line.is_packed}


class _Reading:
    """The files that are still to be handed on, and what has gone wrong so far."""

    def __init__(self, repo: Repository, files: Sequence[Entry], consume: Consumer) -> None:
        self.left = {id(file): file for file in files}
        self._repo = repo
        self._consume = consume
        self._reasons: dict[int, str] = defaultdict(lambda: _NO_COPY)
        self._purged: set[int] = set()
        self._outage: BaseException | None = None

    def from_successor(self, successor: int | None) -> None:
        try:
            moved = moved_into(self._repo, successor, self.left.values()) if successor else []
        except StoreUnavailable as outage:
            self._note_outage(outage)
        except Damaged as error:
            self._reasons |= dict.fromkeys(self.left, str(error))
        else:
            self._purged = self.left.keys() - {id(file) for file, _ in moved}
            if successor and moved:
                self.from_pack(successor, moved)

    def from_pack(self, number: int, pairs: list[tuple[Entry, Entry]]) -> None:
        """Each pair is a file as the caller knows it, and as it lies in this pack."""
        known = {id(placed): file for file, placed in pairs}
        files = sorted((placed for _, placed in pairs), key=attrgetter("offset"))

        def consume(placed: Entry, chunks: Iterable[bytes | memoryview]) -> None:
            self._consume(known[id(placed)], chunks)

        stored, copies = self._repo.locate(number)
        for copy in copies:
            if not files or not stored:
                break
            try:
                files, why = read_from_copy(self._repo, number, stored.pack, copy.store, files, consume)
                self._reasons |= {id(known[id(placed)]): why for placed in files}
            except _CutOff as cut_off:
                files, outage = cut_off.unread, cut_off.__cause__
                self._note_outage(OnTape(str(outage), [number]) if isinstance(outage, Offline) else outage)
        for key in known.keys() - set(map(id, files)):
            del self.left[id(known[key])]

    def lost(self) -> list[tuple[Entry, str]]:
        if self._outage and self.left.keys() - self._purged:
            raise self._outage
        return [
            (one, PURGED if key in self._purged else self._reasons[key]) for key, one in self.left.items()
        ]

    def _note_outage(self, outage: BaseException | None) -> None:
        """A recall is preferred to a wait for a store that is down."""
        if not isinstance(self._outage, OnTape):
            self._outage = outage


def read_from_copy(
    repo: Repository, number: int, pack: Pack, store: str, files: Sequence[Entry], consume: Consumer
) -> tuple[list[Entry], str]:
    """Like `read_files`, from one store. Returns the files that it could not give, and why."""
    reader = CopyReader(repo.stores[store], pack)
    try:
        reader.read(files, consume)
    except StoreUnavailable as error:
        _record(repo, number, store, reader)
        raise _CutOff(str(error), reader.failed + list(files[reader.passed :])) from error
    except ObjectMissing as error:
        note_missing(repo, number, store)
        return reader.failed + list(files[reader.passed :]), str(error)
    _record(repo, number, store, reader)
    return reader.failed, reader.reason


def _record(repo: Repository, number: int, store: str, reader: "CopyReader") -> None:
    unreadable = {file.offset for file in reader.unreadable}
    if damaged := {file.offset for file in reader.failed} - unreadable:
        note_damaged(repo, number, store, damaged)
    if unreadable:
        note_unreadable(repo, number, store, unreadable)
    clear_marks(repo, number, store, reader.intact)


def clear_marks(repo: Repository, number: int, store: str, intact: Collection[int]) -> None:
    """The files at these offsets have matched their checksums. The catalog is written only if need be."""
    for copy in repo.locate(number)[1]:
        if copy.store == store and (marked := list(filter(copy.lacks, intact))):
            note_intact(repo, number, store, marked)


class _CutOff(StoreUnavailable):
    def __init__(self, message: str, unread: list[Entry]) -> None:
        super().__init__(message)
        self.unread = unread


class CopyReader:
    """Reads from one copy of a pack, and keeps count of how far it got."""

    def __init__(self, store: Store, pack: Pack) -> None:
        self.failed: list[Entry] = []
        self.unreadable: list[Entry] = []  # Those of `failed` for which the store gave an error.
        self.intact: set[int] = set()  # The offsets of the files that have matched their checksums.
        self.passed = 0
        self.reason = f"its copy in the store '{store.name}' is damaged (pack {pack.id})"
        self._store = store
        self._key = pack_key(pack.id)

    def read(self, files: Sequence[Entry], consume: Consumer) -> None:
        for span in _spans(files, self._store.span):
            if len(span) > 1 and (content := self._fetch(span)) is not None:
                start = span[0].offset
                for file in span:
                    part = content[file.offset - start : file.offset - start + file.size]
                    if hashlib.sha256(part).digest() == file.sha256:
                        self.intact.add(file.offset)
                        consume(file, (part,))
                    else:
                        self.failed.append(file)
                    self.passed += 1
            else:
                for file in span:
                    self._read_alone(file, consume)
                    self.passed += 1

    def _fetch(self, span: list[Entry]) -> memoryview | None:
        start = span[0].offset
        try:
            return memoryview(self._store.read_all(self._key, start, span[-1].offset + span[-1].size - start))
        except ObjectMissing:
            raise
        except StoreError:
            return None  # One bad sector must not cost the files beside it.

    def _read_alone(self, file: Entry, consume: Consumer) -> None:
        try:
            consume(file, self._checked(file))
        except ObjectMissing:
            raise
        except Damaged:
            self.failed.append(file)
        except StoreError as error:
            self.failed.append(file)
            self.unreadable.append(file)
            self.reason = str(error)

    def _checked(self, file: Entry) -> Iterator[bytes]:
        digest = Sha256(file.size)
        for chunk in self._store.read(self._key, file.offset, file.size):
            digest.update(chunk)
            yield chunk
        if digest.digest() != file.sha256:
            raise Damaged(self.reason)
        self.intact.add(file.offset)


def _spans(files: Sequence[Entry], limit: int) -> Iterator[list[Entry]]:
    span: list[Entry] = []
    start = end = 0
    for file in files:
        if span and (file.offset - end > limit // _GAP_SHARE or file.offset + file.size - start > limit):
            yield span
            span = []
        if not span:
            start = file.offset
        span.append(file)
        end = file.offset + file.size
    if span:
        yield span


def read_entries(stores: Iterable[Store], change: PackAdded | PackRepacked) -> list[Entry]:
    """The index of the record's pack, with the present numbers of the packs that its hard links lead to."""
    listed, renumbered = read_index(stores, change.pack), dict(change.renumbered or ())
    for place, entry in enumerate(listed if renumbered else ()):
        if entry.content_pack in renumbered:
            entry.content_pack = renumbered[entry.content_pack]
            listed[place] = entry if entry.content_pack else Entry(entry.path, "deleted")
    return listed


def read_index(stores: Iterable[Store], pack: Pack) -> list[Entry]:
    """From the first store that has it whole, or else from the parts of all. Else raises `Damaged`."""
    reason, variants = f"no store has pack {pack.id}", []
    outage: StoreUnavailable | None = None
    for store in stores:
        try:
            variants.append(store.read_all(pack_key(pack.id), pack.index_offset, pack.index_size))
            return decode_index(pack, variants[-1])
        except ObjectMissing:
            continue
        except StoreUnavailable as error:
            outage = outage or error
        except (Damaged, StoreError) as error:
            reason = str(error)
    if variants[1:] and (whole := pieced_together(pack, variants)):
        return decode_index(pack, whole)
    raise outage or Damaged(reason)
