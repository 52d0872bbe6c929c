"""The store interface.

What a store raises when it cannot read an object decides what the archive records about that copy:

- `ObjectMissing`: the store itself has said that there is no such object. The copy is recorded as missing.
- `StoreError`: the medium has failed, as with a bad sector. The copy is recorded as unreadable.
- `StoreUnavailable`: anything else, such as an outage or a refusal. Nothing is recorded.

A store that is down is never taken for an empty one.
"""

import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from zlib_ng import zlib_ng

from longhold.config.stores import Encoding
from longhold.errors import StoreAway, StoreError, StoreUnavailable

CHUNK_SIZE = 2**20

_KEY = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*(/[A-Za-z0-9][A-Za-z0-9._-]*)*")


class StoredObject(NamedTuple):
    key: str
    size: int


class Health(NamedTuple):
    up: bool
    reason: str = ""
    advice: str = ""
    is_absent: bool = False  # True if the only problem is that the folder or bucket is missing or empty.
    is_away: bool = False  # True if the store is removable, and is not connected.

    def as_error(self) -> StoreUnavailable:
        return (StoreAway if self.is_away else StoreUnavailable)(self.reason, self.advice)


class Store(ABC):
    name: str
    has_tape = False
    may_archive = False  # Whether its server may take objects offline although it is not a tape store.
    checks_writes = False  # Whether `write` returns only once the stored bytes have matched a checksum.
    answers_slowly = False  # Whether even a small request takes so long that a listing must not wait for it.
    # For a removable store, the number of days that it may stay away. None if it must always be there.
    away_days: float | None = None
    span = CHUNK_SIZE  # Reads that fall within this many bytes are worth joining into one.
    max_bytes: int | None = None
    parity_percent = 0  # How much parity its new objects get.
    encoding: Encoding | None = None  # The store itself does not apply this. The package `encoding` does.
    scratch: Path | None = None  # A folder on the store's own volume for temporary files that have no name.

    @property
    def is_removable(self) -> bool:
        return self.away_days is not None

    @abstractmethod
    def create(self) -> None:
        """Prepare a new store for its first object. May be repeated. No other call creates a store."""

    @abstractmethod
    def write(self, key: str, chunks: Iterable[bytes], max_size: int) -> None:
        """Add an object, durably and whole or not at all. Raise `ObjectExists` if the key is taken."""

    @abstractmethod
    def replace(self, key: str, chunks: Iterable[bytes], max_size: int) -> None:
        """Store other bytes under a key, which may be taken or free.

        The old object stays until `chunks` has ended without an error and the new bytes have been checked.
        """

    @abstractmethod
    def unfinished(self) -> Iterator[str]:
        """Yield the keys of the writes that were interrupted or are in progress, and that use space."""

    @abstractmethod
    def discard_unfinished(self, key: str) -> None:
        """Remove what unfinished writes of this key have left. A whole object under the key stays."""

    @abstractmethod
    def read(self, key: str, offset: int = 0, size: int | None = None) -> Iterator[bytes]:
        """Yield a range of an object; less than `size` bytes only if the object ends first."""

    @abstractmethod
    def stat(self, key: str) -> StoredObject: ...

    @abstractmethod
    def list(self, folder: str, after: str = "") -> Iterator[StoredObject]:
        """Yield the objects under `folder` whose keys sort after `after`, in key order."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Remove an object and any unfinished write of it. A missing object is no error."""

    @abstractmethod
    def health(self) -> Health: ...

    def is_away(self) -> bool:
        """Return whether this is a removable store that is not connected. The answer comes at once."""
        return False

    def close(self) -> None:  # noqa: B027
        """Close any connections. The store may still be used afterwards."""

    def volume(self) -> tuple[int, int] | None:
        """Return the used and the total bytes of the store's volume, or None if they are unknown."""
        return None

    def warnings(self) -> Iterator[str]:
        """Yield the problems that the store's operator should attend to."""
        return iter(())

    def adler32(self, key: str) -> int | None:
        """Return the object's checksum as the server reports it, or None if that would need a read."""
        return None

    def file_id(self, key: str) -> tuple[int, int] | None:
        """Return the device and inode of the object's file, or None if the store keeps no files."""
        return None

    def has_checksum(self, key: str, adler32: int) -> bool | None:
        theirs = self.adler32(key)
        return None if theirs is None else theirs == adler32

    # Stores with offline media override the calls below.

    def recall(self, keys: Sequence[str]) -> None:
        """Start to bring objects online, unless that is already in progress, and return at once."""
        for key in keys:
            self.stat(key)

    def failed_recalls(self, keys: Sequence[str]) -> dict[str, str]:
        """Return the server's reason for each of these offline objects whose recall has failed."""
        return {}

    def is_ready(self, key: str) -> bool:
        """Return whether the object can be read now."""
        self.stat(key)
        return True

    def is_on_tape(self, key: str) -> bool:
        self.stat(key)
        return False

    def release(self, keys: Sequence[str]) -> None:  # noqa: B027
        """Let recalled objects go offline again."""

    def read_all(self, key: str, offset: int = 0, size: int | None = None) -> bytes:
        return b"".join(self.read(key, offset, size))

    def read_back(self, key: str, size: int, adler32: int) -> None:
        """Check an object that was just written. If it differs from what was sent, remove it and raise."""
        if not self.holds_bytes(key, size, adler32):
            self.delete(key)
            raise _read_back_error(key, self.name)

    def holds_bytes(self, key: str, size: int, adler32: int) -> bool:
        return size_and_adler32(self.read(key)) == (size, adler32)

    def require_up(self) -> None:
        if not (health := self.health()).up:
            raise health.as_error()


