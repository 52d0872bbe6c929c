"""The dashboard page and its bar charts."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from rich.filesize import decimal
from starlette.datastructures import QueryParams

from longhold.model import Heartbeat, Period, Resolution
from longhold.monitoring.overview import overview
from longhold.monitoring.statistics import RESOLUTIONS
from longhold.service import queries
from longhold.service.context import RequestContext
from longhold.util.units import count
from longhold.web.routes import Context
from longhold.web.ui.pages import View, page_router, render

signed_in = page_router("account")
ROUTERS = [signed_in]

_MAX_FAILURES = 6
_LABEL_FORMATS = {"minute": "%H:%M", "hour": "%a %H:00", "day": "%-d %b", "week": "%-d %b", "month": "%b %Y"}


class Process(NamedTuple):
    first: Heartbeat
    roles: list[Heartbeat]


@signed_in.get("/")
def dashboard(request: Request, context: Context) -> Response:
    if not context.who.meets("monitor"):
        return RedirectResponse("/holdings", 303)
    return render(request, *view(context, request.query_params))


def view(context: RequestContext, query: QueryParams) -> View:
    context.who.require("monitor")
    context.app.check_readable()
    monitor, by_size = context.app.monitor, query.get("measure") == "size"
    resolution: Resolution = next((option for option in RESOLUTIONS if option == query.get("by")), "hour")
    status, statistics = overview(monitor), monitor.statistics.get(resolution)
    series = {"ingest": statistics.ingest, "retrieval": statistics.retrieval}
    values = {
        "overview": status,
        "processes": _processes(status.workers or ()),
        "resolutions": RESOLUTIONS,
        "resolution": resolution,
        "by_size": by_size,
        "charts": {title: _chart(periods, resolution, by_size) for title, periods in series.items()},
        "failures": queries.recent_failures(context, _MAX_FAILURES),
    }
    return View("dashboard.html", values)


def _processes(beats: Sequence[Heartbeat]) -> list[Process]:
    grouped = defaultdict(list)
    for beat in beats:
        grouped[beat.host, beat.pid, beat.started].append(beat)
    return [Process(roles[0], roles) for _, roles in sorted(grouped.items())]


class Bar(NamedTuple):
    """One bar of a chart. Its two heights are percentages of the top of the scale."""

    good: float
    failed: float
    title: str


class Chart(NamedTuple):
    bars: list[Bar]
    scale: list[str]  # From the top down.
    labels: list[str]  # The labels of the first, the middle and the last period.
    done: int
    failed: int
    size: int


def _chart(periods: Sequence[Period], resolution: Resolution, by_size: bool) -> Chart:
    heights = [(period.size, 0) if by_size else (period.done, period.failed) for period in periods]
    top = _scale_top(max(map(sum, heights)))
    labels = [period.start.strftime(_LABEL_FORMATS[resolution]) for period in periods]
    bars = [
        Bar(round(100 * good / top, 1), round(100 * failed / top, 1), f"{label}: {_period_summary(period)}")
        for (good, failed), label, period in zip(heights, labels, periods, strict=True)
    ]
    scale = [decimal(mark, precision=0) if by_size else f"{mark:,}" for mark in (top, top // 2)]
    totals = (sum(getattr(period, name) for period in periods) for name in ("done", "failed", "size"))
    return Chart(bars, [*scale, "0"], [labels[0], labels[len(labels) // 2], labels[-1]], *totals)


def _period_summary(period: Period) -> str:
    files = count(period.files, "file")
    return f"{period.done:,} done, {period.failed:,} failed; {files}, {decimal(period.size)}"


def _scale_top(value: int) -> int:
    """Return a round number that is at least `value`, and whose half is round too."""
    power = 10 ** (len(str(value)) - 1)
    return int(next(step * power for step in (2, 4, 6, 8, 10) if step * power >= value))
