"""The admins' pages for running the archive: Manage, Preservation and Audit log."""

import csv
import io
import unicodedata
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time
from typing import Any, Literal

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from starlette.datastructures import QueryParams

from longhold.accounts.users import known_groups
from longhold.catalog import holdings, jobs
from longhold.catalog.audit import AuditFilter, audit_lines, event_names, holding_id_in
from longhold.errors import StoreDown, UsageError, in_field
from longhold.jobs.pauses import BREAKER_ALERT
from longhold.model import AuditLine
from longhold.notifications import alerts
from longhold.service import deletion, monitoring, registries, storage
from longhold.service.context import RequestContext
from longhold.service.operation import NoArguments, Serial
from longhold.util.advice import did_you_mean
from longhold.util.iterate import batched
from longhold.util.names import check_text, is_text, show
from longhold.util.units import size_of
from longhold.web.routes import Context
from longhold.web.ui import wording
from longhold.web.ui.pages import (
    Form,
    View,
    cursor_key,
    field_text,
    page_router,
    paged,
    redirect_with_notice,
    refused,
    render,
)

admins = page_router("admin")
ROUTERS = [admins]

_CSV_COLUMNS = ("id", "time", "user", "address", "event", "subject", "detail")
_Pausable = Literal["ingest", "retrieval"]


@admins.get("/manage")
def manage_page(request: Request, context: Context) -> Response:
    return render(request, "manage.html", _manage_values(context))


def _manage_values(context: RequestContext) -> dict[str, Any]:
    values = manage_view(context).values
    values["file_types"] = list(registries.list_file_types(context, registries.ListByName()))
    values["schemas"] = list(registries.list_schemas(context, registries.ListByName()))
    return values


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
def add_file_type_by_form(request: Request, context: Context, form: Form) -> Response:
    file_type = registries.SetFileType(field_text(form, "id"), field_text(form, "description"))
    try:
        if file_type.description:
            with in_field("description"):
                check_text("description", file_type.description)
        with in_field("id"):
            registries.set_file_type(context, file_type)
    except UsageError as error:
        return render(request, "manage.html", _manage_values(context) | refused(form, error), 400)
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
    return render(request, "preservation.html", _preservation_values(context))


def _preservation_values(context: RequestContext) -> dict[str, Any]:
    return {
        "groups": sorted(_groups(context)),
        "report": storage.get_report(context, NoArguments()),
        "known": dict(registries.list_file_types(context, registries.ListByName())),
        "usage": deletion.list_usage(context, NoArguments()),
    }


def _groups(context: RequestContext) -> set[str]:
    with context.catalog.reading() as tx:
        return known_groups(tx)


@admins.post("/preservation/copy")
def copy_by_form(context: Context) -> Response:
    return redirect_with_notice(f"/jobs/{storage.migrate(context, NoArguments()).id}", "copy")


@admins.post("/preservation/verify")
def verify_all_by_form(context: Context) -> Response:
    return redirect_with_notice(f"/jobs/{storage.verify(context, storage.Verify(repair=True)).id}", "verify")


@admins.post("/preservation/quota")
def quota_by_form(request: Request, context: Context, form: Form) -> Response:
    try:
        _set_quota(context, field_text(form, "group"), field_text(form, "size"))
    except UsageError as error:
        return render(request, "preservation.html", _preservation_values(context) | refused(form, error), 400)
    return redirect_with_notice("/preservation", "saved")


def _set_quota(context: RequestContext, group: str, size: str) -> None:
    """The form is stricter than the command, which only warns, because a script may mean what it says."""
    with in_field("group"):
        if group not in (groups := _groups(context)):
            hint = did_you_mean(group, groups) or "To make the group, put a user in it on the page Users."
            raise UsageError(f"there is no group '{group[:255]}'", hint)
    with in_field("size"):
        if size.replace(".", "", 1).isdecimal() and float(size):
            raise UsageError("the size has no unit", f"Add one, as in {size[:20]} GB or {size[:20]} TB.")
        if size:
            deletion.set_quota(context, deletion.SetQuota(group, size_of(size)))
        else:
            deletion.lift_quota(context, deletion.LiftQuota(group))


@admins.get("/audit")
def audit_page(request: Request, context: Context) -> Response:
    query = request.query_params
    with context.catalog.reading() as tx:
        names = {*event_names(tx), field_text(query, "event")} - {""}
    values = {"events": sorted(names, key=wording.audit_event), "page": None, "holding_id_in": holding_id_in}
    try:
        wanted = _audit_filter(context, query)
    except UsageError as error:
        return render(request, "audit.html", values | refused(query, error), 400)
    found = audit_lines(context.catalog, wanted, cursor_key(query, Serial))
    return render(request, "audit.html", values | {"page": paged(found, lambda line: line.id)})


@admins.get("/audit.csv")
def audit_csv(request: Request, context: Context) -> Response:
    lines = _as_csv(audit_lines(context.catalog, _audit_filter(context, request.query_params)))
    headers = {"Content-Disposition": 'attachment; filename="longhold-audit.csv"'}
    return StreamingResponse(lines, 200, headers, "text/csv; charset=utf-8")


def _audit_filter(context: RequestContext, query: QueryParams) -> AuditFilter:
    with in_field("from"):
        since = _time_on_day(field_text(query, "from"), time.min)
    with in_field("to"):
        until = _time_on_day(field_text(query, "to"), time.max)
    with in_field("holding"):
        holding_ids = _holding_ids(context, field_text(query, "holding"))
    actor, event = field_text(query, "user") or None, field_text(query, "event") or None
    return AuditFilter(actor, event, since, until, holding_ids)


def _holding_ids(context: RequestContext, typed: str) -> list[int] | None:
    """Return the holdings that have this label, or the one that the log names so, as in "a (holding 7)"."""
    if not typed:
        return None
    if holding_id := holding_id_in(typed):
        return [holding_id]
    with context.catalog.reading() as tx:
        found = holdings.by_label(tx, typed) if is_text(typed) else []
    if not found:
        raise UsageError(
            f"there is no holding '{show(typed[:255])}'",
            "Type the whole label. For a deleted holding, click on its name in the log.",
        )
    return [holding.id for holding in found]


def _time_on_day(day: str, clock: time) -> datetime | None:
    try:
        return datetime.combine(date.fromisoformat(day), clock, UTC) if day else None
    except ValueError:
        raise UsageError("write the day with the year first, as in 2026-04-03") from None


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