class SentChunks:
    """Passes on the chunks of a write, notes their size and ADLER32, and raises beyond `max_size`."""

    def __init__(self, key: str, chunks: Iterable[bytes], max_size: int) -> None:
        self.key = key
        self.size, self.adler32 = 0, 1
        self._chunks = chunks
        self._max_size = max_size

    def __iter__(self) -> Iterator[bytes]:
        for chunk in bounded(self.key, self._chunks, self._max_size):
            self.size, self.adler32 = self.size + len(chunk), zlib_ng.adler32(chunk, self.adler32)
            yield chunk

    def matches(self, stored: Iterable[bytes]) -> bool:
        return size_and_adler32(stored) == (self.size, self.adler32)

    def require_same(self, stored: Iterable[bytes], store_name: str) -> None:
        if not self.matches(stored):
            raise _read_back_error(self.key, store_name)


def size_and_adler32(chunks: Iterable[bytes]) -> tuple[int, int]:
    size, adler32 = 0, 1
    for chunk in chunks:
        size, adler32 = size + len(chunk), zlib_ng.adler32(chunk, adler32)
    return size, adler32


def _read_back_error(key: str, store_name: str) -> StoreUnavailable:
    return StoreUnavailable(
        f"{key} was written to the store '{store_name}', but reading it back gave different content"
    )


def bounded(key: str, chunks: Iterable[bytes], max_size: int) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        if (size := size + len(chunk)) > max_size:
            raise StoreError(
                f"{key} was not stored, because it is larger than its declared size of {max_size:,} bytes"
            )
        yield chunk


def is_key(text: str) -> bool:
    return bool(_KEY.fullmatch(text))


def check_key(key: str) -> str:
    if not is_key(key):
        raise StoreError(f"{key!r} is not a valid name for an object in a store")
    return key


# No key begins with a dot, so listings of keys never show the contents of this folder.
INCOMING = ".incoming"


def temporary_prefix(key: str) -> str:
    """Return the start of the names of temporary objects for this key, from which the key can be read."""
    return check_key(key).replace("/", "~") + "@"


def temporary_name(key: str) -> str:
    return temporary_prefix(key) + secrets.token_hex(8)


def final_key(name: str) -> str:
    """Return the key that a temporary name is meant for, or "" if this is not a temporary name."""
    key = re.sub("[~+]", "/", name.rpartition("@")[0])  # Release 0.1.0 wrote + for each slash.
    return key if is_key(key) else ""


def final_keys(names: Iterable[str]) -> set[str]:
    return set(filter(None, map(final_key, names)))
