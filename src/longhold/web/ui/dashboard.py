"""The dashboard."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import QueryParams

from longhold.model import Heartbeat, Resolution
from longhold.monitoring.overview import overview
from longhold.monitoring.statistics import RESOLUTIONS
from longhold.service import queries
from longhold.service.context import RequestContext
from longhold.web.routes import Context
from longhold.web.ui.charts import chart
from longhold.web.ui.pages import View, page_router, render

everybody = page_router("account")
ROUTERS = [everybody]

_FAILURES = 6


class Process(NamedTuple):
    first: Heartbeat
    roles: list[Heartbeat]


@everybody.get("/")
def dashboard(request: Request, context: Context) -> Response:
    if not context.who.meets("monitor"):
        return RedirectResponse("/holdings", 303)
    return render(request, *view(context, request.query_params))


def view(context: RequestContext, query: QueryParams) -> View:
    context.who.require("monitor")
    context.app.check_readable()
    monitor, by_size = context.app.monitor, query.get("measure") == "size"
    resolution: Resolution = next((one for one in RESOLUTIONS if one == query.get("by")), "hour")
    seen, statistics = overview(monitor), monitor.statistics.get(resolution)
    series = {"Ingest": statistics.ingest, "Retrieval": statistics.retrieval}
    values = {
        "seen": seen,
        "processes": _processes(seen.workers or ()),
        "resolutions": RESOLUTIONS,
        "resolution": resolution,
        "by_size": by_size,
        "charts": {title: chart(periods, resolution, by_size) for title, periods in series.items()},
        "failures": queries.recent_failures(context, _FAILURES),
    }
    return View("dashboard.html", values)


def _processes(beats: Sequence[Heartbeat]) -> list[Process]:
    grouped = defaultdict(list)
    for beat in beats:
        grouped[beat.host, beat.pid, beat.started].append(beat)
    return [Process(roles[0], roles) for _, roles in sorted(grouped.items())]
