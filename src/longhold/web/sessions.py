"""A browser's session: its cookie, and the CSRF token that proves a request comes from our own page."""

import hmac
from urllib.parse import parse_qsl

from fastapi import Request, Response
from starlette.requests import HTTPConnection

from longhold.errors import Forbidden, UsageError

COOKIE = "longhold_session"
_LINK_COOKIE = "longhold_link_{}"  # Each holding has its own, so that several links can be open at once.
_MAX_FIELDS = 100


def secret_of(connection: HTTPConnection) -> str:
    return connection.cookies.get(COOKIE, "")


def set_cookie(response: Response, secret: str, base_url: str) -> None:
    # SameSite is lax, so that links in emails work. No GET that accepts a session changes a holding.
    response.set_cookie(COOKIE, secret, secure=base_url.startswith("https:"), httponly=True, samesite="lax")


def link_secret_of(connection: HTTPConnection) -> str:
    """Return the secret of the link to the holding that the route's parameter `id` names, if there is one."""
    return connection.cookies.get(_LINK_COOKIE.format(connection.path_params.get("id")), "")


def set_link_cookie(response: Response, holding_id: int, secret: str, base_url: str) -> None:
    name, is_secure = _LINK_COOKIE.format(holding_id), base_url.startswith("https:")
    response.set_cookie(name, secret, secure=is_secure, httponly=True, samesite="lax")


def csrf_token(connection: HTTPConnection) -> str:
    """Return the session's CSRF token. Only a page that was sent to this session can know it."""
    return hmac.new(secret_of(connection).encode(), b"csrf", "sha256").hexdigest()


async def require_csrf_token(request: Request, has_body: bool) -> None:
    given = request.headers.get("x-csrf-token")
    if given is None and has_body and "urlencoded" in request.headers.get("content-type", ""):
        given = dict(await form_fields(request)).get("csrf")
    if not hmac.compare_digest((given or "").encode(), csrf_token(request).encode()):
        raise Forbidden(
            "the form has expired or belongs to another session", "Go back, reload the page, and try again."
        )


async def form_fields(request: Request) -> list[tuple[str, str]]:
    try:
        return parse_qsl((await request.body()).decode(), True, errors="strict", max_num_fields=_MAX_FIELDS)
    except ValueError:
        raise UsageError("the form data is not valid UTF-8, or has too many fields") from None


def local_path(wanted: str) -> str:
    """Return the path to go to after a sign-in: `wanted` if it is on this site, and otherwise the root."""
    is_own = (
        wanted.startswith("/")
        and wanted[1:2] not in ("/", "\\")
        and wanted.isascii()
        and wanted.isprintable()
    )
    return wanted if is_own else "/"
