"""The key-value cache in the database, which is used if no Redis is configured."""

from datetime import datetime

from sqlalchemy import Connection, bindparam, delete, insert, or_, select

from longhold.catalog.prepared import Prepared
from longhold.catalog.schema import kv_cache
from longhold.util.clock import now

Value = tuple[bytes, datetime | None]  # The value, and when it expires.

# A value that expires is prefixed with the time at which it was written. If that time is in the future, the
# clock was wrong, and the value counts as expired. Otherwise a dead worker could seem alive for years.
_STAMP_BYTES = 8
_TOLERANCE_SECONDS = 60
_LIVE = Prepared(
    select(kv_cache).where(
        kv_cache.c.name >= bindparam("first"),
        kv_cache.c.name < bindparam("end"),
        or_(kv_cache.c.expires.is_(None), kv_cache.c.expires > bindparam("now")),
    )
)


def starting_with(tx: Connection, prefix: str) -> dict[str, Value]:
    found: dict[str, Value] = {}
    for row in _LIVE.rows(tx, first=prefix, end=prefix + "\U0010ffff", now=now()):
        if row.expires is None:
            found[row.name] = row.value, None
        elif row.value[:_STAMP_BYTES] <= _stamp(_TOLERANCE_SECONDS):
            found[row.name] = row.value[_STAMP_BYTES:], row.expires
    return found


def put(tx: Connection, name: str, value: bytes, expires: datetime | None) -> None:
    remove(tx, name)
    tx.execute(
        insert(kv_cache), {"name": name, "value": _stamp() + value if expires else value, "expires": expires}
    )


def _stamp(seconds_ahead: int = 0) -> bytes:
    return max(int(now().timestamp()) + seconds_ahead, 0).to_bytes(_STAMP_BYTES, "big")


def remove(tx: Connection, name: str) -> None:
    """Remove this value, and all values that have expired."""
    tx.execute(delete(kv_cache).where((kv_cache.c.name == name) | (kv_cache.c.expires <= now())))
