"""Lay out a bar chart. Heights are in percent."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.filesize import decimal

from longhold.model import Period, Resolution
from longhold.util.units import count

_LABELS = {"minute": "%H:%M", "hour": "%a %H:00", "day": "%-d %b", "week": "%-d %b", "month": "%b %Y"}


class Bar(NamedTuple):
    good: float
    failed: float
    title: str


class Chart(NamedTuple):
    bars: list[Bar]
    scale: list[str]  # From the top down.
    labels: list[str]  # Of the first, the middle and the last period.
    done: int
    failed: int
    size: int


def chart(periods: Sequence[Period], resolution: Resolution, by_size: bool) -> Chart:
    parts = [(one.size, 0) if by_size else (one.done, one.failed) for one in periods]
    top = _round_above(max(map(sum, parts)))
    labels = [one.start.strftime(_LABELS[resolution]) for one in periods]
    bars = [
        Bar(round(100 * good / top, 1), round(100 * failed / top, 1), f"{label}: {_summary(one)}")
        for (good, failed), label, one in zip(parts, labels, periods, strict=True)
    ]
    scale = [decimal(mark, precision=0) if by_size else f"{mark:,}" for mark in (top, top // 2)]
    totals = (sum(getattr(one, name) for one in periods) for name in ("done", "failed", "size"))
    return Chart(bars, [*scale, "0"], [labels[0], labels[len(labels) // 2], labels[-1]], *totals)


def _summary(period: Period) -> str:
    files = count(period.files, "file")
    return f"{period.done:,} done, {period.failed:,} failed; {files}, {decimal(period.size)}"


def _round_above(value: int) -> int:
    """A round number whose half is round too."""
    power = 10 ** (len(str(value)) - 1)
    return int(next(step * power for step in (2, 4, 6, 8, 10) if step * power >= value))
