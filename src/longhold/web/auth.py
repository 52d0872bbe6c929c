"""The routes under /auth: OAuth 2's password and refresh grants, and sign-in through OpenID Connect."""

import secrets
from urllib.parse import parse_qsl, quote, unquote

import anyio
from fastapi import Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from longhold.accounts.principal import Principal
from longhold.accounts.tokens import Grant, Tokens
from longhold.errors import Unauthorized
from longhold.model import Actor
from longhold.web import sessions
from longhold.web.routes import Site, address_of, base_url, router, site_of

TOKEN_PATH = "/auth/token"

public = router(None, prefix="", max_body=2**16)
ROUTERS = [public]

_CALLBACK = "/auth/oidc/callback"
_COOKIE, _PAGE_COOKIE = "longhold_sign_in", "longhold_sign_in_page"
_COOKIE_SECONDS = 600


@public.post(TOKEN_PATH)
async def grant_token(request: Request) -> Response:
    """Issue tokens. Errors have the form that RFC 6749 gives."""
    form, site = dict(parse_qsl((await request.body()).decode(errors="replace"))), site_of(request)
    if form.get("grant_type") not in ("password", "refresh_token"):
        return _oauth_error("unsupported_grant_type", "grant_type must be password or refresh_token")
    threads = None if form["grant_type"] == "refresh_token" else site.sign_in_threads
    try:
        grant = await anyio.to_thread.run_sync(_grant, site, form, address_of(request), limiter=threads)
    except Unauthorized as error:
        return _oauth_error("invalid_grant", str(error))
    return JSONResponse(grant._asdict())


@public.get("/auth/oidc")
async def begin_oidc(request: Request, page: str = "") -> Response:
    """Redirect to the provider. The sign-in ends in a session at `page`, or with tokens if that is empty."""
    secret, base, site = secrets.token_urlsafe(48), base_url(request), site_of(request)
    url = await anyio.to_thread.run_sync(
        site.sign_in.oidc.sign_in_url, secret, base + _CALLBACK, limiter=site.sign_in_threads
    )
    response = RedirectResponse(url, 303)
    for name, value in ((_COOKIE, secret), (_PAGE_COOKIE, page and quote(sessions.local_path(page)))):
        response.set_cookie(name, value, _COOKIE_SECONDS, secure=base.startswith("https:"), httponly=True)
    return response


@public.get(_CALLBACK)
async def finish_oidc(request: Request, code: str = "", state: str = "") -> Response:
    site, page = site_of(request), unquote(request.cookies.get(_PAGE_COOKIE, ""))
    if not code or not (secret := request.cookies.get(_COOKIE)):
        raise Unauthorized(
            "the OpenID provider refused the sign-in, or the sign-in took too long",
            "Open /auth/oidc to start again.",
        )

    def sign_in() -> Response:
        who = site.sign_in.by_code(code, state, secret, base_url(request) + _CALLBACK, address_of(request))
        return (
            start_session(request, who, page)
            if page
            else JSONResponse(_issue_tokens(site, who, "OpenID sign-in")._asdict())
        )

    response = await anyio.to_thread.run_sync(sign_in, limiter=site.sign_in_threads)
    response.delete_cookie(_COOKIE)
    return response


def by_password(site: Site, name: str, password: str, address: str) -> Principal:
    """Check a name and a real password. Unlike Basic authentication, this does not accept a token."""
    who = site.sign_in.by_password(name, password, address)
    if who.token:  # The new session or token would still work after this token was revoked.
        raise Unauthorized("this sign-in needs your password, and does not accept a token")
    return who


def start_session(request: Request, who: Principal, page: str) -> Response:
    """Start a session, and redirect to `page`."""
    response = RedirectResponse(sessions.local_path(page), 303)
    sessions.set_cookie(
        response,
        _tokens(site_of(request), who.actor).begin_session(who.name, who.password_hash),
        base_url(request),
    )
    return response


def _grant(site: Site, form: dict[str, str], address: str) -> Grant:
    if form["grant_type"] == "refresh_token":
        return _tokens(site, Actor("", address)).refresh(form.get("refresh_token", ""))
    who = by_password(site, form.get("username", ""), form.get("password", ""), address)
    return _issue_tokens(site, who, "password sign-in")


def _issue_tokens(site: Site, who: Principal, name: str) -> Grant:
    return _tokens(site, who.actor).grant(who.name, name, who.password_hash)


def _tokens(site: Site, actor: Actor) -> Tokens:
    return Tokens(site.app.catalog, site.app.settings.sign_in, actor)


def _oauth_error(code: str, description: str) -> Response:
    return JSONResponse({"error": code, "error_description": description}, 400)
