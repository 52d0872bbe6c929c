"""The pages for accounts: the admins' lists of users, groups and tokens, and each user's own account."""

from collections import defaultdict
from dataclasses import replace
from itertools import islice
from typing import Any

from fastapi import Request, Response
from starlette.datastructures import FormData

from longhold.accounts.repeats import AlreadyIssued
from longhold.accounts.users import AccountChanged, fingerprint
from longhold.errors import Conflict, Throttled, Unauthorized, UsageError, in_field
from longhold.model import LONG_JOB, Account
from longhold.service import accounts
from longhold.service.context import RequestContext
from longhold.service.operation import ById, Name, Serial
from longhold.util.names import check_text
from longhold.web import auth
from longhold.web.routes import Context, Id, address_of, site_of
from longhold.web.ui.pages import (
    Form,
    allow_only_once,
    cursor_key,
    field_text,
    page_of,
    page_router,
    paged,
    redirect_with_notice,
    refused,
    render,
)

admins, signed_in = page_router("admin"), page_router("account")
ROUTERS = [admins, signed_in]

_MAX_TOKENS = 1000
_NEW_ACCOUNT = Account("", ["api_restricted"], [], [], "local", "")
_CHANGED_MEANWHILE = (
    "nothing was saved, because the account was changed after you opened the form. "
    "The form now shows the current values. Make your change again."
)


@admins.get("/users")
def users_page(request: Request, context: Context) -> Response:
    found = accounts.list_users(context, accounts.ListUsers(cursor_key(request.query_params, Name, "")))
    return render(request, "users.html", {"tab": "users", "page": page_of(found)})


@admins.get("/groups")
def groups_page(request: Request, context: Context) -> Response:
    members, last = defaultdict(list), cursor_key(request.query_params, Name, "")
    for account in accounts.list_users(context, accounts.ListUsers()):
        for group in account.groups:
            members[group].append(account)
    found = ((group, members[group]) for group in sorted(members) if group > last)
    return render(request, "users.html", {"tab": "groups", "page": paged(found, lambda pair: pair[0])})


@admins.get("/tokens")
def tokens_page(request: Request, context: Context) -> Response:
    found = accounts.list_tokens(
        context, accounts.ListTokens(after=cursor_key(request.query_params, Serial, 0))
    )
    # Release 0.1.0 kept the tokens of an account when it disabled the account.
    disabled = {one.name for one in accounts.list_users(context, accounts.ListUsers()) if one.disabled}
    return render(request, "users.html", {"tab": "tokens", "page": page_of(found), "disabled": disabled})


@admins.get("/users/edit")
def user_page(request: Request, context: Context, name: str | None = None) -> Response:
    """Show the form for a user. The name is in the query, because a browser would resolve ".." in a path."""
    if name is None:
        return _user_form(request, _NEW_ACCOUNT, None)
    return _user_form(
        request, account := accounts.get_user(context, accounts.ByName(name)), fingerprint(account)
    )


@admins.post("/users/edit")
def save_user(request: Request, context: Context, form: Form, name: str | None = None) -> Response:
    seen = None if name is None else field_text(form, "seen")
    name = field_text(form, "name") if name is None else name
    fields, password = _fields_of(form, name), str(form.get("password", "")) or None
    try:
        if seen is None:
            accounts.add_user(context, accounts.AddUser(name, password=password, **fields))
        else:
            fields["disabled"] = "disabled" in form
            if name == context.who.name:
                _check_own_change(context, fields, password)
            change = accounts.ChangeUser(
                name, password, revoke_tokens="revoke_tokens" in form, if_unchanged=seen, **fields
            )
            accounts.change_user(context, change)
    except AccountChanged:
        account = accounts.get_user(context, accounts.ByName(name))
        return _user_form(request, account, fingerprint(account), {"fault": _CHANGED_MEANWHILE}, 409)
    except (UsageError, Conflict) as error:
        return _user_form(request, Account(name, **fields), seen, refused(form, error), 400)
    return redirect_with_notice("/users", "saved-tokens-kept" if context.tokens_kept else "saved")


@admins.post("/users/remove")
def remove_user_by_form(context: Context, form: Form) -> Response:
    _refuse_own_account(context, name := field_text(form, "name"))
    accounts.remove_user(context, accounts.ByName(name))
    return redirect_with_notice("/users", "removed")


@admins.post("/users/tokens")
def add_users_token(request: Request, context: Context, form: Form) -> Response:
    name = field_text(form, "account")
    try:
        return new_token_page(request, context, form, name, "/tokens")
    except UsageError as error:
        account = accounts.get_user(context, accounts.ByName(name))
        return _user_form(request, account, fingerprint(account), refused(form, error), 400)


def new_token_page(
    request: Request, context: RequestContext, form: FormData, account: str | None, back: str
) -> Response:
    """Make a token and show its secret, unless this very form has made one before."""
    allow_only_once(context, form)
    with in_field("purpose"):
        check_text("token's name", name := field_text(form, "name"))
    try:
        with in_field("days"):
            issued = accounts.add_token(context, accounts.AddToken(name, _days_of(form), account))
    except AlreadyIssued:
        return redirect_with_notice(back, "token-exists")
    return render(request, "new_token.html", {"issued": issued, "back": back})


