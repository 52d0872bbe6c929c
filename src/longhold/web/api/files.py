"""The routes whose bodies are files and not JSON: uploads and downloads."""

import hashlib
import math
import os
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Annotated, Any
from urllib.parse import unquote_to_bytes, urlencode

import anyio
from fastapi import Header, Path, Query, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse, StreamingResponse

from longhold.errors import Forbidden, NotFound, UsageError
from longhold.model import Job, Ticket, as_json
from longhold.model.deposits import DepositOptions
from longhold.nearline.archived import refuse_if_stale
from longhold.packio import streaming
from longhold.packio.nlds_reader import NldsReader
from longhold.packio.offline import OnTape
from longhold.service import client_transfers, deposit, queries, registries, storage
from longhold.service.context import Submission
from longhold.stores.base import CHUNK_SIZE
from longhold.util.names import show, split
from longhold.web import downloads
from longhold.web.api import openapi
from longhold.web.request_data import body_in_thread, content_length
from longhold.web.routes import API, Context, Id, Number, base_url, digest_of, path_of, router, site_of

users = router("use", "Files")
uploaders = router("use", "Files", max_body=None)
readers = router("read", "Files")
ROUTERS = [readers, users, uploaders]

_FILE = "/holdings/{id}/files/{path:any}"
_XML = "application/xml"
_PACKAGE_BODY = {
    "required": True,
    "content": {downloads.OCTETS: {"schema": {"type": "string", "format": "binary"}}},
}
_RECALLING: dict[int | str, dict[str, Any]] = {
    202: openapi.result(
        Job,
        "The file is on tape, and the job in the response is recalling it. Repeat the request after the "
        "number of seconds in the Retry-After header.",
    )
}


@readers.head(_FILE, include_in_schema=False)
@readers.get(_FILE, response_class=Response, responses=downloads.RESPONSES | _RECALLING)
def read_file(
    request: Request,
    context: Context,
    id: Id,
    path: Annotated[str, Path(description="The file's full path in the holding, without the leading slash.")],
    version: Number = None,
    get_job: downloads.GetJob = None,
) -> Response:
    """Download a file.

    You can use the headers `Range`, `If-Range` and `If-None-Match`. The ETag is the file's SHA-256.

    The server checks every byte before it sends it, also in a range, and heals damage with the parity data.
    If some bytes cannot be healed, the server closes the connection before them.
    """
    # The framework has replaced the bytes of `path` that are not UTF-8, so the raw path is used.
    exact_path = b"/" + unquote_to_bytes(request.scope["raw_path"]).split(b"/", API.count("/") + 4)[-1]
    holding = context.holding(id)
    if version is None:
        refuse_if_stale(context.app.warnings_for_listings())
    number = version or holding.newest.number
    file = queries.entry(context, holding, number, exact_path)
    if file.sha256 is None:
        raise NotFound(f"{show(exact_path)} is a {file.kind}, so it has no content to download")
    name = split(exact_path)[1].decode(errors="replace")
    log = partial(client_transfers.log_download, context, holding, number, [file.path], get_job)
    try:
        (file,) = NldsReader(context.app.repo).with_checksums([file])
        assert file.sha256
        checksum_headers = downloads.digest_header(file.sha256) | {"Longhold-Checked": "yes"}
        read = partial(streaming.stream, context.app.repo, file)
        return downloads.download(
            request, name, file.size, file.sha256.hex(), read, log, checksum_headers.copy
        )
    except OnTape as offline:
        if context.who.is_link and "text/html" in request.headers.get("accept", ""):
            place = urlencode({"path": exact_path, "version": file.since})
            return RedirectResponse(f"/holdings/{id}/file?{place}", 303)
        if context.who.is_link:
            raise Forbidden(
                "this file is on tape, and a link cannot recall it", "Ask its owner to do that."
            ) from None
        job = storage.stage_pack(context, holding, offline.packs[0])
    if context.who.token == "session":
        return RedirectResponse(f"/jobs/{job.id}?done=recall", 303)
    seconds = math.ceil(context.app.settings.policy.poll_seconds)
    headers = {"Retry-After": str(seconds), "Location": f"{base_url(request)}{API}/jobs/{job.id}"}
    return JSONResponse(as_json.job(job), 202, headers | {"Cache-Control": "no-store"})


