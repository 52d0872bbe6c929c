"""Divide the items to be stored into batches, one for each pack."""

from collections.abc import Iterable
from typing import Generic, Protocol, TypeVar

from longhold.config.settings import PackSettings
from longhold.model import Kind

_MAX_PATH_BYTES = 4 * 2**20


class Packable(Protocol):
    @property
    def path(self) -> bytes: ...

    @property
    def size(self) -> int: ...

    @property
    def name_count(self) -> int: ...

    @property
    def kind(self) -> Kind: ...


T = TypeVar("T", bound=Packable)


class Batcher(Generic[T]):
    def __init__(self, settings: PackSettings) -> None:
        self._settings = settings
        self._batch: list[T] = []
        self._size = self._names = self._files = self._path_bytes = 0

    def add(self, items: Iterable[T]) -> list[list[T]]:
        """Add items, and return the batches that became full."""
        full = []
        max_bytes, max_entries = self._settings.max_bytes, self._settings.max_entries
        max_files = self._settings.max_files
        for item in items:
            # A directory or a link is too small to get a pack of its own, even before a large file.
            is_file = item.kind == "file"
            is_too_large = self._size and item.size and self._size + item.size > max_bytes
            if is_too_large or (is_file and self._files == max_files):
                full += self.rest()
            self._files += is_file
            self._batch.append(item)
            self._size += item.size
            self._names += item.name_count
            self._path_bytes += len(item.path)
            if self._size >= max_bytes or self._names >= max_entries or self._path_bytes >= _MAX_PATH_BYTES:
                full += self.rest()
        return full

    def rest(self) -> list[list[T]]:
        batch, self._batch = self._batch, []
        self._size = self._names = self._files = self._path_bytes = 0
        return [batch] if batch else []
