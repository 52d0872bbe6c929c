"""Turn an exception into a response: an RFC 9457 problem document, an HTML page, or an NLDS error."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus

import anyio
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from longhold import errors
from longhold.errors import Throttled, Unauthorized, as_longhold_error
from longhold.util.names import show
from longhold.web import sessions
from longhold.web.nlds import wire
from longhold.web.ui import deletion, pages

MEDIA_TYPE = "application/problem+json"

# The first class that matches gives the status.
STATUSES = {
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.Gone: 410,
    errors.NotFound: 404,
    errors.KeyReused: 422,
    errors.Conflict: 409,
    errors.OverQuota: 409,
    errors.NothingDone: 409,
    errors.TooLarge: 413,
    errors.Throttled: 429,
    errors.SettingsError: 503,
    errors.UsageError: 400,
    errors.DiskFull: 507,
    errors.TryAgain: 503,
    errors.CatalogError: 503,
    errors.StoreError: 503,
    errors.OutcomeUnknown: 503,
}
# Only admins see the messages of other server errors, because those name hosts and folders.
_SHOWN_TO_USERS = errors.Damaged | errors.DiskFull | errors.Paused
_MAX_VALIDATION_ERRORS = 5

log = logging.getLogger("longhold.web")


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="A message for people: what went wrong, and what to do next.")
    code: str = Field(
        description="An error code for programs. Codes do not change between releases.",
        examples=["not-found"],
    )


def install(app: FastAPI) -> None:
    """Handle the framework's own exceptions. `Middleware` handles all others."""

    async def handle(request: Request, error: Exception) -> Response:
        return error_response(request, error)

    for kind in (HTTPException, RequestValidationError):
        app.add_exception_handler(kind, handle)


async def answer(request: Request, error: Exception) -> Response:
    """Like `error_response`, but lead a browser from a deleted holding to the page that brings it back."""
    if isinstance(error, errors.NotFound) and pages.wants_html(request):
        # If the catalog fails now, the first error is still the one to show.
        with suppress(errors.LongholdError):
            if redirect := await anyio.to_thread.run_sync(deletion.redirect_if_deleted, request):
                return redirect
    return error_response(request, error)


def error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError) and pages.wants_html(request):
        place, name = error.errors()[0]["loc"][0], error.errors()[0]["loc"][-1]
        if place == "path":
            return pages.error_page(request, 404, pages.NO_SUCH_PAGE, {})
        return pages.error_page(request, 422, f"the address has no valid value for '{name}'", {})
    if isinstance(error, RequestValidationError):
        # The values are left out, because one of them may be a password.
        messages = (
            f"{'.'.join(map(str, item['loc']))}: {item['msg']}"
            for item in error.errors()[:_MAX_VALIDATION_ERRORS]
        )
        hint = (
            ""
            if "json" in request.headers.get("content-type", "json")
            else "; send the request body with the content type application/json"
        )
        return _response(request, 422, "usage", show("; ".join(messages)[:2000]) + hint, {})
    if isinstance(error, HTTPException):
        code = HTTPStatus(error.status_code).phrase.lower().replace(" ", "-")
        headers = {"Allow": _allowed_methods(request)} if error.status_code == 405 else error.headers or {}
        return _response(request, error.status_code, code, error.detail, headers)
    status = next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 500)
    known_error, headers = as_longhold_error(error), {}
    detail = str(known_error)
    if status >= 500:
        log.log(logging.ERROR if status == 500 else logging.WARNING, "%s", known_error, exc_info=error)
        context = getattr(request.state, "context", None)
        is_shown = context and not context.who.is_link and isinstance(error, _SHOWN_TO_USERS)
        if not (is_shown or (context and context.who.is_admin)):
            detail = (
                "the server cannot do this at the moment. An operator can find the cause in the server's log."
            )
            if isinstance(error, errors.OutcomeUnknown):
                detail = str(error.after("the cause is in the server's log"))
    if isinstance(error, Unauthorized) and not sessions.secret_of(request):  # A browser would show a dialog.
        headers["WWW-Authenticate"] = 'Basic realm="longhold", charset="UTF-8", Bearer'
    if isinstance(error, Throttled) or status == 503:
        headers["Retry-After"] = str(error.seconds if isinstance(error, Throttled) else 10)
    return _response(request, status, known_error.code, detail, headers)


def _response(request: Request, status: int, code: str, detail: str, headers: Mapping[str, str]) -> Response:
    detail = detail.encode(errors="backslashreplace").decode()
    if request.scope["path"].startswith(wire.PREFIX):
        return wire.error(status, detail, headers)
    if pages.wants_html(request):
        return pages.error_page(request, status, detail, headers)
    problem = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, code=code)
    return Response(problem.model_dump_json(), status, headers, MEDIA_TYPE)


def _allowed_methods(request: Request) -> str:
    routes = (
        route
        for route in iter_route_contexts(request.app.routes)
        if route.path_regex.match(request.scope["path"])
    )
    return ", ".join(sorted({method for route in routes for method in route.methods or ()}))
