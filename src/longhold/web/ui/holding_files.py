"""The page of one file with its preview and history, and the download of a folder as a zip."""

from functools import partial
from itertools import chain
from os.path import splitext
from typing import Any

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from longhold.errors import LongholdError, NotFound, Paused, TooLarge
from longhold.jobs.pauses import refuse_if_paused
from longhold.model import Entry, Tally
from longhold.nearline import get_zip
from longhold.nearline.archived import refuse_if_stale
from longhold.nearline.file_history import history_of
from longhold.service import queries, read_log, storage
from longhold.util.names import as_folder, is_plain_path, parent, show, split, unquote
from longhold.web import downloads
from longhold.web.routes import Context, Id, Number
from longhold.web.ui.holding_page import HoldingPage, open_page
from longhold.web.ui.pages import exact_path, page_router, redirect_with_notice

readers, users = page_router("read"), page_router("use")
ROUTERS = [readers, users]

_PDF = "application/pdf"
# Only these types are previewed as they are. An SVG cannot run scripts when it is shown in <img>.
_PREVIEW_TYPES = {
    **{f".{kind}".encode(): f"image/{kind}" for kind in ("png", "jpeg", "gif", "webp", "avif", "bmp")},
    b".jpg": "image/jpeg",
    b".svg": "image/svg+xml",
    b".pdf": _PDF,
}
# Browsers do not show a PDF under the usual policy, which has "sandbox".
_PDF_POLICY = "default-src 'none'; object-src 'self'; style-src 'unsafe-inline'; frame-ancestors 'self'"
_MAX_TEXT = 2**17
_MAX_IMAGE = 64 * 2**20


@readers.get("/holdings/{id}/file")
def file_page(request: Request, context: Context, id: Id, version: Number = None) -> Response:
    shown = open_page(request, context, id, version)
    file = _file(shown)
    history = list(history_of(context.catalog, shown.holding, file.path))[::-1]
    response = shown.render(
        "files",
        {
            "file": file,
            "history": history,
            "file_description": shown.description(file.path),
            **_preview(shown, file),
        },
        "file",
    )
    response.headers["Content-Security-Policy"] += "; frame-src 'self'"
    return response


def _file(shown: HoldingPage) -> Entry:
    file = queries.entry(
        shown.context, shown.holding, shown.version.number, exact_path(shown.request) or b"/"
    )
    if not file.has_content:
        raise NotFound("this path is a folder or a link, and not a file")
    return file


def _preview(shown: HoldingPage, file: Entry) -> dict[str, Any]:
    archived, media_type = shown.archived, _media_type(file)
    if archived.is_offline(file):
        return {"preview": "tape"}
    if media_type == _PDF or (media_type and file.size <= _MAX_IMAGE):
        return {"preview": "pdf" if media_type == _PDF else "image"}
    try:
        refuse_if_paused(shown.context.catalog, "retrieval")
        start = b"".join(archived.read(file, range(min(file.size, _MAX_TEXT)))) if file.size else b""
    except LongholdError as error:
        # The message may name the server's own folders.
        is_shown = shown.context.who.is_admin or isinstance(error, Paused)
        return {
            "preview": "fault",
            "why": str(error) if is_shown else "this file is damaged, or its storage cannot be reached",
        }
    if 0 in start:
        return {"preview": "none"}
    _log_read(shown, "preview", [file.path])
    return {"preview": "text", "text": start.decode("utf-8-sig", "replace"), "is_cut": file.size > _MAX_TEXT}


def _log_read(shown: HoldingPage, how: str, paths: list[bytes]) -> None:
    read_log.log_read(shown.context, shown.holding, shown.version.number, how, paths)


def _media_type(file: Entry) -> str | None:
    return _PREVIEW_TYPES.get(splitext(file.path)[1].lower())


@readers.get("/holdings/{id}/preview")
def preview_file(request: Request, context: Context, id: Id, version: Number = None) -> Response:
    """An image stays an attachment, so that a browser which opens this address by itself only saves it."""
    shown = open_page(request, context, id, version)
    if not (media_type := _media_type(file := _file(shown))):
        raise NotFound("this kind of file has no preview")
    name, digest = split(file.path)[1].decode(errors="replace"), (file.sha256 or b"").hex()
    read, log = partial(shown.archived.read, file), partial(_log_read, shown, "preview", [file.path])
    response = downloads.download(request, name, file.size, digest, read, log)
    response.headers["Content-Type"] = media_type
    if media_type == _PDF:
        inline = downloads.attachment(name).replace("attachment", "inline", 1)
        response.headers.update({"Content-Disposition": inline, "Content-Security-Policy": _PDF_POLICY})
    return response


@readers.get("/holdings/{id}/zip")
def download_zip(request: Request, context: Context, id: Id, version: Number = None) -> Response:
    """Download the folder `path`, or the entries in it that the parameters `name` give, or everything."""
    if version is None:
        refuse_if_stale(context.app.warnings_for_listings())
    refuse_if_paused(context.catalog, "retrieval")
    shown = open_page(request, context, id, version)
    archived, (base, paths) = shown.archived, _selection(shown)
    listing, on_tape = archived.select(paths), Tally()
    for number, entry in enumerate(listing, 1):
        if number > get_zip.MAX_ENTRIES:
            raise TooLarge(
                f"a zip can have at most {get_zip.MAX_ENTRIES:,} files and folders",
                "Download the folders one by one.",
            )
        if archived.is_offline(entry):
            on_tape.count(entry)
    if on_tape.files:
        return shown.render("files", {"on_tape": on_tape, "selection": request.url.query}, "recall", 409)
    name = (
        split(paths[0])[1].decode(errors="replace")
        if len(paths) == 1 and "path" in request.query_params
        else ""
    )
    headers = {"Content-Disposition": downloads.attachment(f"{name or shown.holding.label}.zip")}
    chunks = get_zip.zip_chunks(archived, listing, base)
    first = next(chunks)  # An error can still become a page.
    _log_read(shown, "zip download", paths)
    return StreamingResponse(chain([first], chunks), 200, headers, "application/zip")


@users.post("/holdings/{id}/recall")
def recall_by_form(request: Request, context: Context, id: Id, version: Number = None) -> Response:
    paths = _selection(open_page(request, context, id, version))[1]
    return redirect_with_notice(
        f"/jobs/{storage.stage(context, storage.Stage(id, paths, version)).id}", "recall"
    )


def _selection(shown: HoldingPage) -> tuple[bytes, list[bytes]]:
    """Return the folder that the names in the zip start from, and the selected paths."""
    folder, names = exact_path(shown.request), shown.request.query_params.getlist("name")
    if folder is None:
        return (
            (b"/", shown.package_folders())
            if shown.holding.door == "deposit"
            else (shown.version.base, [b"/"])
        )
    paths = [as_folder(folder) + unquote(name) for name in names] or [folder]
    for path in paths:  # A path that does not exist would be taken for a pattern.
        if path != b"/" and not (is_plain_path(path) and shown.archived.exists(path)):
            raise NotFound(f"version {shown.version.number} has no file or folder {show(path[:300])}")
    return folder if names else parent(folder), paths
