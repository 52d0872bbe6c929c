"""A key-value cache for values that may be lost at any time: heartbeats, counters and statistics."""

import hashlib
import os
from datetime import datetime, timedelta
from typing import Protocol

from longhold.catalog import Catalog, kv_cache
from longhold.config.settings import Settings
from longhold.util.clock import now


class KeyValueCache(Protocol):
    def put(self, name: str, value: bytes, seconds: float | None = None) -> None:
        """Store a value. It expires after `seconds`, if that is given."""

    def get(self, name: str) -> bytes | None: ...

    def starting_with(self, prefix: str) -> dict[str, bytes]: ...

    def increment(self, name: str, amount: int = 1, seconds: float | None = None) -> int:
        """Add to a counter and return the new count. A counter expires `seconds` after its creation."""

    def remove(self, name: str) -> None: ...

    def close(self) -> None: ...


def prefix_of(catalog: Catalog, settings: Settings) -> str:
    """Return the prefix of this archive's keys. Several archives may share one Redis server."""
    namespace = hashlib.sha256(os.fsencode(catalog.name)).hexdigest()[:8] if settings.redis.url else "table"
    return f"longhold:{namespace}:"


class TableCache:
    """The cache in a table of the catalog."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def put(self, name: str, value: bytes, seconds: float | None = None) -> None:
        with self._catalog.writing() as tx:
            kv_cache.put(tx, name, value, _expiry(seconds))

    def get(self, name: str) -> bytes | None:
        return self.starting_with(name).get(name)

    def starting_with(self, prefix: str) -> dict[str, bytes]:
        with self._catalog.reading() as tx:
            return {name: value for name, (value, _) in kv_cache.starting_with(tx, prefix).items()}

    def increment(self, name: str, amount: int = 1, seconds: float | None = None) -> int:
        with self._catalog.writing() as tx:
            value, expires = kv_cache.starting_with(tx, name).get(name, (b"0", _expiry(seconds)))
            kv_cache.put(tx, name, b"%d" % (total := int(value) + amount), expires)
        return total

    def remove(self, name: str) -> None:
        with self._catalog.writing() as tx:
            kv_cache.remove(tx, name)

    def close(self) -> None:
        pass


def _expiry(seconds: float | None) -> datetime | None:
    return None if seconds is None else now() + timedelta(seconds=seconds)
