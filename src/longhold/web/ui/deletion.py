"""The pages and forms that delete and undelete."""

import re
from typing import Any

from fastapi import Request, Response

from longhold.errors import Conflict, NotFound, UsageError, in_field
from longhold.model.deletions import mark_of, subject_of
from longhold.service import deletion
from longhold.service.context import RequestContext
from longhold.service.operation import ById, Serial
from longhold.web.routes import Context, Id, Number
from longhold.web.ui.pages import (
    Form,
    cursor_key,
    exact_path,
    field_text,
    page_router,
    paged,
    redirect_with_notice,
    refused,
    render,
)

deleters, users = page_router("delete"), page_router("use")
ROUTERS = [deleters, users]


@deleters.get("/holdings/{id}/delete")
def delete_page(
    request: Request, context: Context, id: Id, version: Number = None, aip: Number = None
) -> Response:
    preview = deletion.delete(context, deletion.Delete(id, _paths(request), version, aip, dry_run=True))
    values = {"deletion": preview, "subject": subject_of(preview), "mark": mark_of(preview)}
    return render(request, "delete.html", values | {"here": f"{request.url.path}?{request.url.query}"})


@deleters.post("/holdings/{id}/delete")
def delete_by_form(
    request: Request, context: Context, id: Id, form: Form, version: Number = None, aip: Number = None
) -> Response:
    mark = field_text(form, "mark")
    try:
        deletion.delete(context, deletion.Delete(id, _paths(request), version, aip, mark=mark))
    except NotFound:
        # A form that is sent again has succeeded if its deletion is there.
        if all(mark_of(earlier) != mark for earlier in deletion.newest_deletions(context, id)):
            raise
    return _redirect_after_record(context, "/deleted", "deleted")


@users.get("/deleted")
def deleted_page(request: Request, context: Context, holding: Number = None) -> Response:
    return render(request, "deleted.html", _deleted_values(request, context, holding))


def _deleted_values(request: Request, context: RequestContext, holding_id: int | None) -> dict[str, Any]:
    found = deletion.newest_deletions(context, holding_id, cursor_key(request.query_params, Serial))
    return {"page": paged(found, lambda one: one.id), "subject_of": subject_of, "holding_id": holding_id}


def redirect_if_deleted(request: Request) -> Response | None:
    """Return a redirect to Recently deleted if the request is for a page of a holding that waits there."""
    context = getattr(request.state, "context", None)
    found = re.match(r"/holdings/([0-9]{1,18})(/|$)", request.scope["path"])
    if not (context and found and request.method == "GET"):
        return None
    if any(one.is_whole for one in deletion.newest_deletions(context, int(found[1]))):
        return redirect_with_notice("/deleted", "holding-deleted", holding=found[1])
    return None


@users.post("/deleted/{id}/undo")
def undelete_by_form(request: Request, context: Context, id: Id, form: Form) -> Response:
    label = field_text(form, "label")
    is_new_label = label not in ("", deletion.get_deletion(context, ById(id)).label)
    try:
        with in_field(f"deletion-{id}"):
            undone = deletion.undelete(context, deletion.Undelete(id, label if is_new_label else None))
    except (Conflict, UsageError) as error:
        undone = deletion.get_deletion(context, ById(id))
        if undone.state == "purged":
            raise
        if undone.state == "pending":
            values = _deleted_values(request, context, undone.holding) | refused(form, error)
            return render(request, "deleted.html", values, 409 if isinstance(error, Conflict) else 400)
    return _redirect_after_record(
        context, f"/holdings/{undone.holding}", "undeleted-earlier" if undone.until else "undeleted"
    )


def _redirect_after_record(context: RequestContext, path: str, notice: str) -> Response:
    return redirect_with_notice(path, "record-not-stored" if context.record_not_stored else notice)


def _paths(request: Request) -> list[bytes] | None:
    return None if (path := exact_path(request)) is None else [path]
