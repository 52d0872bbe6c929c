"""An encoded object in a store. Its parity file describes the stored bytes, and not the plain ones."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain
from typing import IO

from longhold.encoding.codec import Decoder, encode, max_stored_size, open_decoder
from longhold.errors import Damaged, ObjectMissing, StoreError
from longhold.format.layout import parity_key
from longhold.format.parity import BLOCK, checksums_of
from longhold.parity import stored
from longhold.parity.embedded import TapeDownload
from longhold.parity.healer import Healer
from longhold.parity.sectors import SectorReader
from longhold.stores.base import SentChunks, Store, size_and_adler32

Advance = Callable[[int], None]

# The parity's layout depends on the stored size. That size is estimated from the start of the object.
_SAMPLE_SIZE = 16 * 2**20


class EncodedObject:
    def __init__(self, store: Store, key: str, is_pack: bool = False) -> None:
        self._store = store
        self._is_pack = is_pack
        self._key = key
        self._read = partial(store.read, key)
        self._decoder: Decoder | None = None
        self._has_searched = False

    def write(
        self,
        chunks: Iterable[bytes],
        max_size: int,
        expected_size: int,
        overwrite: bool = False,
        confirm: Callable[[], None] = lambda: None,
        is_original: Callable[[int, int], bool] = lambda size, adler32: True,
    ) -> tuple[int, int]:
        """Write the object and, unless `confirm` raises then, its parity. Return its stored size and ADLER32.

        The object has no parity afterwards unless `is_original` accepts the plain size and ADLER32.
        """
        store, key, limit = self._store, self._key, max_stored_size(max_size)
        plain = SentChunks(key, chunks, max_size)
        encoded, sample, size = iter(encode(store, key, plain)), list[bytes](), 0
        while size < _SAMPLE_SIZE and (chunk := next(encoded, None)) is not None:
            sample.append(chunk)
            size += len(chunk)
        estimate = size if size < _SAMPLE_SIZE else max(size, size * expected_size // plain.size)
        sent = SentChunks(key, chain(sample, encoded), limit)

        def write(tapped: Iterable[bytes]) -> None:
            (store.replace if overwrite else store.write)(key, tapped, limit)
            confirm()

        stored.write_protected(
            store, key, sent, estimate, write, lambda *_: is_original(plain.size, plain.adler32)
        )
        if overwrite and not (store.parity_percent and is_original(plain.size, plain.adler32)):
            # Each write gives other stored bytes, so the old parity is useless.
            store.delete(parity_key(key))
        self._decoder, self._has_searched = None, False
        return sent.size, sent.adler32

    def read(self, offset: int = 0, size: int | None = None) -> Iterator[bytes]:
        """Yield a range of the plain bytes, with zeros for damaged parts. The caller must check it."""
        end, may_reopen = 2**63 if size is None else offset + size, not self._has_searched
        while True:
            try:
                for chunk in filter(None, self._open().read(offset, end - offset)):
                    offset, may_reopen = offset + len(chunk), not self._has_searched
                    yield chunk
                return
            except Damaged:
                if may_reopen:  # A repair may have replaced the object, which then has another file key.
                    self._decoder, may_reopen = None, False
                elif not self._decoder and self._is_pack and (found := self._search()):
                    self._decoder, self._has_searched = found, True
                elif self._decoder and (zeros := _zeros_for_unit(self._decoder, offset, end)):
                    offset += len(zeros)
                    yield zeros
                else:
                    return

    def ends_at(self, size: int) -> bool:
        """Return whether the object has this plain size. Only its header and its end are read."""
        for _ in range(2):  # A repair may replace the object during the first try.
            with suppress(Damaged):
                self._decoder, self._has_searched = None, False
                return self._open().size == size and any(self._open().read(size - 1, 1))
        return False

    def healed(self, advance: Advance = lambda _: None) -> "HealedObject | None":
        """Return a reader that checks and heals the stored bytes, or None if there is no usable parity."""
        if not (parity := stored.find_parity(self._store, self._key)):
            return None
        return HealedObject(self._store, self._key, Healer(self._read, parity, (), advance), parity.grid.size)

    def download(self, target: IO[bytes]) -> TapeDownload:
        """Write the plain bytes to `target`, healed if need be, and describe the object as it is stored."""
        source = SectorReader(self._read)
        size, adler32 = size_and_adler32(source.chunks(0, self._store.stat(self._key).size))
        try:
            target.writelines(self._open().read(0, self._open().size))
        except (Damaged, StoreError):
            if not (healed := self.healed()):
                raise
            target.seek(0)
            target.writelines(healed.read(0, 2**63))
            return TapeDownload(size, adler32, is_damaged=True)
        return TapeDownload(size, adler32, self.parity_state() == "damaged")

    def parity_state(self, advance: Advance = lambda _: None) -> stored.ParityState:
        """Read the parity file of an object that is known to be good.

        The object's size and first block show whether the parity was made for another write of this key.
        """
        store, key = self._store, self._key
        if not stored.has_parity(store, key):
            return "missing"
        with suppress(ObjectMissing):
            found = stored.find_parity(store, key)
            if found and found.checksums(0, 1) == checksums_of(store.read_all(key, 0, BLOCK)):
                return stored.parity_state(store, key, store.stat(key).size, found.adler32, advance)
        return "damaged"

    def add_parity(self, checked_chunks: Iterable[bytes], advance: Advance) -> None:
        """Write the parity of the stored bytes. `checked_chunks` reads the object and raises on damage."""

        def stored_chunks() -> Iterator[bytes]:
            for chunk in self._read(0, None):
                advance(0)
                yield chunk

        # The stored bytes must be the same before and after the check of the plain bytes.
        before = size_and_adler32(stored_chunks())
        for _ in checked_chunks:
            pass
        stored.add_parity(self._store, self._key, stored_chunks(), *before)

    def _search(self) -> Decoder | None:
        """Find what is left of a pack that has lost its seek table, unless its parity may give that back."""
        if not stored.find_parity(self._store, self._key):
            with suppress(Damaged):
                size = self._store.stat(self._key).size
                found = open_decoder(self._store, self._key, self._read, size, may_search=True)
                found.size = max(found.size - 1, 0)  # Otherwise a check could take the pack for whole.
                return found
        return None

    def _open(self) -> Decoder:
        if not self._decoder:
            self._decoder = open_decoder(self._store, self._key, self._read, self._store.stat(self._key).size)
        return self._decoder


class HealedObject:
    """Reads an encoded object through its parity."""

    def __init__(self, store: Store, key: str, healer: Healer, stored_size: int) -> None:
        self.healer = healer
        self._open = partial(open_decoder, store, key, stored_size=stored_size)

    def read(self, offset: int, size: int, strict: bool = True) -> Iterator[bytes]:
        """Yield a range of the plain bytes, and raise `Damaged` before any part that cannot be healed.

        Without `strict`, such a part is given as zeros, so the caller must check the result itself.
        """
        if strict:
            yield from self._strict.read(offset, size)
            return
        end = offset + size
        while self._lenient and offset < min(end, self._lenient.size):
            with suppress(Damaged):
                for chunk in self._lenient.read(offset, end - offset):
                    offset += len(chunk)
                    yield chunk
            offset += len(zeros := _zeros_for_unit(self._lenient, offset, end))
            yield zeros

    @cached_property
    def _strict(self) -> Decoder:
        return self._open(self.healer.read)

    @cached_property
    def _lenient(self) -> Decoder | None:
        with suppress(Damaged):
            return self._open(partial(self.healer.read, strict=False), may_search=True)
        return None


def _zeros_for_unit(decoder: Decoder, offset: int, end: int) -> bytes:
    """Return zeros from the offset to the start of the next part that can be decoded by itself."""
    return bytes(max(min(offset - offset % decoder.unit + decoder.unit, end, decoder.size) - offset, 0))
