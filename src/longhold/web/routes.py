"""Make routers whose routes check the account, its permission and the body's size before they run."""

import base64
import hashlib
from collections.abc import Callable, Coroutine, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any
from urllib.parse import urlsplit

import anyio
from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from pydantic import Field
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import HTTPConnection

from longhold.accounts import links
from longhold.accounts.passwords import TOKEN_PREFIX
from longhold.accounts.principal import AccessLevel, Principal
from longhold.accounts.sign_in import SignInService
from longhold.app.application import App
from longhold.errors import Forbidden, NotFound, Unauthorized, UsageError
from longhold.service.context import RequestContext, Submission
from longhold.service.operation import MAX_BODY
from longhold.util.names import as_bytes, show
from longhold.web import sessions
from longhold.web.repeated_forms import RepeatedForms
from longhold.web.request_data import (
    ExactRequest,
    refuse_bad_text,
    with_buffered_body,
)

API = "/api/v1"
_SAFE_METHODS = ("GET", "HEAD")

# Validation stops at the first error, so that a long list of wrong values costs little.
Texts = Annotated[list[str], Field(fail_fast=True)]
Tags = Annotated[dict[str, str], Field(fail_fast=True)]
Id = Annotated[int, Path(ge=1)]
Number = Annotated[int | None, Query(ge=1, description="The default is the newest.")]


class _AnyText(PathConvertor):
    regex = "(?s:.*)"  # A name may hold a line break.


register_url_convertor("any", _AnyText())


@dataclass(frozen=True)
class Site:
    """The state that all requests to one server share."""

    app: App
    sign_in: SignInService
    # Each kind of work has its own threads, so that a flood of one kind does not delay other requests.
    sign_in_threads: anyio.CapacityLimiter = field(default_factory=lambda: anyio.CapacityLimiter(16))
    upload_threads: anyio.CapacityLimiter = field(default_factory=lambda: anyio.CapacityLimiter(64))
    live_page_threads: anyio.CapacityLimiter = field(default_factory=lambda: anyio.CapacityLimiter(2))
    forms: RepeatedForms = field(default_factory=RepeatedForms)

    def threads_for(self, secret: str) -> anyio.CapacityLimiter | None:
        return None if secret.startswith(TOKEN_PREFIX) else self.sign_in_threads


def site_of(request: HTTPConnection) -> Site:
    site: Site = request.app.state.site
    return site


def address_of(request: HTTPConnection) -> str:
    return show(request.client.host[:60]) if request.client else "unknown"


def base_url(request: HTTPConnection) -> str:
    return (site_of(request).app.settings.web.url or str(request.base_url)).rstrip("/")


def path_of(text: str) -> bytes:
    """Return the bytes of a path from a request, in which a byte that is not UTF-8 is written as \\udcXX."""
    try:
        return as_bytes(text)
    except UnicodeEncodeError:
        raise UsageError(f"{text[:300]!a} is not a valid path") from None


async def digest_of(request: Request, with_body: bool = True) -> str:
    """Return a hash that tells a repeated request from a different one with the same idempotency key."""
    head = request.scope["raw_path"] + b"?" + request.scope["query_string"] + b"\n"
    return hashlib.sha256(head + (await request.body() if with_body else b"")).hexdigest()


async def _context(request: Request) -> RequestContext:
    context: RequestContext = request.state.context
    return context


Context = Annotated[RequestContext, Depends(_context)]


