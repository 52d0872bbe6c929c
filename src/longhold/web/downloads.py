"""Send archived bytes, with support for `Range` and `ETag`.

They are always sent as an attachment, so that no browser runs them as a page of this site.
"""

import base64
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Header, HTTPException, Request, Response
from fastapi.responses import StreamingResponse

from longhold.jobs.pauses import refuse_if_paused
from longhold.model import Entry
from longhold.nearline.messages import JOB_HEADER
from longhold.web.routes import API

OCTETS = "application/octet-stream"
_BINARY = {"content": {OCTETS: {"schema": {"type": "string", "format": "binary"}}}}
RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"description": "The whole file.", **_BINARY},
    206: {"description": "The part of the file that the Range header asked for.", **_BINARY},
    304: {"description": "The file has not changed: its ETag matches the If-None-Match header."},
}
GetJob = Annotated[int | None, Header(alias=JOB_HEADER, ge=1, lt=2**63, include_in_schema=False)]

_RANGE = re.compile(r"bytes=([0-9]{0,19})-([0-9]{0,19})", re.IGNORECASE)


def file_url(base: str, holding_id: int, entry: Entry) -> str:
    """Return a URL that always gives the same bytes, because it names the version that added the file."""
    return f"{base}{API}/holdings/{holding_id}/files{quote(entry.path)}?version={entry.since}"


def digest_header(sha256: bytes) -> dict[str, str]:
    return {"Repr-Digest": f"sha-256=:{base64.b64encode(sha256).decode()}:"}


def attachment(name: str) -> str:
    safe = re.sub(r"[^A-Za-z0-9._-]", "_", name)
    return f"attachment; filename=\"{safe}\"; filename*=UTF-8''{quote(name, safe='')}"


def download(
    request: Request,
    name: str,
    size: int,
    etag: str,
    read: Callable[[range], Iterator[bytes]],
    log_read: Callable[[], None] | None,
    more_headers: Callable[[], dict[str, str]] = dict,
) -> Response:
    """`log_read` writes the audit log's line. It is None only for bytes that are not from a holding."""
    if log_read:
        refuse_if_paused(request.state.context.catalog, "retrieval")
    etag = f'"{etag}"'
    headers = {"ETag": etag, "Accept-Ranges": "bytes", "Cache-Control": "private, no-cache"}
    if _matches_etag(request.headers.get("if-none-match", ""), etag):
        return Response(status_code=304, headers=headers)
    if not _matches_etag(request.headers.get("if-match", "*"), etag):
        raise HTTPException(412, "the file's ETag does not match the If-Match header")
    part = _requested_range(request, size) if request.headers.get("if-range", etag) == etag else None
    wanted = part or range(size)
    headers |= more_headers() | {
        "Content-Length": str(len(wanted)),
        "Content-Disposition": attachment(name),
    }
    if part:
        headers["Content-Range"] = f"bytes {part.start}-{part.stop - 1}/{size}"
    # HEAD reads too, because that raises if the bytes are out of reach.
    chunks = read(wanted[:0] if request.method == "HEAD" else wanted)
    if "text/html" in request.headers.get("accept", ""):
        # A browser shows an error page only if the error comes before the first byte.
        chunks = chain(list(islice(chunks, 1)), chunks)
    if log_read and request.method != "HEAD":
        log_read()
    return StreamingResponse(
        () if request.method == "HEAD" else chunks, 206 if part else 200, headers, OCTETS
    )


def _matches_etag(header: str, etag: str) -> bool:
    return any(item.strip().removeprefix("W/") in (etag, "*") for item in header.split(","))


def _requested_range(request: Request, size: int) -> range | None:
    """Return the requested range, or None for the whole file.

    A header that is malformed, or has several ranges, is ignored, as RFC 9110 allows.
    """
    match = _RANGE.fullmatch(request.headers.get("range", ""))
    first, last = match.groups() if match else ("", "")
    if not size or not (first or last) or (first and last and int(first) > int(last)):
        return None
    wanted = (
        range(int(first), min(int(last or size) + 1, size))
        if first
        else range(max(size - int(last), 0), size)
    )
    if not wanted:
        raise HTTPException(
            416,
            f"the requested range is outside the file, which has {size:,} bytes",
            {"Content-Range": f"bytes */{size}"},
        )
    return wanted
