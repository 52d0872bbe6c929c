"""An object in a store, with its parity file beside it."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Literal

from zlib_ng import zlib_ng

from longhold.config.stores import Encoding
from longhold.errors import Damaged, ObjectExists, ObjectMissing, Offline, StoreError, TryAgain
from longhold.format.layout import TAPE_FOLDERS, object_key_of, parity_key
from longhold.parity.encoder import ParityEncoder
from longhold.parity.healer import Healer
from longhold.parity.parity_file import ParityFile
from longhold.parity.sectors import Read
from longhold.stores.base import Store
from longhold.stores.wrapper import StoreWrapper

ParityState = Literal["good", "damaged", "missing"]


class ProtectedStore(StoreWrapper):
    """Keeps each parity file together with its object when that is deleted, recalled or released."""

    def __init__(self, inner: Store, parity_percent: int, encoding: Encoding | None = None) -> None:
        super().__init__(inner)
        self.parity_percent, self.encoding = parity_percent, encoding

    def delete(self, key: str) -> None:
        # The parity goes first. For a small object it gives the whole content, so it must never stay alone.
        for part in reversed(self._with_parity(key)):
            self.inner.delete(part)

    def unfinished(self) -> Iterator[str]:
        return iter(sorted({object_key_of(key) or key for key in self.inner.unfinished()}))

    def discard_unfinished(self, key: str) -> None:
        for part in self._with_parity(key):
            self.inner.discard_unfinished(part)

    def is_ready(self, key: str) -> bool:
        return all(map(self.inner.is_ready, self._with_existing_parity([key])))

    def is_on_tape(self, key: str) -> bool:
        parts = self._with_existing_parity([key]) if self.encoding else [key]
        return all(map(self.inner.is_on_tape, parts))

    def recall(self, keys: Sequence[str]) -> None:
        self.inner.recall(self._with_existing_parity(keys))

    def release(self, keys: Sequence[str]) -> None:
        self.inner.release(self._with_existing_parity(keys))

    def _with_existing_parity(self, keys: Sequence[str]) -> Sequence[str]:
        return [
            *keys,
            *(part for key in keys for part in self._with_parity(key)[1:] if has_parity(self, key)),
        ]

    def _with_parity(self, key: str) -> Sequence[str]:
        is_embedded = not self.encoding and key.partition("/")[0] in TAPE_FOLDERS
        return [key, parity_key(key)] if object_key_of(parity_key(key)) and not is_embedded else [key]


def has_parity(store: Store, key: str) -> bool:
    try:
        store.stat(parity_key(key))
    except ObjectMissing:
        return False
    return True


def write_protected(
    store: Store,
    key: str,
    chunks: Iterable[bytes],
    expected_size: int,
    write: Callable[[Iterable[bytes]], None],
    is_original: Callable[[int, int], bool] = lambda size, adler32: True,
) -> None:
    """Pass the chunks to `write`, which must read all of them, and then store their parity file.

    There is no new parity file unless `is_original` accepts the size and the ADLER32 of the chunks.
    """
    if not store.parity_percent:
        write(chunks)
        return
    with ParityEncoder(key, expected_size, store.parity_percent, store.scratch) as encoder:
        write(encoder.tapped(chunks))
        if not is_original(encoder.size, encoder.adler32):
            return
        if encoder.fits:
            _store_parity(store, key, encoder)
            return
    add_parity(store, key, store.read(key), encoder.size, encoder.adler32)


def add_parity(store: Store, key: str, chunks: Iterable[bytes], size: int, adler32: int) -> None:
    """Write the parity file of an object that is stored already, or replace it."""
    with ParityEncoder(key, size, store.parity_percent, store.scratch) as encoder:
        for _ in encoder.tapped(chunks):
            pass
        if (encoder.size, encoder.adler32) != (size, adler32):
            raise TryAgain(
                f"the data that was read back from the store '{store.name}' differs from what was "
                f"written ({key})"
            )
        _store_parity(store, key, encoder)


def protect(store: Store, key: str, content: bytes) -> None:
    """Write the parity file of a small object, unless the store is set to keep none."""
    if store.parity_percent:
        add_parity(store, key, [content], len(content), zlib_ng.adler32(content))


def replace_protected(store: Store, key: str, content: bytes) -> None:
    """Replace a small object and its parity file. No parity of other content is left."""
    if store.parity_percent:
        protect(store, key, content)
    else:
        store.delete(parity_key(key))
    store.replace(key, [content], len(content))


def _store_parity(store: Store, key: str, encoder: ParityEncoder) -> None:
    try:
        store.write(parity_key(key), encoder.chunks(), encoder.grid.file_size)
    except ObjectExists:
        # Several processes may store the same record at once. They write equal parity files.
        with suppress(ObjectMissing, Offline, StoreError):
            if _digest(store.read(parity_key(key))) == _digest(encoder.chunks()):
                return
        store.replace(parity_key(key), encoder.chunks(), encoder.grid.file_size)


def _digest(chunks: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.digest()


def find_parity(store: Store, key: str) -> ParityFile | None:
    """Return the object's parity file, or None if it has none or nothing of it is readable."""
    with suppress(ObjectMissing):
        read = partial(store.read, parity_key(key))
        return ParityFile.find(read, key, lambda: store.stat(parity_key(key)).size)
    return None


def parity_state(
    store: Store, key: str, size: int, adler32: int, advance: Callable[[int], None] = lambda _: None
) -> ParityState:
    """Read the parity file of an object that has this size and ADLER32."""
    try:
        end, found = store.stat(parity_key(key)).size, find_parity(store, key)
        is_good = found and found.describes(size, adler32) and found.is_intact(end, advance)
    except ObjectMissing:
        return "missing"
    return "good" if is_good else "damaged"


def read_healed(store: Store, key: str, max_size: int, is_missing: bool = False) -> bytes | None:
    """Return a small object as its parity file says that it was written, or None if that is not possible."""
    read: Read = (lambda offset, size: iter(())) if is_missing else partial(store.read, key)
    if (found := find_parity(store, key)) and found.grid.size <= max_size:
        with suppress(Damaged, ObjectMissing):
            return b"".join(Healer(read, found).read(0, max_size))
    return None