def router(
    need: AccessLevel | None,
    tag: str | None = None,
    *,
    prefix: str = API,
    max_body: int | None = MAX_BODY,
    takes_basic: bool = True,
    for_pages: bool = False,
) -> APIRouter:
    """Return a router whose routes all require the access level `need`, or are public if it is None.

    Without a `tag`, OpenAPI leaves the routes out. If `max_body` is None, each route streams the body
    itself. The level "read" also admits the holder of a link to the holding that the path's `{id}` names.
    """
    # NLDS's routes do not accept a session cookie, because a GET there starts a job.
    takes_session = for_pages or prefix == API

    class GuardedRoute(APIRoute):
        needs = need

        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle, known = super().get_route_handler(), set(_query_parameters(self.dependant))
            described = (self.openapi_extra or {}).get("parameters", ())
            known |= {parameter["name"] for parameter in described if parameter["in"] == "query"}

            async def guarded(request: Request) -> Response:
                request = ExactRequest(request.scope, request.receive)
                request.state.is_page, principal = for_pages, None
                _refuse_other_sites(request)
                if need:
                    if need == "read" and takes_session and _has_link(request):
                        principal = await anyio.to_thread.run_sync(_link_holder, request)
                    principal = principal or await _authenticate(request, takes_basic, takes_session)
                    submission = Submission("ui" if for_pages else "api")
                    request.state.context = RequestContext(
                        site_of(request).app, principal, submission, base_url(request)
                    )
                    principal.require(need)
                refuse_bad_text(request, for_pages)
                if need and prefix == API and (unknown := sorted(request.query_params.keys() - known)):
                    hint = f"Its parameters are: {', '.join(sorted(known)) or 'none'}."
                    raise UsageError(f"this route has no parameter '{show(unknown[0][:100])}'", hint)
                if max_body is not None:
                    request = await with_buffered_body(request, max_body)
                if principal and principal.token == "session" and request.method not in _SAFE_METHODS:
                    await sessions.require_csrf_token(request, max_body is not None)
                    if for_pages and max_body is not None:
                        return await site_of(request).forms.answer(
                            sessions.secret_of(request), await digest_of(request), lambda: handle(request)
                        )
                return await handle(request)

            return guarded

    return APIRouter(
        prefix=prefix, route_class=GuardedRoute, tags=[tag] if tag else [], include_in_schema=bool(tag)
    )


def _query_parameters(route: Dependant) -> Iterator[str]:
    yield from (parameter.alias for parameter in route.query_params)
    for dependency in route.dependencies:
        yield from _query_parameters(dependency)


def is_own_origin(connection: HTTPConnection, origin: str) -> bool:
    return origin.partition("://")[2] in (urlsplit(base_url(connection)).netloc, connection.url.netloc)


def _refuse_other_sites(request: Request) -> None:
    """Raise if another site's page asks for a change. A browser would add a remembered Basic password."""
    if request.method not in _SAFE_METHODS:
        site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
        is_ours = origin is None or is_own_origin(request, origin)
        if site not in ("same-origin", "none") and (site or not is_ours):
            raise Forbidden("the request was refused, because it comes from a page of another web site")


def _has_link(request: Request) -> bool:
    return bool(sessions.link_secret_of(request)) and "authorization" not in request.headers


def _link_holder(request: Request) -> Principal | None:
    """Return None if the link does not work, or if the browser's own session may read the holding."""
    site, address = site_of(request), address_of(request)
    holder = links.holder_of(site.app.catalog, site.app.settings, sessions.link_secret_of(request), address)
    if holder and holder.link and (secret := sessions.secret_of(request)):
        with suppress(Unauthorized, Forbidden, NotFound):
            (user := site.sign_in.by_session(secret, address)).require("read")
            RequestContext(site.app, user, Submission("ui")).holding(holder.link.holding_id)
            return None
    return holder


async def _authenticate(request: Request, takes_basic: bool, takes_session: bool) -> Principal:
    site, address = site_of(request), address_of(request)
    scheme, _, credentials = request.headers.get("authorization", "").strip().partition(" ")
    if takes_session and not scheme and (secret := sessions.secret_of(request)):
        return await anyio.to_thread.run_sync(site.sign_in.by_session, secret, address)
    if scheme.lower() == "bearer":
        token = credentials.strip()
        return await anyio.to_thread.run_sync(
            site.sign_in.by_token, token, address, limiter=site.threads_for(token)
        )
    if scheme.lower() != "basic" or not takes_basic:
        raise Unauthorized(
            "you are not signed in",
            "Send a Bearer "
            f"token{', or a name and password with Basic authentication' if takes_basic else ''}.",
        )
    try:
        name, _, password = base64.b64decode(credentials).decode().partition(":")
    except ValueError:
        raise Unauthorized(
            "for Basic authentication, the name and password must be UTF-8 text encoded in base64"
        ) from None
    return await anyio.to_thread.run_sync(
        site.sign_in.by_password, name, password, address, limiter=site.threads_for(password)
    )
