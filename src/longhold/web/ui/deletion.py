"""The pages and forms that delete and undelete."""

from fastapi import Request, Response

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
    page_of,
    page_router,
    redirect_with_notice,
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
    deletion.delete(
        context, deletion.Delete(id, _paths(request), version, aip, mark=field_text(form, "mark"))
    )
    return _redirect_after_record(context, "/deleted", "deleted")


@users.get("/deleted")
def deleted_page(request: Request, context: Context) -> Response:
    page = page_of(
        deletion.list_deletions(
            context, deletion.ListDeletions(after=cursor_key(request.query_params, Serial, 0))
        )
    )
    return render(request, "deleted.html", {"page": page, "subject_of": subject_of})


@users.post("/deleted/{id}/undo")
def undelete_by_form(context: Context, id: Id, form: Form) -> Response:
    label = field_text(form, "label")
    is_new_label = label not in ("", deletion.get_deletion(context, ById(id)).label)
    undone = deletion.undelete(context, deletion.Undelete(id, label if is_new_label else None))
    return _redirect_after_record(
        context, f"/holdings/{undone.holding}", "undeleted-earlier" if undone.until else "undeleted"
    )


def _redirect_after_record(context: RequestContext, path: str, notice: str) -> Response:
    return redirect_with_notice(path, "record-not-stored" if context.record_not_stored else notice)


def _paths(request: Request) -> list[bytes] | None:
    return None if (path := exact_path(request)) is None else [path]
