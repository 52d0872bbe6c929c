"""A browser's session: its cookie, and the proof that a request comes from one of our own pages."""

import hmac
from urllib.parse import parse_qsl

from fastapi import Request, Response
from starlette.requests import HTTPConnection

from longhold.errors import Forbidden, UsageError

COOKIE = "longhold_session"
_MAX_FIELDS = 100


def secret_of(connection: HTTPConnection) -> str:
    return connection.cookies.get(COOKIE, "")


def set_cookie(response: Response, secret: str, base_url: str) -> None:
    # Lax, so that a link in a mail leads to its page. No GET that takes a session changes a holding.
    response.set_cookie(COOKIE, secret, secure=base_url.startswith("https:"), httponly=True, samesite="lax")


def proof_for(connection: HTTPConnection) -> str:
    """Only a page that this session was given can know it."""
    return hmac.new(secret_of(connection).encode(), b"csrf", "sha256").hexdigest()


async def require_proof(request: Request, has_body: bool) -> None:
    given = request.headers.get("x-csrf-token")
    if given is None and has_body and "urlencoded" in request.headers.get("content-type", ""):
        given = dict(await fields_of(request)).get("csrf")
    if not hmac.compare_digest((given or "").encode(), proof_for(request).encode()):
        raise Forbidden("the form is not from this session", "Go back, reload the page, and try again.")


async def fields_of(request: Request) -> list[tuple[str, str]]:
    try:
        return parse_qsl((await request.body()).decode(), True, errors="strict", max_num_fields=_MAX_FIELDS)
    except ValueError:
        raise UsageError("the form is not UTF-8, or has too many fields") from None


def own_path(wanted: str) -> str:
    """Where to go after the sign-in. Never to another site."""
    is_own = (
        wanted.startswith("/")
        and wanted[1:2] not in ("/", "\\")
        and wanted.isascii()
        and wanted.isprintable()
    )
    return wanted if is_own else "/"
