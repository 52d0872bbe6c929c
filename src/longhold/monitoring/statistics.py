"""Ingest and retrieval over time, in UTC. Each series is read from a bounded number of rows."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from operator import add
from typing import get_args

import msgspec

from longhold.catalog import Catalog, Transaction, totals
from longhold.catalog.totals import DAY, HOUR, MINUTE, Amounts
from longhold.errors import RedisUnavailable
from longhold.jobs.kv_cache import KeyValueCache
from longhold.model import Period, Resolution, Statistics
from longhold.util.clock import now

RESOLUTIONS: tuple[Resolution, ...] = get_args(Resolution)

_DIRECTIONS = {"deposit": "ingest", "put": "ingest", "retrieve": "retrieval", "get": "retrieval"}
# For each resolution: the time span of the rows that are added up, and the number of periods shown.
_SHAPES = {
    "minute": (MINUTE, 60),
    "hour": (HOUR, 48),
    "day": (DAY, 30),
    "week": (DAY, 26),
    "month": (DAY, 12),
}


class StatisticsCache:
    def __init__(self, catalog: Catalog, kv_cache: KeyValueCache, prefix: str) -> None:
        self._catalog = catalog
        self._kv_cache = kv_cache
        self._prefix = prefix + "statistics:"

    def get(self, resolution: Resolution) -> Statistics:
        with suppress(RedisUnavailable):
            if cached := self._kv_cache.get(self._prefix + resolution):
                return msgspec.json.decode(cached, type=Statistics)
        with self._catalog.reading() as tx:
            return compute(tx, resolution, now())

    def refresh(self, resolution: Resolution, seconds: float) -> None:
        with self._catalog.reading() as tx:
            body = msgspec.json.encode(compute(tx, resolution, now()))
        self._kv_cache.put(self._prefix + resolution, body, seconds)


def compute(tx: Transaction, resolution: Resolution, until: datetime) -> Statistics:
    starts = sorted(_starts(resolution, until))
    sums = {direction: dict.fromkeys(starts, Amounts()) for direction in ("ingest", "retrieval")}
    for second, kind, amounts in totals.activity_since(
        tx, _SHAPES[resolution][0], int(starts[0].timestamp())
    ):
        series = sums.get(_DIRECTIONS.get(kind, ""), {})
        start = _start(resolution, datetime.fromtimestamp(second, UTC))
        if start in series:
            series[start] = Amounts(*map(add, series[start], amounts))
    return Statistics(
        resolution, *([Period(start, *total) for start, total in series.items()] for series in sums.values())
    )


def _starts(resolution: Resolution, time: datetime) -> Iterator[datetime]:
    for _ in range(_SHAPES[resolution][1]):
        yield (start := _start(resolution, time))
        time = start - timedelta(seconds=1)


def _start(resolution: Resolution, time: datetime) -> datetime:
    """Return the start of the period that contains `time`. A week begins on Monday."""
    width = _SHAPES[resolution][0]
    start = datetime.fromtimestamp(time.timestamp() // width * width, UTC)
    return start - timedelta({"week": start.weekday(), "month": start.day - 1}.get(resolution, 0))
