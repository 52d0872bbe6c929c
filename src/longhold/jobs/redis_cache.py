"""The key-value cache in Redis."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from longhold.config.urls import masked
from longhold.errors import RedisUnavailable, SettingsError
from longhold.util.names import show

_TIMEOUT_SECONDS = 2


class RedisCache:
    def __init__(self, url: str) -> None:
        self.title = f"Redis at {masked(url)}"
        try:
            self._client = redis.Redis.from_url(
                url,
                socket_timeout=_TIMEOUT_SECONDS,
                socket_connect_timeout=_TIMEOUT_SECONDS,
                retry=Retry(NoBackoff(), 1),
            )
            self._client.connection_pool.connection_class(**self._client.get_connection_kwargs())
        except (ValueError, TypeError):
            raise SettingsError(
                "the setting redis.url contains an option that is unknown or has an invalid value"
            ) from None

    def put(self, name: str, value: bytes, seconds: float | None = None) -> None:
        with self._redis() as client:
            client.set(name, value, px=_milliseconds(seconds))

    def get(self, name: str) -> bytes | None:
        with self._redis() as client:
            value: bytes | None = client.get(name)
            return value

    def starting_with(self, prefix: str) -> dict[str, bytes]:
        with self._redis() as client:
            names = list(client.scan_iter(re.sub(r"[\[\]*?\\]", r"\\\g<0>", prefix) + "*", count=1000))
            values = zip(names, client.mget(names) if names else (), strict=True)
            return {name.decode(): value for name, value in values if value is not None}

    def increment(self, name: str, amount: int = 1, seconds: float | None = None) -> int:
        with self._redis() as client, client.pipeline() as pipeline:
            pipeline.set(name, 0, nx=True, px=_milliseconds(seconds)).incrby(name, amount)
            return int(pipeline.execute()[-1])

    def remove(self, name: str) -> None:
        with self._redis() as client:
            client.delete(name)

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _redis(self) -> Iterator[Any]:
        try:
            yield self._client
        except redis.RedisError as error:
            raise RedisUnavailable(f"{self.title} cannot be used: {show(str(error).rstrip('.'))}") from None


def _milliseconds(seconds: float | None) -> int | None:
    return None if seconds is None else max(1, ceil(seconds * 1000))
