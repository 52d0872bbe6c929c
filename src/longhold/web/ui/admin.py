"""The admins' pages for running the archive: Manage, Preservation and Audit log."""

import csv
import io
import unicodedata
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time
from typing import Literal

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from starlette.datastructures import QueryParams

from longhold.catalog import jobs
from longhold.catalog.audit import AuditFilter, audit_lines
from longhold.errors import StoreDown, UsageError
from longhold.jobs.pauses import BREAKER_ALERT
from longhold.model import AuditLine
from longhold.notifications import alerts
from longhold.service import deletion, monitoring, registries, storage
from longhold.service.context import RequestContext
from longhold.service.operation import NoArguments, Serial
from longhold.util.iterate import batched
from longhold.util.units import size_of
from longhold.web.routes import Context
from longhold.web.ui.pages import (
    Form,
    View,
    cursor_key,
    field_text,
    page_router,
    paged,
    redirect_with_notice,
    render,
)

admins = page_router("admin")
ROUTERS = [admins]

_CSV_COLUMNS = ("id", "time", "user", "address", "event", "subject", "detail")
_Pausable = Literal["ingest", "retrieval"]


@admins.get("/manage")
def manage_page(request: Request, context: Context) -> Response:
    template, values = manage_view(context)
    values["file_types"] = list(registries.list_file_types(context, registries.ListByName()))
    values["schemas"] = list(registries.list_schemas(context, registries.ListByName()))
    return render(request, template, values)


@admins.post("/manage/{what}/pause")
def pause_by_form(context: Context, what: _Pausable) -> Response:
    monitoring.pause(context, monitoring.ChangePause(what))
    return redirect_with_notice("/manage", "paused")


@admins.post("/manage/{what}/resume")
def resume_by_form(context: Context, what: _Pausable) -> Response:
    monitoring.resume(context, monitoring.ChangePause(what))
    return redirect_with_notice("/manage", "resumed")


@admins.post("/manage/outage/retry")
def retry_outage_by_form(context: Context) -> Response:
    monitoring.retry_after_outage(context, NoArguments())
    return redirect_with_notice("/jobs", "retried")


@admins.post("/manage/file-types")
def add_file_type_by_form(context: Context, form: Form) -> Response:
    registries.set_file_type(
        context, registries.SetFileType(field_text(form, "id"), field_text(form, "description"))
    )
    return redirect_with_notice("/manage", "saved")


@admins.post("/manage/file-types/remove")
def remove_file_type_by_form(context: Context, form: Form) -> Response:
    registries.remove_file_type(context, registries.RemoveFileType(field_text(form, "id")))
    return redirect_with_notice("/manage", "removed")


@admins.post("/manage/schemas/remove")
def remove_schema_by_form(context: Context, form: Form) -> Response:
    registries.remove_schema(context, registries.RemoveSchema(field_text(form, "name")))
    return redirect_with_notice("/manage", "removed")


def manage_view(context: RequestContext) -> View:
    context.who.require("admin")
    with context.catalog.reading() as tx:
        failed = jobs.count_with_error(tx, StoreDown.code)
        breaker = next((alert for alert in alerts.raised(tx) if alert.name == BREAKER_ALERT), None)
    pauses = {pause.what: pause for pause in context.app.pauses.all()}
    return View(
        "manage.html",
        {
            "pauses": pauses,
            "breaker": breaker,
            "failed_by_outage": failed,
            "settings": context.app.settings,
        },
    )


@admins.get("/preservation")
def preservation_page(request: Request, context: Context) -> Response:
    values = {
        "report": storage.get_report(context, NoArguments()),
        "known": dict(registries.list_file_types(context, registries.ListByName())),
        "usage": deletion.list_usage(context, NoArguments()),
    }
    return render(request, "preservation.html", values)


@admins.post("/preservation/verify")
def verify_all_by_form(context: Context) -> Response:
    return redirect_with_notice(f"/jobs/{storage.verify(context, storage.Verify(repair=True)).id}", "verify")


@admins.post("/preservation/quota")
def quota_by_form(context: Context, form: Form) -> Response:
    if size := field_text(form, "size"):
        deletion.set_quota(context, deletion.SetQuota(field_text(form, "group"), size_of(size)))
    else:
        deletion.lift_quota(context, deletion.LiftQuota(field_text(form, "group")))
    return redirect_with_notice("/preservation", "saved")


@admins.get("/audit")
def audit_page(request: Request, context: Context) -> Response:
    found = audit_lines(
        context.catalog, _audit_filter(request.query_params), cursor_key(request.query_params, Serial)
    )
    return render(request, "audit.html", {"page": paged(found, lambda line: line.id)})


@admins.get("/audit.csv")
def audit_csv(request: Request, context: Context) -> Response:
    lines = _as_csv(audit_lines(context.catalog, _audit_filter(request.query_params)))
    headers = {"Content-Disposition": 'attachment; filename="longhold-audit.csv"'}
    return StreamingResponse(lines, 200, headers, "text/csv; charset=utf-8")


def _audit_filter(query: QueryParams) -> AuditFilter:
    span = _time_on_day(field_text(query, "from"), time.min), _time_on_day(field_text(query, "to"), time.max)
    return AuditFilter(field_text(query, "user") or None, field_text(query, "event") or None, *span)


def _time_on_day(day: str, clock: time) -> datetime | None:
    try:
        return datetime.combine(date.fromisoformat(day), clock, UTC) if day else None
    except ValueError:
        raise UsageError("a day must be given as YYYY-MM-DD") from None


def _as_csv(lines: Iterable[AuditLine]) -> Iterator[str]:
    yield "\ufeff" + ",".join(_CSV_COLUMNS) + "\r\n"  # Excel needs the byte order mark to recognize UTF-8.
    for page in batched(lines, 500):
        text = io.StringIO()
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
            (
                line.id,
                line.time.isoformat(timespec="seconds"),
                *map(
                    _escape_formula, (line.actor, line.address or "", line.event, line.subject, line.detail)
                ),
            )
            for line in page
        )
        yield text.getvalue()


def _escape_formula(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula.

    A cell that starts with an apostrophe gets one too, so removing the first one always restores the text.
    """
    is_risky = unicodedata.normalize("NFKC", cell).lstrip().startswith(("=", "+", "-", "@", "'"))
    return f"'{cell}" if is_risky else cell
