"""The page that uploads files and folders. Its script does the work, through the HTTP API."""

from contextlib import suppress

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from longhold.errors import NotFound
from longhold.fs.uploaded_files import KEPT_DAYS
from longhold.service import uploads
from longhold.service.nearline import check_put
from longhold.service.operation import NoArguments
from longhold.web.routes import Context, Number
from longhold.web.ui.holding_page import open_page
from longhold.web.ui.holdings import top_folder
from longhold.web.ui.pages import Form, exact_path, field_text, page_router, redirect_with_notice, render

users = page_router("use")
ROUTERS = [users]


@users.get("/upload")
def upload_page(request: Request, context: Context, holding: Number = None, resume: str = "") -> Response:
    unfinished = uploads.list_uploads(context, NoArguments()).uploads
    values: dict[str, object] = {"holding": None, "folder": b"/", "resumed": None}
    if resume:
        try:
            values["resumed"] = state = uploads.get_upload(context, uploads.ByUploadId(resume))
        except NotFound:
            return RedirectResponse("/upload", 303)
        if state.upload.job:
            return RedirectResponse(f"/jobs/{state.upload.job}", 303)
    elif holding:
        shown = open_page(request, context, holding)
        check_put(context, shown.holding, None, {})
        values |= {"holding": shown.holding, "folder": exact_path(request) or top_folder(shown)}
    others = [upload for upload in unfinished if upload.id != resume]
    return render(
        request,
        "upload.html",
        values | {"unfinished": others, "days": KEPT_DAYS, "max_files": uploads.MAX_FILES},
    )


@users.post("/upload/discard")
def discard_by_form(context: Context, form: Form) -> Response:
    with suppress(NotFound):
        uploads.discard_upload(context, uploads.ByUploadId(field_text(form, "id")))
    return redirect_with_notice("/upload", "removed")
