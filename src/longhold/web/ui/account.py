"""One's own account: password, mail and tokens."""

from itertools import islice
from typing import Any

from fastapi import Request, Response

from longhold.accounts.users import AccountChanged, fingerprint
from longhold.desk import accounts
from longhold.desk.visit import RequestContext
from longhold.errors import Throttled, Unauthorized, UsageError
from longhold.model import LONG_JOB
from longhold.web import sign_in
from longhold.web.api.asking import Id
from longhold.web.routes import Context, site_of
from longhold.web.ui.pages import Form, done, page_router, render, typed
from longhold.web.ui.users import CHANGED_MEANWHILE, new_token_page

everybody = page_router("account")
ROUTERS = [everybody]

_MOST_TOKENS = 1000


@everybody.get("/account")
def account_page(request: Request, context: Context) -> Response:
    return _page(request, context)


@everybody.post("/account/mail")
def set_mail(request: Request, context: Context, form: Form) -> Response:
    fields: dict[str, Any] = {"email": typed(form, "email"), "notify": "notify" in form}
    try:
        accounts.users(context).change(context.who.name, if_unchanged=typed(form, "seen") or None, **fields)
    except AccountChanged:
        return _page(request, context, CHANGED_MEANWHILE)
    except UsageError as refusal:
        return _page(request, context, str(refusal))
    return done("/account", "saved")


@everybody.post("/account/password")
def set_password(request: Request, context: Context, form: Form) -> Response:
    old, new, again = (str(form.get(name, "")) for name in ("old", "new", "again"))
    try:
        if new != again:
            raise UsageError("the new password was not typed the same both times")
        sign_in.by_password(site_of(request), context.who.name, old, context.who.address)
        accounts.users(context).change(context.who.name, password=new, revoke_tokens="revoke_tokens" in form)
    except Unauthorized:
        return _page(request, context, "the present password is wrong")
    except (UsageError, Throttled) as refusal:
        return _page(request, context, str(refusal))
    return done(
        "/sign-in",
        "password-tokens-kept" if accounts.count_api_tokens(context, context.who.name) else "password",
    )


@everybody.post("/account/tokens")
def add_own_token(request: Request, context: Context, form: Form) -> Response:
    return new_token_page(request, context, form, None, "/account")


@everybody.post("/tokens/{id}/revoke")
def revoke_by_form(context: Context, id: Id, form: Form) -> Response:
    accounts.revoke_token(context, id)
    return done("/tokens" if typed(form, "back") == "/tokens" else "/account", "revoked")


def _page(request: Request, context: RequestContext, fault: str | None = None) -> Response:
    values = {
        "tokens": list(islice(accounts.tokens(context).all(context.who.name), _MOST_TOKENS)),
        "has_mail": bool(context.app.settings.mail.host),
        "long_job": LONG_JOB,
        "seen": fingerprint(context.who.account),
        "fault": fault,
    }
    return render(request, "account.html", values, 400 if fault else 200)
