"""Stores that add behaviour to another store."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NoReturn, TypeVar

from longhold.errors import Offline, StoreAway, StoreError, StoreUnavailable
from longhold.stores.base import Health, Store, StoredObject

T = TypeVar("T")


class StoreWrapper(Store):
    """Forwards every call to `inner`. Calls that are safe to repeat go through `call`."""

    def __init__(self, inner: Store) -> None:
        self.inner = inner
        self.name = inner.name
        self.has_tape, self.checks_writes = inner.has_tape, inner.checks_writes
        self.may_archive, self.answers_slowly = inner.may_archive, inner.answers_slowly
        self.away_days, self.encoding = inner.away_days, inner.encoding
        self.span, self.max_bytes = inner.span, inner.max_bytes
        self.parity_percent, self.scratch = inner.parity_percent, inner.scratch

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

    def is_away(self) -> bool:
        return self.inner.is_away()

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


class RetryingStore(StoreWrapper):
    """Retries calls during a brief outage. A stream can be sent only once, so its task retries a write."""

    def __init__(self, inner: Store, delays: Sequence[float] = (0.05, 0.25)) -> None:
        super().__init__(inner)
        self._delays = delays

    def call(self, operation: Callable[[], T]) -> T:
        for delay in self._delays:
            try:
                return operation()
            except StoreAway:
                raise
            except StoreUnavailable:
                time.sleep(delay)
        return operation()

    def read(self, key: str, offset: int = 0, size: int | None = None) -> Iterator[bytes]:
        done = 0

        def rest() -> Iterator[bytes]:
            return self.inner.read(key, offset + done, None if size is None else size - done)

        for chunk in self._resuming(rest):
            done += len(chunk)
            yield chunk

    def list(self, folder: str, after: str = "") -> Iterator[StoredObject]:
        def rest() -> Iterator[StoredObject]:
            return self.inner.list(folder, after)

        for found in self._resuming(rest):
            after = found.key
            yield found

    def _resuming(self, rest: Callable[[], Iterator[T]]) -> Iterator[T]:
        """Yield from `rest()`, and call it again after an outage. Give up after several without progress."""
        failures = 0
        while True:
            try:
                for item in rest():
                    failures = 0
                    yield item
                return
            except StoreUnavailable as error:
                if failures == len(self._delays) or isinstance(error, Offline | StoreAway):
                    raise
                time.sleep(self._delays[failures])
                failures += 1


class ReadOnlyStore(StoreWrapper):
    def write(self, key: str, chunks: Iterable[bytes], max_size: int) -> None:
        self._refuse(f"write {key}")

    def replace(self, key: str, chunks: Iterable[bytes], max_size: int) -> None:
        self._refuse(f"replace {key}")

    def discard_unfinished(self, key: str) -> None:
        self._refuse(f"delete {key}")

    def delete(self, key: str) -> None:
        self._refuse(f"delete {key}")

    def create(self) -> None:
        self._refuse("be set up")

    def recall(self, keys: Sequence[str]) -> None:
        self._refuse("recall from tape")

    def release(self, keys: Sequence[str]) -> None:
        """Do nothing. Whatever is in the tape server's buffer was recalled by another process."""

    def _refuse(self, action: str) -> NoReturn:
        raise StoreError(f"the store '{self.name}' was opened read-only and cannot {action}")
