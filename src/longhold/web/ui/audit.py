"""The audit log, as a page and as CSV."""

import csv
import io
import unicodedata
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from starlette.datastructures import QueryParams

from longhold.catalog.audit import AuditFilter, audit_lines
from longhold.errors import UsageError
from longhold.model import AuditLine
from longhold.service.operation import Serial
from longhold.util.iterate import batched
from longhold.web.routes import Context
from longhold.web.ui.pages import after, page_router, paged, render, typed

admins = page_router("admin")
ROUTERS = [admins]

_HEADS = ("id", "time", "user", "address", "event", "subject", "detail")


@admins.get("/audit")
def audit_page(request: Request, context: Context) -> Response:
    found = audit_lines(context.catalog, _wanted(request.query_params), after(request.query_params, Serial))
    return render(request, "audit.html", {"page": paged(found, lambda line: line.id)})


@admins.get("/audit.csv")
def audit_csv(request: Request, context: Context) -> Response:
    lines = _as_csv(audit_lines(context.catalog, _wanted(request.query_params)))
    headers = {"Content-Disposition": 'attachment; filename="longhold-audit.csv"'}
    return StreamingResponse(lines, 200, headers, "text/csv; charset=utf-8")


def _wanted(query: QueryParams) -> AuditFilter:
    span = _moment(typed(query, "from"), time.min), _moment(typed(query, "to"), time.max)
    return AuditFilter(typed(query, "user") or None, typed(query, "event") or None, *span)


def _moment(day: str, clock: time) -> datetime | None:
    try:
        return datetime.combine(date.fromisoformat(day), clock, UTC) if day else None
    except ValueError:
        raise UsageError("a day must be given as YYYY-MM-DD") from None


def _as_csv(lines: Iterable[AuditLine]) -> Iterator[str]:
    yield "\ufeff" + ",".join(_HEADS) + "\r\n"  # Without the mark, Excel does not take it for UTF-8.
    for page in batched(lines, 500):
        text = io.StringIO()
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
            (
                one.id,
                one.time.isoformat(timespec="seconds"),
                *map(_as_text, (one.actor, one.address or "", one.event, one.subject, one.detail)),
            )
            for one in page
        )
        yield text.getvalue()


def _as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running it. To undo that, take the first one off any cell."""
    is_risky = unicodedata.normalize("NFKC", cell).lstrip().startswith(("=", "+", "-", "@", "'"))
    return f"'{cell}" if is_risky else cell
