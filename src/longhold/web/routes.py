"""Routers whose routes check the account, its permission and the size of the body, before they read that."""

import base64
import hashlib
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any
from urllib.parse import urlsplit

import anyio
from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from pydantic import Field
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import HTTPConnection
from starlette.types import Message

from longhold.accounts.passwords import TOKEN_PREFIX
from longhold.accounts.principal import Need, Principal
from longhold.accounts.sign_in import SignInService
from longhold.app.application import App
from longhold.errors import Forbidden, TooLarge, Unauthorized, UsageError
from longhold.service.context import RequestContext, Submission
from longhold.service.operation import MAX_BODY
from longhold.util.names import as_bytes, show
from longhold.web import sessions
from longhold.web.urls import ExactRequest, refuse_bad_text

API = "/api/v1"
SILENCE_SECONDS = 300
_MAX_COMMAS = 1_000_000
_SAFE = ("GET", "HEAD")

# Each stops at its first fault, so that a long, wrong list costs nothing.
Texts = Annotated[list[str], Field(fail_fast=True)]
Tags = Annotated[dict[str, str], Field(fail_fast=True)]
Id = Annotated[int, Path(ge=1)]
Number = Annotated[int | None, Query(ge=1)]


class _AnyText(PathConvertor):
    regex = "(?s:.*)"  # A name may hold a line break.


register_url_convertor("any", _AnyText())


@dataclass(frozen=True)
class Site:
    app: App
    gate: SignInService
    # Each has threads of its own, so that no flood of sign-ins, uploads or open pages holds up the rest.
    sign_ins: anyio.CapacityLimiter = field(default_factory=lambda: anyio.CapacityLimiter(16))
    uploads: anyio.CapacityLimiter = field(default_factory=lambda: anyio.CapacityLimiter(64))
    live_pages: anyio.CapacityLimiter = field(default_factory=lambda: anyio.CapacityLimiter(2))

    def threads_for(self, secret: str) -> anyio.CapacityLimiter | None:
        return None if secret.startswith(TOKEN_PREFIX) else self.sign_ins


def site_of(request: HTTPConnection) -> Site:
    site: Site = request.app.state.site
    return site


def address_of(request: HTTPConnection) -> str:
    return show(request.client.host[:60]) if request.client else "unknown"


def base_url(request: HTTPConnection) -> str:
    return (site_of(request).app.settings.web.url or str(request.base_url)).rstrip("/")


def path_of(text: str) -> bytes:
    """In JSON, a byte that is not UTF-8 is written as \\udcXX."""
    try:
        return as_bytes(text)
    except UnicodeEncodeError:
        raise UsageError(f"{text[:300]!a} is not a path") from None


async def digest_of(request: Request, with_body: bool = True) -> str:
    """Tells a request that is repeated from another with the same key."""
    head = request.scope["raw_path"] + b"?" + request.scope["query_string"] + b"\n"
    return hashlib.sha256(head + (await request.body() if with_body else b"")).hexdigest()


async def _context(request: Request) -> RequestContext:
    context: RequestContext = request.state.context
    return context


Context = Annotated[RequestContext, Depends(_context)]


