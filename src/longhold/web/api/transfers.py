"""The routes for the remote client's puts, gets and diffs. `nearline/messages.py` has the bodies."""

from collections.abc import Iterator
from typing import Annotated, Any

import anyio
import msgspec
from fastapi import Depends, Header, Query, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse

from longhold.desk import holdings, reading, tiers, transfers
from longhold.errors import UsageError
from longhold.model import as_json
from longhold.nearline import messages
from longhold.nearline.put_plan import Extent
from longhold.nearline.put_reception import MAX_ENTRIES
from longhold.packio.reader import OnTape
from longhold.web.api.asking import Id
from longhold.web.bodies import body_as_file
from longhold.web.routes import MAX_LIST_BODY, Context, router, site_of

users = router("use", max_body=MAX_LIST_BODY)
senders = router("use", max_body=None)
ROUTERS = [users, senders]


async def _body(request: Request) -> bytes:
    return await request.body()


Packed = Annotated[bytes, Depends(_body)]
Run = Annotated[str, Header(alias=messages.RUN_HEADER)]


@users.post("/transfers/places")
def get_places(context: Context) -> Response:
    return _answer(transfers.places(context))


@users.post("/transfers/terms")
def get_terms(context: Context, body: Packed) -> Response:
    return _answer(transfers.terms(context, _decode(body, messages.PutSettingsRequest)))


@users.post("/transfers")
def open_transfer(context: Context, body: Packed) -> Response:
    asked = _decode(body, messages.PutOpening | messages.GetOpening)
    is_put = isinstance(asked, messages.PutOpening)
    return _answer((transfers.open_put if is_put else transfers.open_get)(context, asked))


@users.post("/transfers/{id}/turn")
def take_turn(context: Context, id: Id, run: Run, body: Packed) -> Response:
    with transfers.holding_lease(context, id, run, "put") as lease:
        return _answer(transfers.take_turn(context, lease, _decode(body, Extent)))


@senders.post("/transfers/{id}/packs")
async def receive_pack(
    request: Request,
    context: Context,
    id: Id,
    run: Run,
    size: Annotated[int, Query(ge=0, le=2**50)],
    entries: Annotated[int, Query(ge=1, le=MAX_ENTRIES)],
) -> Response:
    """Both numbers are upper bounds."""

    def receive() -> None:
        with transfers.holding_lease(context, id, run, "put") as lease:
            transfers.receive_pack(context, lease, body_as_file(request), size, entries)

    await anyio.to_thread.run_sync(receive, limiter=site_of(request).uploads)
    return _answer(None)


@users.post("/transfers/{id}/reports")
def report(context: Context, id: Id, run: Run, body: Packed) -> Response:
    with transfers.holding_lease(context, id, run) as lease:
        transfers.report(context, lease, _decode(body, messages.Report))
    return _answer(None)


@users.post("/transfers/{id}/end")
def end_transfer(context: Context, id: Id, run: Run, body: Packed) -> Response:
    with transfers.holding_lease(context, id, run) as lease:
        transfers.end(context, lease, _decode(body, messages.Ending))
    return _answer(None)


@users.post("/holdings/{id}/lookups")
def look_up(context: Context, id: Id, body: Packed) -> Response:
    return _answer(reading.lookup(context, id, _decode(body, messages.PathsRequest)))


@users.post("/holdings/{id}/children")
def list_children(context: Context, id: Id, body: Packed) -> Response:
    return _answer(reading.children(context, id, _decode(body, messages.Browsing)))


@users.post("/holdings/{id}/selections")
def select(context: Context, id: Id, body: Packed) -> Response:
    """Pages, each after its length. An empty one ends them."""
    last_deletion = holdings.last_deletion(context, id)
    pages = reading.selection(context, id, _decode(body, messages.Selecting))

    def frames() -> Iterator[bytes]:
        yield from map(messages.framed, pages)
        # A deletion meanwhile may have left a gap. A client asks again for a list that has no end.
        if holdings.last_deletion(context, id) == last_deletion:
            yield messages.LAST_FRAME

    return StreamingResponse(frames(), media_type=messages.MEDIA_TYPE)


@users.post("/holdings/{id}/checks")
async def check(request: Request, context: Context, id: Id, body: Packed) -> Response:
    """It may read for a long time."""
    wanted, threads = _decode(body, messages.PathsRequest), site_of(request).uploads
    return _answer(await anyio.to_thread.run_sync(reading.why_unsafe, context, id, wanted, limiter=threads))


@users.post("/holdings/{id}/changes")
def note_changed(context: Context, id: Id, body: Packed) -> Response:
    reading.note_changed(context, id, _decode(body, messages.PathsRequest))
    return _answer(None)


@users.post("/holdings/{id}/contents")
def read_contents(context: Context, id: Id, body: Packed) -> Response:
    """If any is on tape, it answers as a download does."""
    try:
        return _answer(reading.contents(context, id, _decode(body, messages.PathsRequest)))
    except OnTape as offline:
        job = tiers.stage_pack(context, holdings.get(context, id), offline.packs[0])
    return JSONResponse(as_json.job(job), 202)


def _decode(body: bytes, kind: Any) -> Any:
    try:
        return msgspec.msgpack.decode(body, type=kind)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the body cannot be read: {str(error)[:300]!a}") from None


def _answer(value: object) -> Response:
    return Response(msgspec.msgpack.encode(value), media_type=messages.MEDIA_TYPE)
