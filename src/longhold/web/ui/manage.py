"""Pauses, file types and schemas."""

from typing import Literal

from fastapi import Request, Response

from longhold.catalog import jobs
from longhold.deposit.outage import retry_failed
from longhold.deposit.registries import FileTypes, XmlSchemas
from longhold.desk.visit import RequestContext
from longhold.errors import StoreDown
from longhold.jobs.pauses import BREAKER_ALERT
from longhold.notifications import alerts
from longhold.web.routes import Context
from longhold.web.ui.pages import Form, View, done, page_router, render, typed

admins = page_router("admin")
ROUTERS = [admins]

_What = Literal["ingest", "retrieval"]


@admins.get("/manage")
def manage_page(request: Request, context: Context) -> Response:
    template, values = view(context)
    registries = {"file_types": _file_types(context).all(), "schemas": _schemas(context).all()}
    return render(request, template, values | registries)


@admins.post("/manage/{what}/pause")
def pause_by_form(context: Context, what: _What) -> Response:
    context.app.pauses.pause(what, context.who.actor)
    return done("/manage", "paused")


@admins.post("/manage/{what}/resume")
def resume_by_form(context: Context, what: _What) -> Response:
    context.app.pauses.resume(what, context.who.actor)
    return done("/manage", "resumed")


@admins.post("/manage/outage/retry")
def retry_outage_by_form(context: Context) -> Response:
    retry_failed(context.app.door, context.who.actor)
    return done("/jobs", "retried")


@admins.post("/manage/file-types")
def add_file_type_by_form(context: Context, form: Form) -> Response:
    _file_types(context).add(typed(form, "id"), typed(form, "description"))
    return done("/manage", "saved")


@admins.post("/manage/file-types/remove")
def remove_file_type_by_form(context: Context, form: Form) -> Response:
    _file_types(context).remove(typed(form, "id"))
    return done("/manage", "removed")


@admins.post("/manage/schemas/remove")
def remove_schema_by_form(context: Context, form: Form) -> Response:
    _schemas(context).remove(typed(form, "name"))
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


def _file_types(context: RequestContext) -> FileTypes:
    return FileTypes(context.catalog, context.who.actor)


def _schemas(context: RequestContext) -> XmlSchemas:
    return XmlSchemas(context.catalog, context.who.actor)
