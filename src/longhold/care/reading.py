"""Read files out of packs. No byte passes unchecked; a bad copy is marked and the next one is tried."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence

from longhold.care.vault import Vault
from longhold.catalog import packs
from longhold.errors import Damaged, ObjectMissing, Offline, StoreError, StoreUnavailable
from longhold.model import Entry, Pack
from longhold.pack.digests import Sha256
from longhold.pack.index import decode_index, pieced_together
from longhold.pack.layout import pack_key
from longhold.pack.records import PackAdded, PackRepacked
from longhold.stores.base import Store

# Gets a file's content. The chunks of a large file raise at their end if it is damaged, so whatever
# was made of them must not be published before then.
Consumer = Callable[[Entry, Iterable[bytes | memoryview]], None]

# Small files are fetched together, over gaps of up to this share of the store's span.
_GAP_SHARE = 16


class OnTape(Offline):
    def __init__(self, message: str, packs: Sequence[int], store: str | None = None) -> None:
        """With a `store`, no other will do."""
        super().__init__(message)
        self.store = store
        self.packs = packs


def read_files(
    vault: Vault, number: int, files: Sequence[Entry], consume: Consumer
) -> list[tuple[Entry, str]]:
    """Hand on `files`, which lie in this pack in order of offset. Returns those that no copy has, and why."""
    stored, copies = vault.locate(number)
    reason = "no store in the settings is known to have its pack; `longhold rebuild` looks again"
    outage = offline = None
    for copy in copies:
        if not files or not stored:
            break
        try:
            files, reason = read_from_copy(vault, number, stored.pack, copy.store, files, consume)
        except _CutOff as cut_off:
            files, outage = cut_off.unread, cut_off.__cause__
        if isinstance(outage, Offline):
            offline = outage
    if files and offline:
        raise OnTape(str(offline), [number])
    if files and outage:
        raise outage
    return [(file, reason) for file in files]


def read_from_copy(
    vault: Vault, number: int, pack: Pack, store: str, files: Sequence[Entry], consume: Consumer
) -> tuple[list[Entry], str]:
    """Like `read_files`, from one store. Returns the files that it has lost, and why."""
    reader = CopyReader(vault.stores[store], pack)
    try:
        reader.read(files, consume)
    except StoreUnavailable as error:
        raise _CutOff(str(error), reader.failed + list(files[reader.passed :])) from error
    except ObjectMissing as error:
        with vault.catalog.writing() as tx:
            packs.add_damage(tx, number, store, "missing")
        return reader.failed + list(files[reader.passed :]), str(error)
    if reader.failed:
        with vault.catalog.writing() as tx:
            packs.add_damage(tx, number, store, "damaged", (file.offset for file in reader.failed))
    return reader.failed, reader.reason


class _CutOff(StoreUnavailable):
    def __init__(self, message: str, unread: list[Entry]) -> None:
        super().__init__(message)
        self.unread = unread


class CopyReader:
    """Reads from one copy of a pack, and keeps count of how far it got."""

    def __init__(self, store: Store, pack: Pack) -> None:
        self.failed: list[Entry] = []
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
            self.reason = str(error)

    def _checked(self, file: Entry) -> Iterator[bytes]:
        digest = Sha256(file.size)
        for chunk in self._store.read(self._key, file.offset, file.size):
            digest.update(chunk)
            yield chunk
        if digest.digest() != file.sha256:
            raise Damaged(self.reason)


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
