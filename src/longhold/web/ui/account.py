"""One's own account: password, mail and tokens."""

from dataclasses import replace
from itertools import islice

from fastapi import Request, Response

from longhold.accounts.users import AccountChanged, fingerprint
from longhold.errors import Throttled, Unauthorized, UsageError
from longhold.model import LONG_JOB
from longhold.service import accounts
from longhold.service.context import RequestContext
from longhold.service.operation import ById
from longhold.web import sign_in
from longhold.web.routes import Context, Id, address_of, site_of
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
    change = accounts.ChangeOwnAccount(typed(form, "email"), "notify" in form, typed(form, "seen") or None)
    try:
        accounts.change_own_account(context, change)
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
        who = sign_in.by_password(site_of(request), context.who.name, old, address_of(request))
        with_password = replace(context, who=who)
        accounts.set_own_password(with_password, accounts.SetOwnPassword(new, "revoke_tokens" in form))
    except Unauthorized:
        return _page(request, context, "the present password is wrong")
    except (UsageError, Throttled) as refusal:
        return _page(request, context, str(refusal))
    return done("/sign-in", "password-tokens-kept" if with_password.tokens_kept else "password")


@everybody.post("/account/tokens")
def add_own_token(request: Request, context: Context, form: Form) -> Response:
    return new_token_page(request, context, form, None, "/account")


@everybody.post("/tokens/{id}/revoke")
def revoke_by_form(context: Context, id: Id, form: Form) -> Response:
    accounts.revoke_token(context, ById(id))
    return done("/tokens" if typed(form, "back") == "/tokens" else "/account", "revoked")


def _page(request: Request, context: RequestContext, fault: str | None = None) -> Response:
    values = {
        "tokens": list(
            islice(accounts.list_tokens(context, accounts.ListTokens(context.who.name)), _MOST_TOKENS)
        ),
        "has_mail": bool(context.app.settings.mail.host),
        "long_job": LONG_JOB,
        "seen": fingerprint(context.who.account),
        "fault": fault,
    }
    return render(request, "account.html", values, 400 if fault else 200)