@uploaders.post(
    "/tickets",
    status_code=202,
    responses={
        202: openapi.result(Ticket, "The new ticket, which is the job that checks and stores the package.")
    },
    openapi_extra={"requestBody": _PACKAGE_BODY},
)
async def upload_package(
    request: Request,
    context: Context,
    name: Annotated[str, Query(description="The package's file name.", examples=["thesis.zip"])],
    identifier: Annotated[
        str | None,
        Query(
            description=(
                "The persistent identifier of the asset. Required if the upload contains plain files and "
                "is not a BagIt, E-ARK or koala package."
            )
        ),
    ] = None,
    group: Annotated[
        str | None,
        Query(
            description=(
                "The group that the asset belongs to. Required if your account has several groups. If the "
                "asset already exists, this must be its group."
            )
        ),
    ] = None,
    check: Annotated[
        bool, Query(description="If true, the package is only checked, and is not stored.")
    ] = False,
    sha256: Annotated[
        str | None,
        Query(
            pattern="^[0-9a-fA-F]{64}$",
            description=(
                "The SHA-256 of the package, in hexadecimal. The server uses it to check that the upload "
                "arrived intact."
            ),
        ),
    ] = None,
    add: Annotated[
        bool,
        Query(
            description="Add the package to the holding as an accrual, and keep its earlier files current."
        ),
    ] = False,
    lenient: Annotated[
        bool,
        Query(
            description="Store the package even if it breaks requirements of E-ARK or has an outdated "
            "checksum list, and keep the findings."
        ),
    ] = False,
    zip_encoding: Annotated[
        str | None,
        Query(
            description="The encoding of the names in a zip file that does not state one, such as `cp850`."
        ),
    ] = None,
    id_from_name: Annotated[
        bool, Query(description="Archive plain files under an identifier that is made from `name`.")
    ] = False,
    idempotency_key: Annotated[
        str | None,
        Header(
            description=(
                "A unique text of your choice. If you repeat the upload with the same key, no second "
                "ticket is created."
            )
        ),
    ] = None,
) -> Response:
    """Deposit a package.

    Send the tar, zip or 7z file itself as the request body. The response is a ticket, which is the job that
    checks and stores the package. Keep your own copy until the ticket's state is `done`.
    """
    # `curl -d` sends a file as a form, and removes its line breaks.
    is_form = request.headers.get("content-type", "").startswith(("multipart/", "application/x-www-form"))
    if is_form or request.headers.get("content-encoding", "identity") != "identity":
        hint = (
            "Send the package file itself as the body, for example with `curl -T` or with the content type "
            f"{downloads.OCTETS}."
        )
        raise UsageError(
            "the package was sent as a form or with a Content-Encoding, which this route does not accept",
            hint,
        )
    key = (idempotency_key or "").strip('"') or None
    context.submission = Submission("api", await digest_of(request, with_body=False), key)
    receive = partial(
        deposit.receive_package,
        context,
        path_of(name),
        body_in_thread(request),
        length=content_length(request),
        sha256=sha256,
        identifier=identifier,
        group=group,
        check=check,
        options=DepositOptions(add, lenient, zip_encoding, id_from_name),
    )
    ticket = await anyio.to_thread.run_sync(receive, limiter=site_of(request).upload_threads)
    location = f"{base_url(request)}{API}/tickets/{ticket.job.id}"
    return JSONResponse(as_json.ticket(ticket), 202, {"Location": location})


@users.head("/dips/{id}", include_in_schema=False)
@users.get("/dips/{id}", response_class=Response, responses=downloads.RESPONSES)
def download_dip(request: Request, context: Context, id: Id) -> Response:
    """Fetch a download package that you have requested.

    The status is 409 until the package is ready, and 410 after it has been removed from the download folder.
    """
    file, name, log = deposit.open_dip(context, id)
    request.state.closer.enter_context(file)

    def read(wanted: range) -> Iterator[bytes]:
        for start in wanted[::CHUNK_SIZE]:
            yield os.pread(file.fileno(), min(CHUNK_SIZE, wanted.stop - start), start)

    def digest() -> dict[str, str]:
        if "sha-256" not in request.headers.get("want-repr-digest", ""):
            return {}
        return downloads.digest_header(hashlib.file_digest(file, "sha256").digest())

    status = os.fstat(file.fileno())
    return downloads.download(
        request, name, status.st_size, f"{id}-{status.st_mtime_ns:x}", read, log, digest
    )


@users.get("/schemas/{name}", response_class=Response, responses=downloads.RESPONSES)
def read_schema(request: Request, context: Context, name: str) -> Response:
    """Download an XML schema."""
    schemas = registries.list_schemas(context, registries.ListByName())
    if (body := next((schema.body for schema in schemas if schema.name == name), None)) is None:
        raise NotFound(f"there is no schema '{show(name)}'")
    etag = hashlib.sha256(body).hexdigest()
    return downloads.download(
        request, name, len(body), etag, lambda part: iter([body[part.start : part.stop]]), log_read=None
    )


@users.get("/holdings/{id}/premis", response_class=Response, responses={200: {"content": {_XML: {}}}})
def get_premis(context: Context, id: Id) -> Response:
    """Download a PREMIS 3 document with a holding's files, its preservation events and their agents.

    The document is sent as it is written. If the server cannot finish it, the server closes the connection
    before the last end tag.
    """
    chunks = storage.premis(context, id)
    first = next(chunks)  # An early error can still become an error response.
    headers = {"Content-Disposition": f'attachment; filename="premis-{id}.xml"'}
    return StreamingResponse(chain([first], chunks), 200, headers, _XML)
