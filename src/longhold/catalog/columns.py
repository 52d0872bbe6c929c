"""Column types that compare and sort as bytes on every database."""

from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import (
    VARBINARY,
    BigInteger,
    Dialect,
    Integer,
    LargeBinary,
    String,
    TypeDecorator,
)
from sqlalchemy.types import TypeEngine

_MYSQL = ("mysql", "mariadb")
_COLLATIONS = {"postgresql": "C", "mysql": "utf8mb4_0900_bin", "mariadb": "utf8mb4_nopad_bin"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)

# SQLite numbers rows by itself only for a key declared INTEGER, which has 64 bits there.
Id = BigInteger().with_variant(Integer(), "sqlite")
Blob = LargeBinary().with_variant(LargeBinary(2**32 - 1), *_MYSQL)


class _Text(TypeDecorator[str]):
    impl = String
    cache_ok = True

    def __init__(self, length: int) -> None:
        super().__init__(length)
        self.length = length

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[str]:
        # With utf8mb4_bin, MySQL and MariaDB would take "a " for "a".
        name = "mariadb" if getattr(dialect, "is_mariadb", False) else dialect.name
        return String(self.length, collation=_COLLATIONS.get(name))


def text(length: int) -> TypeEngine[str]:
    return _Text(length)


def short_bytes(length: int) -> TypeEngine[bytes]:
    """Return a binary type that can be indexed."""
    return LargeBinary().with_variant(VARBINARY(length), *_MYSQL)


class Time(TypeDecorator[datetime]):
    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return None if value is None else (value - _EPOCH) // _MICROSECOND

    def process_result_value(self, value: Any, dialect: Dialect) -> datetime | None:
        return None if value is None else _EPOCH + value * _MICROSECOND


class Prose(TypeDecorator[str]):
    """Text of any length that is never compared."""

    impl = Blob
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> bytes | None:
        return None if value is None else value.encode(errors="backslashreplace")

    def process_result_value(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else bytes(value).decode()
