"""The forms for signing in and out, and the static files that the pages load."""

import hashlib
from functools import cache
from importlib.resources import files
from pathlib import PurePath
from typing import Literal

import anyio
from fastapi import Request, Response

from longhold.catalog import accounts as account_table
from longhold.errors import Throttled, Unauthorized
from longhold.service import accounts
from longhold.web import auth, sessions
from longhold.web.routes import Context, address_of, site_of
from longhold.web.ui.pages import Form, field_text, page_router, redirect_with_notice, render

public = page_router(None)
signed_in = page_router("account")
ROUTERS = [public, signed_in]

_Static = Literal[
    "longhold.css",
    "longhold.js",
    "upload.js",
    "icon.svg",
    "holding.css",
    "holding.js",
    "file-upload.js",
    "tus.min.js",
]
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@public.get("/sign-in")
def sign_in_page(request: Request, page: str = "/") -> Response:
    return _sign_in_form(request, 200, "", page, None)


@public.post("/sign-in")
async def sign_in_by_form(request: Request, form: Form) -> Response:
    site, name, page = site_of(request), field_text(form, "name"), field_text(form, "page")

    def attempt() -> Response:
        try:
            who = auth.by_password(site, name, str(form.get("password", "")), address_of(request))
        except (Unauthorized, Throttled) as error:
            return _sign_in_form(
                request, 429 if isinstance(error, Throttled) else 403, name, page, str(error)
            )
        return auth.start_session(request, who, page)

    return await anyio.to_thread.run_sync(attempt, limiter=site.sign_in_threads)


@signed_in.post("/sign-out")
def sign_out(request: Request, context: Context) -> Response:
    accounts.tokens_of(context).end_session(sessions.secret_of(request))
    response = redirect_with_notice("/sign-in", "signed-out")
    response.delete_cookie(sessions.COOKIE)
    return response


@public.get("/static/{name}")
def static_file(request: Request, name: _Static) -> Response:
    content, etag = _static(name)
    headers = {"Cache-Control": "no-cache", "ETag": etag}
    if request.headers.get("if-none-match") == etag:
        return Response(None, 304, headers)
    return Response(content, 200, headers, _MEDIA_TYPES[PurePath(name).suffix])


@cache
def _static(name: str) -> tuple[bytes, str]:
    content = (files(__package__) / "static" / name).read_bytes()
    return content, f'"{hashlib.sha256(content).hexdigest()[:16]}"'


def _sign_in_form(request: Request, status: int, name: str, page: str, fault: str | None) -> Response:
    site = site_of(request)
    with site.app.catalog.reading() as tx:
        has_admin = account_table.any_admin(tx)
    facts = {"has_admin": has_admin, "has_oidc": "oidc" in site.sign_in.authenticators}
    return render(
        request,
        "sign_in.html",
        {"name": name, "page": sessions.local_path(page), "fault": fault, **facts},
        status,
    )
