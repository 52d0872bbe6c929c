"""Make the routes of the operations.

Each operation that names a route is part of the public JSON API. Every operation is also offered at
`POST /operations/NAME`, in MessagePack, for longhold's own client.
"""

import time
from collections.abc import Callable
from typing import Any

import anyio
import msgspec
from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from longhold.errors import UsageError
from longhold.model import ACTIVE_STATES, Job, Ticket
from longhold.nearline.messages import MEDIA_TYPE
from longhold.service.context import RequestContext
from longhold.service.operation import Operation, Paged, all_operations
from longhold.web.api import json_requests, json_results, openapi
from longhold.web.api.json_requests import Options
from longhold.web.paging import decode_cursor, encode_cursor
from longhold.web.routes import API, base_url, digest_of, router

_AnyOperation = Operation[Any, Any]


def _public_router(operation: _AnyOperation) -> APIRouter:
    assert operation.route
    method, path = operation.route.split()
    has_body = method != "DELETE" and operation.result_type is not type(None)

    async def answer(request: Request) -> Response:
        given = await json_requests.read(request, operation)
        result = await _run(request, operation, given)
        context, base = request.state.context, base_url(request)
        status = 202 if context.record_not_stored else operation.status if has_body else 204
        headers = await _headers(request, operation, result)
        if not has_body:
            return Response(None, status, headers)
        if operation.item_type:
            result = {"items": result[0], "next": result[1]}
        elif isinstance(result, list):
            result = {"items": result, "next": None}
        return await anyio.to_thread.run_sync(
            lambda: JSONResponse(json_results.to_json(result, base), status, headers)
        )

    module = operation.function.__module__.rpartition(".")[2]
    tag = module.replace("_", " ").capitalize().replace("Nlds", "NLDS")
    made = router(operation.permission, tag, max_body=operation.max_body)
    made.add_api_route(
        path,
        answer,
        methods=[method],
        name=operation.name,
        description=operation.function.__doc__ or "",
        status_code=operation.status if has_body else 204,
        openapi_extra=openapi.describe(operation, has_body),
    )
    return made


def _client_router(operation: _AnyOperation) -> APIRouter:
    async def answer(request: Request) -> Response:
        given = decode_msgpack(await request.body(), operation.request_type)
        result = await _run(request, operation, given)
        return msgpack_response(result, 202 if request.state.context.record_not_stored else 200)

    made = router(operation.permission, max_body=operation.max_body)
    parameters = {"parameters": openapi.option_parameters(operation)}
    made.add_api_route(f"/operations/{operation.name}", answer, methods=["POST"], openapi_extra=parameters)
    return made


async def _run(request: Request, operation: _AnyOperation, given: Any) -> Any:
    """Return the operation's result. Of a paged list, return one page of items and the next cursor."""
    context: RequestContext = request.state.context
    options: Options = json_requests.read_options(request)
    if operation.effect == "job":
        key = request.headers.get("idempotency-key", "").strip('"') or None
        context.submission = context.submission._replace(digest=await digest_of(request), idempotency_key=key)
    if options.after:
        given.after = decode_cursor(options.after, json_requests.field_types(given.__class__)["after"])

    def run() -> Any:
        if not isinstance(result := operation(context, given), Paged):
            return result
        items, next_key = result.first_page(options.limit)
        return items, encode_cursor(next_key)

    return await (_when_ended(run, options.wait) if operation.can_wait else anyio.to_thread.run_sync(run))


async def _when_ended(look: Callable[[], Job | Ticket], seconds: float) -> Job | Ticket:
    """Wait for the job to end, for at most this many seconds. No thread is held while it waits."""
    deadline, delay = time.monotonic() + seconds, 0.02
    while True:
        found = await anyio.to_thread.run_sync(look)
        job = found.job if isinstance(found, Ticket) else found
        if job.state not in ACTIVE_STATES or (left := deadline - time.monotonic()) <= 0:
            return found
        await anyio.sleep(min(delay := min(delay * 1.3, 0.5), left))


async def _headers(request: Request, operation: _AnyOperation, result: object) -> dict[str, str]:
    context, headers = request.state.context, {}
    if operation.status == 202 and isinstance(result, Job):
        headers["Location"] = f"{base_url(request)}{API}/jobs/{result.id}"
    if context.tokens_kept is not None:
        headers["Longhold-Tokens-Kept"] = str(context.tokens_kept)
    # Only the first page of a list is marked, because the stores have to be asked for this.
    if operation.warns_if_stale and "after" not in request.query_params:
        for warning in await anyio.to_thread.run_sync(context.app.warnings_for_listings):
            headers["Longhold-Warning"] = warning.code
    return headers


def decode_msgpack(body: bytes, kind: Any) -> Any:
    try:
        return msgspec.msgpack.decode(body, type=kind)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the request body cannot be read: {str(error)[:300]!a}") from None


def msgpack_response(value: object, status: int = 200) -> Response:
    return Response(msgspec.msgpack.encode(value), status, media_type=MEDIA_TYPE)


ROUTERS = [
    *(_public_router(operation) for operation in all_operations() if operation.route),
    *map(_client_router, all_operations()),
]
