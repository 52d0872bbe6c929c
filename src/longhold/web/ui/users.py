"""Users, groups and everybody's tokens."""

import hashlib
from collections import defaultdict
from typing import Any

from fastapi import Request, Response
from starlette.datastructures import FormData

from longhold.accounts.tokens import AlreadyIssued
from longhold.accounts.users import AccountChanged, fingerprint
from longhold.errors import Conflict, UsageError
from longhold.model import Account
from longhold.service import accounts
from longhold.service.context import RequestContext
from longhold.service.operation import Name, Serial
from longhold.web.routes import Context, site_of
from longhold.web.ui.pages import Form, after, done, page_of, page_router, paged, render, typed

admins = page_router("admin")
ROUTERS = [admins]

_BLANK = Account("", ["api_restricted"], [], [], "local", "")
CHANGED_MEANWHILE = (
    "nothing was saved, because the account was changed after you opened the form. "
    "The form now shows the current values. Make your change again."
)


@admins.get("/users")
def users_page(request: Request, context: Context) -> Response:
    found = accounts.list_users(context, accounts.ListUsers(after(request.query_params, Name, "")))
    return render(request, "users.html", {"tab": "users", "page": page_of(found)})


@admins.get("/groups")
def groups_page(request: Request, context: Context) -> Response:
    members, last = defaultdict(list), after(request.query_params, Name, "")
    for account in accounts.list_users(context, accounts.ListUsers()):
        for group in account.groups:
            members[group].append(account)
    found = ((group, members[group]) for group in sorted(members) if group > last)
    return render(request, "users.html", {"tab": "groups", "page": paged(found, lambda pair: pair[0])})


@admins.get("/tokens")
def tokens_page(request: Request, context: Context) -> Response:
    found = accounts.list_tokens(context, accounts.ListTokens(after=after(request.query_params, Serial, 0)))
    return render(request, "users.html", {"tab": "tokens", "page": page_of(found)})


@admins.get("/users/edit")
def user_page(request: Request, context: Context, name: str | None = None) -> Response:
    """The name is no part of the path, where a browser would take ".." for a step."""
    if name is None:
        return _form(request, _BLANK, None)
    return _form(request, account := accounts.get_user(context, accounts.ByName(name)), fingerprint(account))


@admins.post("/users/edit")
def save_user(request: Request, context: Context, form: Form, name: str | None = None) -> Response:
    seen = None if name is None else typed(form, "seen")
    name = typed(form, "name") if name is None else name
    fields, password = _fields_of(form, name), str(form.get("password", "")) or None
    try:
        if seen is None:
            accounts.add_user(context, accounts.AddUser(name, password=password, **fields))
        else:
            fields["disabled"] = "disabled" in form
            if fields["disabled"] or "admin" not in fields["permissions"]:
                _refuse_own(context, name)
            change = accounts.ChangeUser(
                name, password, revoke_tokens="revoke_tokens" in form, if_unchanged=seen, **fields
            )
            accounts.change_user(context, change)
    except AccountChanged:
        account = accounts.get_user(context, accounts.ByName(name))
        return _form(request, account, fingerprint(account), CHANGED_MEANWHILE, 409)
    except (UsageError, Conflict) as refusal:
        return _form(request, Account(name, **fields), seen, str(refusal), 400)
    return done("/users", "saved-tokens-kept" if context.tokens_kept else "saved")


@admins.post("/users/remove")
def remove_user_by_form(context: Context, form: Form) -> Response:
    _refuse_own(context, name := typed(form, "name"))
    accounts.remove_user(context, accounts.ByName(name))
    return done("/users", "removed")


@admins.post("/users/tokens")
def add_users_token(request: Request, context: Context, form: Form) -> Response:
    return new_token_page(request, context, form, typed(form, "account"), "/tokens")


def new_token_page(
    request: Request, context: RequestContext, form: FormData, account: str | None, back: str
) -> Response:
    """A reload sends the same form again. Each form has a random field, so a new form differs from it."""
    request_id = hashlib.sha256(ascii((context.who.name, form.multi_items())).encode()).hexdigest()
    context.submission = context.submission._replace(reference=request_id)
    try:
        issued = accounts.add_token(context, accounts.AddToken(typed(form, "name"), _days_of(form), account))
    except AlreadyIssued:
        return done(back, "token-exists")
    return render(request, "new_token.html", {"issued": issued, "back": back})


def _days_of(form: FormData) -> int | None:
    if (days := typed(form, "days")) and not (days.isdecimal() and len(days) < 9):
        raise UsageError("the days must be a whole number")
    return int(days) if days else None


def _fields_of(form: FormData, name: str) -> dict[str, Any]:
    groups, manages = (
        [one.strip() for one in typed(form, key).splitlines() if one.strip()] for key in ("groups", "manages")
    )
    return {
        "permissions": form.getlist("permissions"),
        "groups": groups if groups or manages else [name],
        "manages": manages,
        "sign_in": typed(form, "sign_in"),
        "system_user": typed(form, "system_user") or name,
        "email": typed(form, "email"),
        "notify": "notify" in form,
    }


def _refuse_own(context: RequestContext, name: str) -> None:
    if name == context.who.name:
        raise Conflict("that would lock you out", "Another admin can do it.")


def _form(
    request: Request, account: Account, seen: str | None, fault: str | None = None, status: int = 200
) -> Response:
    """`seen` is the account's fingerprint from when the form was opened, or None for a new account."""
    ways = dict.fromkeys([*site_of(request).gate.authenticators, account.sign_in])
    values = {"account": account, "is_new": seen is None, "seen": seen, "ways": ways, "fault": fault}
    return render(request, "user.html", values, status)
