"""Compress and encrypt the bytes of an object as its store's settings say, and undo that."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from longhold.encoding import age, frames, identity_file
from longhold.encoding.keys import keys_of
from longhold.errors import Damaged
from longhold.parity.sectors import Read
from longhold.stores.base import Store


class Decoder(Protocol):
    size: int  # Of the plain bytes.
    unit: int  # Damage costs whole stretches of this many plain bytes.

    def read(self, offset: int, size: int) -> Iterator[bytes]:
        """Yield a range of the plain bytes, and raise `Damaged` before any byte that may be wrong."""


def encode(store: Store, key: str, chunks: Iterable[bytes]) -> Iterable[bytes]:
    assert store.encoding
    if store.encoding.compress:
        chunks = frames.compress(chunks)
    if store.encoding.key_file:
        chunks = age.encrypt(keys_of(store.encoding, store.name), key, chunks)
    return chunks


def max_stored_size(plain_size: int) -> int:
    return plain_size + plain_size // 64 + 2 * age.MAX_HEADER


def open_decoder(store: Store, key: str, read: Read, stored_size: int, may_search: bool = False) -> Decoder:
    """Raise `Damaged` if the object's header or seek table is damaged, and `KeyUnusable` for a wrong key."""
    assert store.encoding
    if not store.encoding.key_file:
        return _open_frames(read, stored_size, may_search)
    try:
        decryptor = age.Decryptor(keys_of(store.encoding, store.name), key, read, stored_size)
    except age.NotARecipient:
        raise identity_file.wrong_key(store) from None
    except age.UnknownSigner:
        if not identity_file.confirms_key(store):
            raise identity_file.wrong_key(store) from None
        raise
    if store.encoding.compress:
        return _open_frames(decryptor.read, decryptor.size, may_search)
    return decryptor


def _open_frames(read: Read, stored_size: int, may_search: bool) -> Decoder:
    try:
        return frames.Decompressor(read, stored_size)
    except Damaged:
        if not may_search:
            raise
    return frames.FrameSearch(read, stored_size)


def decode_whole(store: Store, key: str, stored: bytes, max_size: int) -> bytes:
    """Return the plain bytes of a small object, or raise `Damaged`."""
    decoder = open_decoder(
        store, key, lambda offset, size: iter([stored[offset : offset + size]]), len(stored)
    )
    if decoder.size > max_size:
        raise Damaged("it is larger than any that longhold writes")
    return b"".join(decoder.read(0, decoder.size))
