"""Receive the files of an upload with the protocol tus 1.0, which can resume each of them."""

import base64
import re
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import anyio
from fastapi import HTTPException, Request, Response

from longhold.errors import UsageError
from longhold.service import uploads
from longhold.web.request_data import body_in_thread
from longhold.web.routes import Context, router, site_of

T = TypeVar("T")

uploaders = router("use", max_body=None)
ROUTERS = [uploaders]

_TUS = {"Tus-Resumable": "1.0.0"}
_BYTES = "application/offset+octet-stream"
_FILES = "/uploads/{id}/files"


@uploaders.options(_FILES)
def describe_tus() -> Response:
    return Response(
        None, 204, _TUS | {"Tus-Version": "1.0.0", "Tus-Extension": "creation,creation-with-upload"}
    )


@uploaders.post(_FILES)
async def begin_file(request: Request, context: Context, id: str) -> Response:
    """A file that was begun before keeps its address and its bytes."""
    _require_version(request)
    size, (path, mtime_ms) = _number(request, "Upload-Length"), _metadata(request)

    def begin() -> tuple[str, int]:
        key = uploads.begin_file(context, id, path, size, mtime_ms)
        body = body_in_thread(request) if request.headers.get("content-type") == _BYTES else ()
        if offset := uploads.file_progress(context, id, key)[0]:
            deque(body, 0)  # A browser does not read the answer before it has sent everything.
        return key, offset or uploads.append_to_file(context, id, key, 0, body)

    key, offset = await _in_thread(request, begin)
    return Response(None, 201, _TUS | {"Location": f"{request.url.path}/{key}", "Upload-Offset": str(offset)})


@uploaders.head(_FILES + "/{key}")
def get_offset(context: Context, id: str, key: str) -> Response:
    offset, size = uploads.file_progress(context, id, key)
    return Response(None, 200, _TUS | {"Upload-Offset": str(offset), "Upload-Length": str(size)})


@uploaders.patch(_FILES + "/{key}")
async def append_to_file(request: Request, context: Context, id: str, key: str) -> Response:
    _require_version(request)
    if request.headers.get("content-type") != _BYTES:
        raise HTTPException(415, f"the content type must be {_BYTES}")
    append = partial(
        uploads.append_to_file, context, id, key, _number(request, "Upload-Offset"), body_in_thread(request)
    )
    return Response(None, 204, _TUS | {"Upload-Offset": str(await _in_thread(request, append))})


async def _in_thread(request: Request, work: Callable[[], T]) -> T:
    return await anyio.to_thread.run_sync(work, limiter=site_of(request).upload_threads)


def _require_version(request: Request) -> None:
    if request.headers.get("tus-resumable") != "1.0.0":
        raise HTTPException(412, "the header Tus-Resumable must be 1.0.0", {"Tus-Version": "1.0.0"})


def _number(request: Request, header: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", text := request.headers.get(header, "")):
        raise UsageError(f"the header {header} must be a number of bytes")
    return int(text)


def _metadata(request: Request) -> tuple[bytes, int]:
    pairs = (item.strip().partition(" ") for item in request.headers.get("upload-metadata", "").split(","))
    try:
        values = {name: base64.b64decode(value) for name, _, value in pairs}
        if abs(mtime_ms := int(values["mtime"])) < 2**43:
            return values["path"], mtime_ms
    except (KeyError, ValueError):
        pass
    raise UsageError("the header Upload-Metadata must have `path`, and `mtime` in milliseconds since 1970")
