"""Pauses, file types and schemas."""

from typing import Literal

from fastapi import Request, Response

from longhold.catalog import jobs
from longhold.control import alerts
from longhold.control.pauses import BREAKER_ALERT
from longhold.deposit.outage import retry_failed
from longhold.deposit.registries import FileTypes, XmlSchemas
from longhold.desk.visit import Visit
from longhold.errors import StoreDown
from longhold.web.routes import Visiting
from longhold.web.ui.pages import Form, View, done, page_router, render, typed

admins = page_router("admin")
ROUTERS = [admins]

_What = Literal["ingest", "retrieval"]


@admins.get("/manage")
def manage_page(request: Request, visit: Visiting) -> Response:
    template, values = view(visit)
    registries = {"file_types": _file_types(visit).all(), "schemas": _schemas(visit).all()}
    return render(request, template, values | registries)


@admins.post("/manage/{what}/pause")
def pause_by_form(visit: Visiting, what: _What) -> Response:
    visit.parts.pauses.pause(what, visit.who.actor)
    return done("/manage", "paused")


@admins.post("/manage/{what}/resume")
def resume_by_form(visit: Visiting, what: _What) -> Response:
    visit.parts.pauses.resume(what, visit.who.actor)
    return done("/manage", "resumed")


@admins.post("/manage/outage/retry")
def retry_outage_by_form(visit: Visiting) -> Response:
    retry_failed(visit.parts.door, visit.who.actor)
    return done("/jobs", "retried")


@admins.post("/manage/file-types")
def add_file_type_by_form(visit: Visiting, form: Form) -> Response:
    _file_types(visit).add(typed(form, "id"), typed(form, "description"))
    return done("/manage", "saved")


@admins.post("/manage/file-types/remove")
def remove_file_type_by_form(visit: Visiting, form: Form) -> Response:
    _file_types(visit).remove(typed(form, "id"))
    return done("/manage", "removed")


@admins.post("/manage/schemas/remove")
def remove_schema_by_form(visit: Visiting, form: Form) -> Response:
    _schemas(visit).remove(typed(form, "name"))
    return done("/manage", "removed")


def view(visit: Visit) -> View:
    visit.who.require("admin")
    with visit.catalog.reading() as tx:
        failed = jobs.count_with_error(tx, StoreDown.code)
        breaker = next((one for one in alerts.raised(tx) if one.name == BREAKER_ALERT), None)
    pauses = {pause.what: pause for pause in visit.parts.pauses.all()}
    return View(
        "manage.html",
        {"pauses": pauses, "breaker": breaker, "failed_by_outage": failed, "settings": visit.parts.settings},
    )


def _file_types(visit: Visit) -> FileTypes:
    return FileTypes(visit.catalog, visit.who.actor)


def _schemas(visit: Visit) -> XmlSchemas:
    return XmlSchemas(visit.catalog, visit.who.actor)