def _days_of(form: FormData) -> int | None:
    if (days := field_text(form, "days")) and not (days.isdecimal() and len(days) < 9):
        raise UsageError("the days must be a whole number")
    return int(days) if days else None


def _fields_of(form: FormData, name: str) -> dict[str, Any]:
    groups, manages = (
        [line.strip() for line in field_text(form, key).splitlines() if line.strip()]
        for key in ("groups", "manages")
    )
    ticked = form.getlist("permissions")
    return {
        # Otherwise the list of users would say "cannot delete" of someone who can.
        "permissions": [one for one in ticked if one != "api_restricted" or "api" not in ticked],
        "groups": groups if groups or manages else [name],
        "manages": manages,
        "sign_in": field_text(form, "sign_in"),
        "system_user": field_text(form, "system_user") or name,
        "email": field_text(form, "email"),
        "notify": "notify" in form,
    }


def _check_own_change(context: RequestContext, fields: dict[str, Any], password: str | None) -> None:
    """Keep admins from locking themselves out, and a passer-by from taking over an open session's account."""
    for field, locks_out in (
        ("disabled", fields["disabled"]),
        ("permissions", "admin" not in fields["permissions"]),
        ("sign_in", fields["sign_in"] != context.who.account.sign_in),
    ):
        if locks_out:
            with in_field(field):
                _refuse_own_account(context, context.who.name)
    if password is not None:
        raise UsageError("change your own password on the page Your account, which asks for the current one")


def _refuse_own_account(context: RequestContext, name: str) -> None:
    if name == context.who.name:
        raise Conflict("that would lock you out", "Another admin can do it.")


def _user_form(
    request: Request,
    account: Account,
    seen: str | None,
    refusal: dict[str, Any] | None = None,
    status: int = 200,
) -> Response:
    """Render the form. `seen` is the account's fingerprint when it was opened, or None for a new account."""
    sign_in_methods = dict.fromkeys([*site_of(request).sign_in.authenticators, account.sign_in])
    values = {
        "account": account,
        "is_new": seen is None,
        "seen": seen,
        "sign_in_methods": sign_in_methods,
    }
    return render(request, "user.html", values | (refusal or {}), status)


@signed_in.get("/account")
def account_page(request: Request, context: Context) -> Response:
    return _account_page(request, context)


@signed_in.post("/account/mail")
def set_mail(request: Request, context: Context, form: Form) -> Response:
    change = accounts.ChangeOwnAccount(
        field_text(form, "email"), "notify" in form, field_text(form, "seen") or None
    )
    try:
        accounts.change_own_account(context, change)
    except AccountChanged:
        return _account_page(request, context, {"fault": _CHANGED_MEANWHILE})
    except UsageError as error:
        return _account_page(request, context, refused(form, error))
    return redirect_with_notice("/account", "saved")


@signed_in.post("/account/password")
def set_password(request: Request, context: Context, form: Form) -> Response:
    old, new, again = (str(form.get(name, "")) for name in ("old", "new", "again"))
    try:
        with in_field("again"):
            if new != again:
                raise UsageError("the new password was not typed the same both times")
        with in_field("old"):
            who = auth.by_password(site_of(request), context.who.name, old, address_of(request))
        with_password = replace(context, who=who)
        accounts.set_own_password(with_password, accounts.SetOwnPassword(new, "revoke_tokens" in form))
    except Unauthorized:
        return _account_page(
            request, context, {"typed": form, "field_errors": {"old": "the current password is wrong"}}
        )
    except (UsageError, Throttled) as error:
        return _account_page(request, context, refused(form, error))
    return redirect_with_notice(
        "/sign-in", "password-tokens-kept" if with_password.tokens_kept else "password"
    )


@signed_in.post("/account/tokens")
def add_own_token(request: Request, context: Context, form: Form) -> Response:
    try:
        return new_token_page(request, context, form, None, "/account")
    except UsageError as error:
        return _account_page(request, context, refused(form, error))


@signed_in.post("/tokens/{id}/revoke")
def revoke_by_form(context: Context, id: Id, form: Form) -> Response:
    accounts.revoke_token(context, ById(id))
    return redirect_with_notice("/tokens" if field_text(form, "back") == "/tokens" else "/account", "revoked")


def _account_page(
    request: Request, context: RequestContext, refusal: dict[str, Any] | None = None
) -> Response:
    values = {
        "tokens": list(
            islice(accounts.list_tokens(context, accounts.ListTokens(context.who.name)), _MAX_TOKENS)
        ),
        "has_mail": bool(context.app.settings.mail.host),
        "long_job": LONG_JOB,
        "seen": fingerprint(context.who.account),
    }
    return render(request, "account.html", values | (refusal or {}), 400 if refusal else 200)