def router(
    need: Need | None,
    tag: str | None = None,
    *,
    prefix: str = API,
    max_body: int | None = MAX_BODY,
    takes_basic: bool = True,
    for_pages: bool = False,
) -> APIRouter:
    """With no `need` anybody may call. With no `tag` OpenAPI leaves it out. With no `max_body` it streams."""
    # Not NLDS's routes, where a GET starts a job.
    takes_session = for_pages or prefix == API

    class Guarded(APIRoute):
        needs = need

        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle, known = super().get_route_handler(), set(_parameters(self.dependant))
            described = (self.openapi_extra or {}).get("parameters", ())
            known |= {parameter["name"] for parameter in described if parameter["in"] == "query"}

            async def guarded(request: Request) -> Response:
                request = ExactRequest(request.scope, request.receive)
                request.state.is_page, principal = for_pages, None
                _refuse_other_sites(request)
                if need:
                    site, principal = site_of(request), await _sign_in(request, takes_basic, takes_session)
                    request.state.context = RequestContext(
                        site.app, principal, Submission("ui" if for_pages else "api")
                    )
                    principal.require(need)
                refuse_bad_text(request, for_pages)
                if need and prefix == API and (unknown := sorted(request.query_params.keys() - known)):
                    hint = f"It takes: {', '.join(sorted(known)) or 'none'}."
                    raise UsageError(f"this route has no parameter '{show(unknown[0][:100])}'", hint)
                if max_body is not None:
                    request = await _with_body(request, max_body)
                if principal and principal.token == "session" and request.method not in _SAFE:
                    await sessions.require_proof(request, max_body is not None)
                return await handle(request)

            return guarded

    return APIRouter(
        prefix=prefix, route_class=Guarded, tags=[tag] if tag else [], include_in_schema=bool(tag)
    )


def _parameters(route: Dependant) -> Iterator[str]:
    yield from (one.alias for one in route.query_params)
    for dependency in route.dependencies:
        yield from _parameters(dependency)


async def body_chunks(request: Request) -> AsyncIterator[bytes]:
    chunks = request.stream()
    while True:
        try:
            with anyio.fail_after(SILENCE_SECONDS):
                chunk = await anext(chunks, b"")
        except TimeoutError:
            raise HTTPException(408, f"nothing has arrived for {SILENCE_SECONDS} s") from None
        if not chunk:
            return
        yield chunk


def length_of(request: Request) -> int | None:
    return int(length) if (length := request.headers.get("content-length")) else None


async def _with_body(request: Request, limit: int) -> ExactRequest:
    body, too_large = (
        bytearray(),
        TooLarge(f"the request's body is larger than {limit:,} bytes, the limit here"),
    )
    if (length_of(request) or 0) > limit:
        raise too_large
    async for chunk in body_chunks(request):
        body += chunk
        if len(body) > limit:
            raise too_large
    # Parsing holds up every other request, and takes its time by the number of values.
    if body.count(b",") > _MAX_COMMAS:
        raise TooLarge(f"the request's body has more than {_MAX_COMMAS:,} values")
    unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

    async def receive() -> Message:
        return unread.pop() if unread else await request.receive()

    return ExactRequest(request.scope, receive)


def is_own_origin(connection: HTTPConnection, origin: str) -> bool:
    return origin.partition("://")[2] in (urlsplit(base_url(connection)).netloc, connection.url.netloc)


def _refuse_other_sites(request: Request) -> None:
    """A browser sends the Basic password that it remembers with any page's request."""
    if request.method not in _SAFE:
        site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
        is_ours = origin is None or is_own_origin(request, origin)
        if site not in ("same-origin", "none") and (site or not is_ours):
            raise Forbidden("another site's page may not change anything here")


async def _sign_in(request: Request, takes_basic: bool, takes_session: bool) -> Principal:
    site, address = site_of(request), address_of(request)
    scheme, _, given = request.headers.get("authorization", "").strip().partition(" ")
    if takes_session and not scheme and (secret := sessions.secret_of(request)):
        return await anyio.to_thread.run_sync(site.gate.by_session, secret, address)
    if scheme.lower() == "bearer":
        token = given.strip()
        return await anyio.to_thread.run_sync(
            site.gate.by_token, token, address, limiter=site.threads_for(token)
        )
    if scheme.lower() != "basic" or not takes_basic:
        raise Unauthorized(f"sign in with a Bearer token{', or with Basic' if takes_basic else ''}")
    try:
        name, _, password = base64.b64decode(given).decode().partition(":")
    except ValueError:
        raise Unauthorized("the name and password must be UTF-8, in base64") from None
    return await anyio.to_thread.run_sync(
        site.gate.by_password, name, password, address, limiter=site.threads_for(password)
    )
