"""A store that refuses every change."""

from collections.abc import Iterable, Sequence
from typing import NoReturn

from longhold.errors import StoreError
from longhold.stores.wrapper import StoreWrapper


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
        raise StoreError(f"the store '{self.name}' is open read-only, so it cannot {action}")
