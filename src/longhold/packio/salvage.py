"""Put together the best that the copies of a pack still give, when none of them is whole.

The result has the layout of the pack, so that each file lies at its usual offset. A file that no copy has
whole keeps what bytes are left of it, with zeros where nothing can be read.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from longhold.catalog.packs import Copy, StoredPack
from longhold.errors import Damaged, ObjectMissing, StoreError
from longhold.packio.indexes import packed_files, read_index
from longhold.packio.pack_object import pack_object
from longhold.repository import Repository
from longhold.stores.base import CHUNK_SIZE, Store

_SECTOR = 4096


class _Piece(NamedTuple):
    start: int
    end: int
    store: str


class Salvage:
    def __init__(self, repo: Repository, stored: StoredPack, copies: Sequence[Copy], target: str) -> None:
        """The `copies` must just have been read, and none may be missing. They may include the target's."""
        self._repo = repo
        self._pack = stored.pack
        # Headers come from a copy with a sound index. A lost file stays as the target has it.
        self._soundest = min(copies, key=lambda copy: (not copy.has_index, len(copy.damaged_offsets)))
        self._copies = sorted(copies, key=lambda copy: (copy.store != target, copy != self._soundest))
        self.files = packed_files(repo, stored, repo.stores[self._soundest.store])
        self._lost = frozenset.intersection(*(copy.damaged_offsets for copy in copies))

    def has_all_that_is_left(self, result: Copy) -> bool:
        """Return whether the new copy has every file that any copy has, and the index if any has that."""
        has_lost_index = self._soundest.has_index and not result.has_index
        return result.damaged_offsets <= self._lost and not has_lost_index

    def chunks(self) -> Iterator[bytes]:
        for name, group in groupby(self._pieces(), key=lambda piece: piece.store):
            run = list(group)
            yield from self._read(self._repo.stores[name], run[0].start, run[-1].end)

    def _pieces(self) -> Iterator[_Piece]:
        position = 0
        for file in sorted(self.files, key=lambda file: file.offset):
            source = next((copy for copy in self._copies if not copy.lacks(file.offset)), self._copies[0])
            yield _Piece(position, file.offset, self._soundest.store)
            yield _Piece(file.offset, position := file.offset + file.size, source.store)
        yield _Piece(position, self._pack.index_offset, self._soundest.store)
        yield _Piece(self._pack.index_offset, self._pack.size, self._store_with_index())

    def _store_with_index(self) -> str:
        for copy in (self._soundest, *self._copies):
            with suppress(Damaged):
                read_index([self._repo.stores[copy.store]], self._pack, heal=False)
                return copy.store
        return self._copies[0].store

    def _read(self, store: Store, start: int, end: int, step: int = 4 * CHUNK_SIZE) -> Iterator[bytes]:
        """Read a range in steps.

        After an I/O error, read sector by sector and fill the bad ones with zeros.
        """
        for boundary in range(start - start % step, end, step):
            position = max(boundary, start)
            size = min(boundary + step, end) - position
            try:
                yield pack_object(store, self._pack.id).read_all(position, size).ljust(size, b"\0")
            except StoreError as error:
                if step == _SECTOR or isinstance(error, ObjectMissing):
                    yield bytes(size)
                else:
                    yield from self._read(store, position, position + size, _SECTOR)
