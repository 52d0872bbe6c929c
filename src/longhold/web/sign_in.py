"""Get tokens: by OAuth 2's password and refresh grants, or through the OpenID provider."""

import secrets
from urllib.parse import parse_qsl

import anyio
from fastapi import Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from longhold.accounts.principal import Principal
from longhold.accounts.tokens import Grant, Tokens
from longhold.catalog.audit import Actor
from longhold.errors import Unauthorized
from longhold.web.routes import Site, address_of, base_url, router, site_of

TOKEN_PATH = "/auth/token"

anybody = router(None, prefix="", max_body=2**16)
ROUTERS = [anybody]

_CALLBACK = "/auth/oidc/callback"
_COOKIE = "longhold_sign_in"
_COOKIE_SECONDS = 600


@anybody.post(TOKEN_PATH)
async def grant_token(request: Request) -> Response:
    """Errors have the form of RFC 6749."""
    form, site = dict(parse_qsl((await request.body()).decode(errors="replace"))), site_of(request)
    if form.get("grant_type") not in ("password", "refresh_token"):
        return _refusal("unsupported_grant_type", "grant_type must be password or refresh_token")
    threads = None if form["grant_type"] == "refresh_token" else site.sign_ins
    try:
        grant = await anyio.to_thread.run_sync(_grant, site, form, address_of(request), limiter=threads)
    except Unauthorized as error:
        return _refusal("invalid_grant", str(error))
    return JSONResponse(grant._asdict())


@anybody.get("/auth/oidc")
async def begin_oidc(request: Request) -> Response:
    secret, base, site = secrets.token_urlsafe(48), base_url(request), site_of(request)
    url = await anyio.to_thread.run_sync(
        site.gate.oidc.sign_in_url, secret, base + _CALLBACK, limiter=site.sign_ins
    )
    response = RedirectResponse(url, 303)
    response.set_cookie(_COOKIE, secret, _COOKIE_SECONDS, secure=base.startswith("https:"), httponly=True)
    return response


@anybody.get(_CALLBACK)
async def finish_oidc(request: Request, code: str = "", state: str = "") -> Response:
    site = site_of(request)
    if not code or not (secret := request.cookies.get(_COOKIE)):
        raise Unauthorized(
            "the provider has refused the sign-in, or it took too long", "Begin at /auth/oidc."
        )

    def sign_in() -> Grant:
        who = site.gate.by_code(code, state, secret, base_url(request) + _CALLBACK, address_of(request))
        return _granted(site, who, "OpenID sign-in")

    response = JSONResponse((await anyio.to_thread.run_sync(sign_in, limiter=site.sign_ins))._asdict())
    response.delete_cookie(_COOKIE)
    return response


def _grant(site: Site, form: dict[str, str], address: str) -> Grant:
    if form["grant_type"] == "refresh_token":
        return _tokens(site, Actor("", address)).refresh(form.get("refresh_token", ""))
    who = site.gate.by_password(form.get("username", ""), form.get("password", ""), address)
    if who.token:  # What it got would outlive its revocation.
        raise Unauthorized("a token cannot stand in for the password here")
    return _granted(site, who, "password sign-in")


def _granted(site: Site, who: Principal, name: str) -> Grant:
    return _tokens(site, who.actor).grant(who.name, name)


def _tokens(site: Site, actor: Actor) -> Tokens:
    return Tokens(site.parts.catalog, site.parts.settings.sign_in, actor)


def _refusal(code: str, description: str) -> Response:
    return JSONResponse({"error": code, "error_description": description}, 400)
