"""The routes for the remote client's puts, gets and diffs. `nearline/messages.py` has the bodies."""

from collections.abc import Iterator
from typing import Annotated, Any

import anyio
import msgspec
from fastapi import Depends, Header, Query, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse

from longhold import as_json
from longhold.care.reading import OnTape
from longhold.desk import holdings, reading, tiers, transfers
from longhold.errors import UsageError
from longhold.nearline import messages
from longhold.nearline.put_plan import Extent
from longhold.nearline.put_reception import MAX_ENTRIES
from longhold.web.api.asking import Id
from longhold.web.bodies import body_as_file
from longhold.web.routes import MAX_LIST_BODY, Visiting, router, site_of

users = router("use", max_body=MAX_LIST_BODY)
senders = router("use", max_body=None)
ROUTERS = [users, senders]


async def _body(request: Request) -> bytes:
    return await request.body()


Packed = Annotated[bytes, Depends(_body)]
Run = Annotated[str, Header(alias=messages.RUN_HEADER)]


@users.post("/transfers/places")
def get_places(visit: Visiting) -> Response:
    return _answer(transfers.places(visit))


@users.post("/transfers/terms")
def get_terms(visit: Visiting, body: Packed) -> Response:
    return _answer(transfers.terms(visit, _decode(body, messages.TermsAsked)))


@users.post("/transfers")
def open_transfer(visit: Visiting, body: Packed) -> Response:
    asked = _decode(body, messages.PutOpening | messages.GetOpening)
    is_put = isinstance(asked, messages.PutOpening)
    return _answer((transfers.open_put if is_put else transfers.open_get)(visit, asked))


@users.post("/transfers/{id}/turn")
def take_turn(visit: Visiting, id: Id, run: Run, body: Packed) -> Response:
    with transfers.holding_lease(visit, id, run, "put") as lease:
        return _answer(transfers.take_turn(visit, lease, _decode(body, Extent)))


@senders.post("/transfers/{id}/packs")
async def receive_pack(
    request: Request,
    visit: Visiting,
    id: Id,
    run: Run,
    size: Annotated[int, Query(ge=0, le=2**50)],
    entries: Annotated[int, Query(ge=1, le=MAX_ENTRIES)],
) -> Response:
    """Both numbers are upper bounds."""

    def receive() -> None:
        with transfers.holding_lease(visit, id, run, "put") as lease:
            transfers.receive_pack(visit, lease, body_as_file(request), size, entries)

    await anyio.to_thread.run_sync(receive, limiter=site_of(request).uploads)
    return _answer(None)


@users.post("/transfers/{id}/reports")
def report(visit: Visiting, id: Id, run: Run, body: Packed) -> Response:
    with transfers.holding_lease(visit, id, run) as lease:
        transfers.report(visit, lease, _decode(body, messages.Report))
    return _answer(None)


@users.post("/transfers/{id}/end")
def end_transfer(visit: Visiting, id: Id, run: Run, body: Packed) -> Response:
    with transfers.holding_lease(visit, id, run) as lease:
        transfers.end(visit, lease, _decode(body, messages.Ending))
    return _answer(None)


@users.post("/holdings/{id}/lookups")
def look_up(visit: Visiting, id: Id, body: Packed) -> Response:
    return _answer(reading.lookup(visit, id, _decode(body, messages.Wanted)))


@users.post("/holdings/{id}/children")
def list_children(visit: Visiting, id: Id, body: Packed) -> Response:
    return _answer(reading.children(visit, id, _decode(body, messages.Browsing)))


@users.post("/holdings/{id}/selections")
def select(visit: Visiting, id: Id, body: Packed) -> Response:
    """Pages, each after its length. An empty one ends them."""
    last_deletion = holdings.last_deletion(visit, id)
    pages = reading.selection(visit, id, _decode(body, messages.Selecting))

    def frames() -> Iterator[bytes]:
        yield from map(messages.framed, pages)
        # A deletion meanwhile may have left a gap. A client asks again for a list that has no end.
        if holdings.last_deletion(visit, id) == last_deletion:
            yield messages.LAST_FRAME

    return StreamingResponse(frames(), media_type=messages.MEDIA_TYPE)


@users.post("/holdings/{id}/checks")
async def check(request: Request, visit: Visiting, id: Id, body: Packed) -> Response:
    """It may read for a long time."""
    wanted, threads = _decode(body, messages.Wanted), site_of(request).uploads
    return _answer(await anyio.to_thread.run_sync(reading.why_unsafe, visit, id, wanted, limiter=threads))


@users.post("/holdings/{id}/changes")
def note_changed(visit: Visiting, id: Id, body: Packed) -> Response:
    reading.note_changed(visit, id, _decode(body, messages.Wanted))
    return _answer(None)


@users.post("/holdings/{id}/contents")
def read_contents(visit: Visiting, id: Id, body: Packed) -> Response:
    """If any is on tape, it answers as a download does."""
    try:
        return _answer(reading.contents(visit, id, _decode(body, messages.Wanted)))
    except OnTape as offline:
        job = tiers.stage_pack(visit, holdings.get(visit, id), offline.packs[0])
    return JSONResponse(as_json.job(job), 202)


def _decode(body: bytes, kind: Any) -> Any:
    try:
        return msgspec.msgpack.decode(body, type=kind)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the body cannot be read: {str(error)[:300]!a}") from None


def _answer(value: object) -> Response:
    return Response(msgspec.msgpack.encode(value), media_type=messages.MEDIA_TYPE)
