"""Column types that compare and sort as bytes on every database."""

from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import VARBINARY, BigInteger, Dialect, Integer, LargeBinary, String, TypeDecorator
from sqlalchemy.types import TypeEngine

_MYSQL = ("mysql", "mariadb")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)

# SQLite numbers rows by itself only for a key declared INTEGER, which has 64 bits there.
Id = BigInteger().with_variant(Integer(), "sqlite")
Blob = LargeBinary().with_variant(LargeBinary(2**32 - 1), *_MYSQL)


def text(length: int) -> TypeEngine[str]:
    return (
        String(length)
        .with_variant(String(length, collation="utf8mb4_bin"), *_MYSQL)
        .with_variant(String(length, collation="C"), "postgresql")
    )


def short_bytes(length: int) -> TypeEngine[bytes]:
    """Bytes that an index can hold."""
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


def now() -> datetime:
    return datetime.now(UTC)
