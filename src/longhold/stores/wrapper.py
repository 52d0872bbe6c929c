"""The base for stores that add behaviour to another store."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from longhold.stores.base import Health, Store, StoredObject

T = TypeVar("T")


class StoreWrapper(Store):
    """Forwards every call to `inner`. Calls that are safe to repeat go through `call`."""

    def __init__(self, inner: Store) -> None:
        self.inner = inner
        self.name = inner.name
        self.has_tape, self.checks_writes = inner.has_tape, inner.checks_writes
        self.may_archive = inner.may_archive
        self.span, self.max_bytes = inner.span, inner.max_bytes

    def call(self, operation: Callable[[], T]) -> T:
        return operation()

    def write(self, key: str, chunks: Iterable[bytes], max_size: int) -> None:
        self.inner.write(key, chunks, max_size)

    def replace(self, key: str, chunks: Iterable[bytes], max_size: int) -> None:
        self.inner.replace(key, chunks, max_size)

    def unfinished(self) -> Iterator[str]:
        return self.inner.unfinished()

    def discard_unfinished(self, key: str) -> None:
        self.call(lambda: self.inner.discard_unfinished(key))

    def read(self, key: str, offset: int = 0, size: int | None = None) -> Iterator[bytes]:
        return self.inner.read(key, offset, size)

    def list(self, folder: str, after: str = "") -> Iterator[StoredObject]:
        return self.inner.list(folder, after)

    def health(self) -> Health:
        return self.inner.health()

    def close(self) -> None:
        self.inner.close()

    def warnings(self) -> Iterator[str]:
        return self.inner.warnings()

    def volume(self) -> tuple[int, int] | None:
        return self.call(self.inner.volume)

    def adler32(self, key: str) -> int | None:
        return self.call(lambda: self.inner.adler32(key))

    def file_id(self, key: str) -> tuple[int, int] | None:
        return self.inner.file_id(key)

    def create(self) -> None:
        self.call(self.inner.create)

    def stat(self, key: str) -> StoredObject:
        return self.call(lambda: self.inner.stat(key))

    def delete(self, key: str) -> None:
        self.call(lambda: self.inner.delete(key))

    def recall(self, keys: Sequence[str]) -> None:
        self.call(lambda: self.inner.recall(keys))

    def failed_recalls(self, keys: Sequence[str]) -> dict[str, str]:
        return self.call(lambda: self.inner.failed_recalls(keys))

    def is_ready(self, key: str) -> bool:
        return self.call(lambda: self.inner.is_ready(key))

    def is_on_tape(self, key: str) -> bool:
        return self.call(lambda: self.inner.is_on_tape(key))

    def release(self, keys: Sequence[str]) -> None:
        self.call(lambda: self.inner.release(keys))
