"""Pauses, file types and schemas."""

from typing import Literal

from fastapi import Request, Response

from longhold.catalog import jobs
from longhold.errors import StoreDown
from longhold.jobs.pauses import BREAKER_ALERT
from longhold.notifications import alerts
from longhold.service import monitoring, registries
from longhold.service.context import RequestContext
from longhold.service.operation import NoArguments
from longhold.web.routes import Context
from longhold.web.ui.pages import Form, View, done, page_router, render, typed

admins = page_router("admin")
ROUTERS = [admins]

_What = Literal["ingest", "retrieval"]


@admins.get("/manage")
def manage_page(request: Request, context: Context) -> Response:
    template, values = view(context)
    values["file_types"] = list(registries.list_file_types(context, registries.ListByName()))
    values["schemas"] = list(registries.list_schemas(context, registries.ListByName()))
    return render(request, template, values)


@admins.post("/manage/{what}/pause")
def pause_by_form(context: Context, what: _What) -> Response:
    monitoring.pause(context, monitoring.ChangePause(what))
    return done("/manage", "paused")


@admins.post("/manage/{what}/resume")
def resume_by_form(context: Context, what: _What) -> Response:
    monitoring.resume(context, monitoring.ChangePause(what))
    return done("/manage", "resumed")


@admins.post("/manage/outage/retry")
def retry_outage_by_form(context: Context) -> Response:
    monitoring.retry_after_outage(context, NoArguments())
    return done("/jobs", "retried")


@admins.post("/manage/file-types")
def add_file_type_by_form(context: Context, form: Form) -> Response:
    registries.set_file_type(context, registries.SetFileType(typed(form, "id"), typed(form, "description")))
    return done("/manage", "saved")


@admins.post("/manage/file-types/remove")
def remove_file_type_by_form(context: Context, form: Form) -> Response:
    registries.remove_file_type(context, registries.RemoveFileType(typed(form, "id")))
    return done("/manage", "removed")


@admins.post("/manage/schemas/remove")
def remove_schema_by_form(context: Context, form: Form) -> Response:
    registries.remove_schema(context, registries.RemoveSchema(typed(form, "name")))
    return done("/manage", "removed")


def view(context: RequestContext) -> View:
    context.who.require("admin")
    with context.catalog.reading() as tx:
        failed = jobs.count_with_error(tx, StoreDown.code)
        breaker = next((one for one in alerts.raised(tx) if one.name == BREAKER_ALERT), None)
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
