"""Ask before a deletion, list those that can be undone, and retain a holding."""

from datetime import UTC, date, datetime, time

from fastapi import Request, Response

from longhold.desk import deletion, holdings
from longhold.desk.visit import RequestContext
from longhold.errors import Conflict, UsageError
from longhold.lifecycle.deletion import Target
from longhold.model import Holding
from longhold.model.deletions import mark_of, subject_of
from longhold.web.api.asking import Id, Number
from longhold.web.api.paging import Serial
from longhold.web.routes import Context
from longhold.web.ui.pages import Form, after, done, exact_path, page_router, paged, render, typed

deleters, users, admins = page_router("delete"), page_router("use"), page_router("admin")
ROUTERS = [deleters, users, admins]


@deleters.get("/holdings/{id}/delete")
def delete_page(
    request: Request, context: Context, id: Id, version: Number = None, aip: Number = None
) -> Response:
    holding = holdings.get(context, id)
    preview = deletion.preview(context, holding, _target(request, context, holding, version, aip))
    values = {"deletion": preview, "subject": subject_of(preview), "mark": mark_of(preview)}
    return render(request, "delete.html", values | {"here": f"{request.url.path}?{request.url.query}"})


@deleters.post("/holdings/{id}/delete")
def delete_by_form(
    request: Request, context: Context, id: Id, form: Form, version: Number = None, aip: Number = None
) -> Response:
    holding = holdings.get(context, id)
    deletion.delete(context, holding, _target(request, context, holding, version, aip), typed(form, "mark"))
    return _recorded(context, "/deleted", "deleted")


@users.get("/deleted")
def deleted_page(request: Request, context: Context) -> Response:
    page = paged(deletion.pending(context, after(request.query_params, Serial, 0)), lambda one: one.id)
    return render(request, "deleted.html", {"page": page, "subject_of": subject_of})


@users.post("/deleted/{id}/undo")
def undelete_by_form(context: Context, id: Id, form: Form) -> Response:
    label = typed(form, "label")
    undone = deletion.undelete(
        context, id, label if label not in ("", deletion.get(context, id).label) else None
    )
    return _recorded(
        context, f"/holdings/{undone.holding}", "undeleted-earlier" if undone.until else "undeleted"
    )


@admins.post("/holdings/{id}/retention")
def retain_by_form(context: Context, id: Id, form: Form) -> Response:
    try:
        day = date.fromisoformat(typed(form, "until"))
    except ValueError:
        raise UsageError("give a date such as 2040-12-31") from None
    deletion.retain(context, holdings.get(context, id), datetime.combine(day, time(23, 59, 59), UTC))
    return _recorded(context, f"/holdings/{id}", "saved")


@admins.post("/holdings/{id}/legal-hold")
def hold_by_form(context: Context, id: Id, form: Form) -> Response:
    """`release` is the reason of the hold that the page showed."""
    holding, release = holdings.get(context, id), typed(form, "release")
    if release and holding.legal_hold not in (None, release):
        raise Conflict(
            f"the legal hold was not released, because its reason has changed to '{holding.legal_hold}'",
            "To release that hold, reload the holding's page and release it there.",
        )
    deletion.set_legal_hold(context, holding, None if release else typed(form, "reason"))
    return _recorded(context, f"/holdings/{id}", "saved")


def _recorded(context: RequestContext, path: str, notice: str) -> Response:
    return done(path, "record-not-stored" if context.has_unstored_record else notice)


def _target(
    request: Request, context: RequestContext, holding: Holding, version: int | None, aip: int | None
) -> Target:
    path = exact_path(request)
    return deletion.target(context, holding, None if path is None else [path], version, aip)
