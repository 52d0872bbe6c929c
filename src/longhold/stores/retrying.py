"""Retry calls during a store's brief outages. A stream can be sent only once, so tasks retry writes."""

import time
from collections.abc import Callable, Iterator, Sequence

from longhold.errors import Offline, StoreUnavailable
from longhold.stores.base import Store, StoredObject
from longhold.stores.wrapper import StoreWrapper, T


class RetryingStore(StoreWrapper):
    def __init__(self, inner: Store, delays: Sequence[float] = (0.05, 0.25)) -> None:
        super().__init__(inner)
        self._delays = delays

    def call(self, operation: Callable[[], T]) -> T:
        for delay in self._delays:
            try:
                return operation()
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
                if failures == len(self._delays) or isinstance(error, Offline):
                    raise
                time.sleep(self._delays[failures])
                failures += 1
