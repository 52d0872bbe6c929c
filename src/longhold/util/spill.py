"""A sorted map in a temporary file, for data that may not fit in memory."""

import sqlite3
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Self

from longhold.errors import DiskFull


class Spill:
    """The file has no name, so it vanishes when the process ends. A small map stays in memory."""

    @cached_property
    def _db(self) -> sqlite3.Connection:
        db = sqlite3.connect("", check_same_thread=False)
        db.execute("PRAGMA journal_mode = OFF")
        db.execute("CREATE TABLE map (key BLOB PRIMARY KEY, value BLOB) WITHOUT ROWID")
        return db

    def update(self, items: Iterable[tuple[bytes, bytes]]) -> None:
        try:
            self._db.executemany("REPLACE INTO map VALUES (?, ?)", items)
        except sqlite3.OperationalError as error:
            raise DiskFull(
                f"cannot write a temporary file: {error}", "Free space in /var/tmp, or set TMPDIR."
            ) from error

    def add(self, key: bytes, value: bytes = b"") -> None:
        self.update([(key, value)])

    def items(self) -> Iterator[tuple[bytes, bytes]]:
        return self._db.execute("SELECT key, value FROM map ORDER BY key")

    def get(self, key: bytes) -> bytes | None:
        return self._key("SELECT max(value) FROM map WHERE key = ?", key)

    def pop(self, key: bytes) -> bytes:
        value = self.get(key)
        self._db.execute("DELETE FROM map WHERE key = ?", (key,))
        return value or b""

    def pop_first(self) -> bytes | None:
        key = self._key("SELECT min(key) FROM map")
        self._db.execute("DELETE FROM map WHERE key = ?", (key,))
        return key

    def floor(self, key: bytes) -> bytes | None:
        """Return the greatest key that is not greater than `key`."""
        return self._key("SELECT max(key) FROM map WHERE key <= ?", key)

    def _key(self, query: str, *parameters: bytes) -> bytes | None:
        key: bytes | None = self._db.execute(query, parameters).fetchone()[0]
        return key

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if "_db" in vars(self):
            self._db.close()
