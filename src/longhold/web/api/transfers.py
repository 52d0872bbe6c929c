"""The routes for the remote client's puts, gets and diffs. `nearline/messages.py` defines their bodies."""

from collections.abc import Iterator
from typing import Annotated

import anyio
from fastapi import Depends, Header, Query, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse

from longhold.model import as_json
from longhold.nearline import messages
from longhold.nearline.put_plan import Extent
from longhold.nearline.put_reception import MAX_ENTRIES
from longhold.packio.offline import OnTape
from longhold.service import client_reads, client_transfers, storage
from longhold.service.operation import MAX_LIST_BODY
from longhold.web.api.operations import decode_msgpack, msgpack_response
from longhold.web.downloads import GetJob
from longhold.web.request_data import body_as_file
from longhold.web.routes import Context, Id, router, site_of

users = router("use", max_body=MAX_LIST_BODY)
uploaders = router("use", max_body=None)
ROUTERS = [users, uploaders]


async def _body(request: Request) -> bytes:
    return await request.body()


RawBody = Annotated[bytes, Depends(_body)]
LeaseToken = Annotated[str, Header(alias=messages.RUN_HEADER)]


@users.post("/transfers/places")
def get_server_paths(context: Context) -> Response:
    return msgpack_response(client_transfers.server_paths(context))


@users.post("/transfers/terms")
def get_put_settings(context: Context, body: RawBody) -> Response:
    return msgpack_response(
        client_transfers.put_settings(context, decode_msgpack(body, messages.PutSettingsRequest))
    )


@users.post("/transfers")
def open_transfer(context: Context, body: RawBody) -> Response:
    opening = decode_msgpack(body, messages.PutOpening | messages.GetOpening)
    is_put = isinstance(opening, messages.PutOpening)
    return msgpack_response(
        (client_transfers.open_put if is_put else client_transfers.open_get)(context, opening)
    )


@users.post("/transfers/{id}/turn")
def lock_holding(context: Context, id: Id, token: LeaseToken, body: RawBody) -> Response:
    with client_transfers.job_lease(context, id, token, "put") as lease:
        return msgpack_response(client_transfers.lock_holding(context, lease, decode_msgpack(body, Extent)))


@users.post("/transfers/{id}/confirmations")
async def confirm_content(
    request: Request, context: Context, id: Id, token: LeaseToken, body: RawBody
) -> Response:
    """It uses an upload thread, because it may read for a long time."""

    def confirm() -> list[bytes]:
        digests = decode_msgpack(body, messages.ContentRequest).digests
        with client_transfers.job_lease(context, id, token, "put") as lease:
            return client_transfers.confirm_content(context, lease, digests)

    return msgpack_response(await anyio.to_thread.run_sync(confirm, limiter=site_of(request).upload_threads))


@uploaders.post("/transfers/{id}/packs")
async def receive_pack(
    request: Request,
    context: Context,
    id: Id,
    token: LeaseToken,
    size: Annotated[int, Query(ge=0, le=2**50)],
    entries: Annotated[int, Query(ge=1, le=MAX_ENTRIES)],
    expected: Annotated[int, Query(ge=0, le=2**50)] = 0,
) -> Response:
    """Store the pack in the body. `size` and `entries` are upper bounds. `expected` is its likely size."""

    def receive() -> None:
        with client_transfers.job_lease(context, id, token, "put") as lease:
            client_transfers.receive_pack(context, lease, body_as_file(request), size, entries, expected)

    await anyio.to_thread.run_sync(receive, limiter=site_of(request).upload_threads)
    return msgpack_response(None)


@users.post("/transfers/{id}/reports")
def report(context: Context, id: Id, token: LeaseToken, body: RawBody) -> Response:
    with client_transfers.job_lease(context, id, token) as lease:
        client_transfers.report(context, lease, decode_msgpack(body, messages.Report))
    return msgpack_response(None)


@users.post("/transfers/{id}/end")
def end_transfer(context: Context, id: Id, token: LeaseToken, body: RawBody) -> Response:
    with client_transfers.job_lease(context, id, token) as lease:
        client_transfers.end(context, lease, decode_msgpack(body, messages.EndRequest))
    return msgpack_response(None)


@users.post("/holdings/{id}/lookups")
def look_up(context: Context, id: Id, body: RawBody) -> Response:
    return msgpack_response(client_reads.lookup(context, id, decode_msgpack(body, messages.PathsRequest)))


@users.post("/holdings/{id}/children")
def list_children(context: Context, id: Id, body: RawBody) -> Response:
    return msgpack_response(client_reads.children(context, id, decode_msgpack(body, messages.BrowseRequest)))


@users.post("/holdings/{id}/selections")
def select(context: Context, id: Id, body: RawBody) -> Response:
    """Stream pages of entries, each preceded by its length. An empty frame marks the end."""
    last_deletion = client_reads.last_deletion(context, id)
    pages = client_reads.selection(context, id, decode_msgpack(body, messages.SelectRequest))

    def frames() -> Iterator[bytes]:
        yield from map(messages.framed, pages)
        # A deletion during the listing may have left a gap. Without the end mark, the client asks again.
        if client_reads.last_deletion(context, id) == last_deletion:
            yield messages.LAST_FRAME

    return StreamingResponse(frames(), media_type=messages.MEDIA_TYPE)


@users.post("/holdings/{id}/checks")
async def check_stored(request: Request, context: Context, id: Id, body: RawBody) -> Response:
    """Say which files are not safely stored.

    It uses an upload thread, because it may read for a long time.
    """
    query, threads = decode_msgpack(body, messages.PathsRequest), site_of(request).upload_threads
    return msgpack_response(
        await anyio.to_thread.run_sync(client_reads.why_unsafe, context, id, query, limiter=threads)
    )


@users.post("/holdings/{id}/known-content")
def known_content(context: Context, id: Id, body: RawBody) -> Response:
    return msgpack_response(
        client_reads.known_content(context, id, decode_msgpack(body, messages.ContentRequest))
    )


@users.post("/holdings/{id}/changes")
def note_changed(context: Context, id: Id, body: RawBody) -> Response:
    client_reads.note_changed(context, id, decode_msgpack(body, messages.PathsRequest))
    return msgpack_response(None)


@users.post("/holdings/{id}/contents")
def read_contents(context: Context, id: Id, body: RawBody, get_job: GetJob = None) -> Response:
    """Return the files' contents. If any is on tape, answer 202 with the job that recalls it."""
    try:
        return msgpack_response(
            client_reads.contents(context, id, decode_msgpack(body, messages.PathsRequest), get_job)
        )
    except OnTape as offline:
        job = storage.stage_pack(context, context.holding(id), offline.packs[0])
    return JSONResponse(as_json.job(job), 202)
