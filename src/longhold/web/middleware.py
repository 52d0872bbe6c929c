"""Wrap every request: remove secrets from the query, set security headers, catch errors, and log a line."""

import logging
import re
import time
from asyncio import CancelledError
from contextlib import ExitStack
from urllib.parse import unquote_to_bytes

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from longhold.catalog.database import fail_fast
from longhold.errors import TryAgain, as_longhold_error
from longhold.model.sharing import LINK_PATH
from longhold.util.names import show
from longhold.web import problems

# NLDS's client sends its S3 keys in every put and get.
_SECRET_PARAMETERS = (b"access_key", b"secret_key")
_LINK = re.compile(f"^/*{LINK_PATH}.*", re.DOTALL | re.IGNORECASE)
_HEADERS = {
    "content-security-policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}

log = logging.getLogger("longhold.web")


class Middleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        pairs = scope["query_string"].split(b"&")
        scope["query_string"] = b"&".join(
            p for p in pairs if unquote_to_bytes(p.partition(b"=")[0]) not in _SECRET_PARAMETERS
        )
        fail_fast.set(True)
        if scope["type"] == "websocket":
            await self._app(scope, receive, send)
            return
        started, status, request = time.monotonic(), 0, Request(scope)

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            with ExitStack() as request.state.closer:  # Closed after the response is sent.
                await self._app(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass
        except CancelledError:
            if not status:
                await problems.error_response(request, TryAgain("the server is shutting down"))(
                    scope, receive, send_with_headers
                )
        except Exception as error:
            if status:  # The connection is dropped, so that the client knows that the body is incomplete.
                log.error(
                    "the response to %s was interrupted by an error: %s",
                    _request_line(request),
                    as_longhold_error(error),
                    exc_info=True,
                )
            else:
                response = await problems.answer(request, error)
                await response(scope, receive, send_with_headers)
        context = getattr(request.state, "context", None)
        log.log(
            logging.DEBUG if scope["path"].startswith(("/probe/", "/metrics", "/static/")) else logging.INFO,
            "%s %s %s %s in %.3f s",
            request.client.host if request.client else "-",
            context.who.name if context else "-",
            _request_line(request),
            status or "cut off",
            time.monotonic() - started,
        )


def _request_line(request: Request) -> str:
    """Return the method and path for the log. The query may hold a secret, and the path of a link does."""
    path = _LINK.sub(f"{LINK_PATH}...", request.scope["path"][:1000])
    return f"{request.method} {show(path)}"
