"""Your own account and tokens; and, for admins, everybody's."""

from typing import Annotated, Any

from fastapi import Response
from pydantic import Field

from longhold.desk import accounts
from longhold.desk.visit import RequestContext
from longhold.errors import Forbidden
from longhold.model import MAX_DAYS, Permission, SignIn, as_json
from longhold.web.api import shapes
from longhold.web.api.asking import Body, Id
from longhold.web.api.paging import Name, Page, Paged, Serial
from longhold.web.routes import Context, Texts, router

everybody = router("account", "Your account")
admins = router("admin", "Users")
ROUTERS = [everybody, admins]

_KEPT = "Longhold-Tokens-Kept"
_REVOKE = (
    "Revoke all the account's tokens. "
    f"After a new password, the header {_KEPT} says how many API tokens still work."
)


class Password(Body):
    password: str
    revoke_tokens: bool = Field(False, description=_REVOKE)


class TokenRequest(Body):
    name: str = Field(description="What it is for.")
    days: int | None = Field(None, ge=1, le=MAX_DAYS, description="By default it lasts until it is revoked.")


class MailChange(Body):
    email: str | None = Field(None, description="Where it is told of its jobs. Empty for nowhere.")
    notify: bool | None = Field(None, description="Whether it gets a mail when a long job of its own ends.")


class UserChange(MailChange):
    password: str | None = None
    permissions: Annotated[list[Permission], Field(fail_fast=True)] | None = None
    groups: Texts | None = None
    manages: Texts | None = Field(None, description="The groups whose holdings it may change.")
    sign_in: SignIn | None = None
    system_user: str | None = Field(None, description="With whose rights its puts and gets touch files.")
    disabled: bool | None = Field(None, description="Disabling ends its sessions and tokens for good.")
    revoke_tokens: bool = Field(False, description=_REVOKE)


class NewUser(Body):
    name: str
    permissions: Annotated[list[Permission], Field(fail_fast=True)]
    password: str | None = None
    groups: Texts = Field([], description="By default, one of its own name.")
    manages: Texts = Field([])
    sign_in: SignIn = "local"
    system_user: str | None = Field(None, description="By default, the one of its own name.")
    email: str | None = None
    notify: bool = False


@everybody.get("/me", response_model=shapes.Account)
def get_own_account(context: Context) -> Any:
    return as_json.plain(context.who.account)


@everybody.patch("/me", response_model=shapes.Account)
def change_own_account(context: Context, change: MailChange) -> Any:
    return as_json.plain(
        accounts.users(context).change(context.who.name, **change.model_dump(exclude_none=True))
    )


@everybody.put("/me/password", status_code=204)
def set_own_password(response: Response, context: Context, new: Password) -> None:
    """Sign in with the old one."""
    if context.who.token:
        raise Forbidden("a token cannot change the password", "Sign in with the old one.")
    accounts.users(context).change(context.who.name, **dict(new))
    _report_kept_tokens(response, context, context.who.name)


@everybody.get("/tokens", response_model=Page[shapes.Token])
def list_tokens(context: Context, pager: Paged) -> Any:
    """Your own, or for an admin everybody's."""
    found = accounts.tokens(context).all(
        None if context.who.is_admin else context.who.name, pager.after(Serial, 0)
    )
    return pager.page(found, lambda token: token.id, as_json.plain)


@everybody.post("/tokens", status_code=201, response_model=shapes.NewToken)
def add_token(context: Context, wanted: TokenRequest) -> Any:
    """It has all your rights. Sign in with your password, if you have one: it would outlive a token."""
    issued = accounts.add_token(context, wanted.name, wanted.days)
    return {**as_json.plain(issued.token), "secret": issued.secret}


@everybody.delete("/tokens/{id}", status_code=204)
def revoke_token(context: Context, id: Id) -> None:
    accounts.revoke_token(context, id)


@admins.get("/users", response_model=Page[shapes.Account])
def list_users(context: Context, pager: Paged) -> Any:
    return pager.page(
        accounts.users(context).all(pager.after(Name, "")), lambda account: account.name, as_json.plain
    )


@admins.post("/users", status_code=201, response_model=shapes.Account)
def add_user(context: Context, user: NewUser) -> Any:
    return as_json.plain(accounts.users(context).add(**dict(user)))


@admins.get("/users/{name}", response_model=shapes.Account)
def get_user(context: Context, name: str) -> Any:
    return as_json.plain(accounts.users(context).get(name))


@admins.patch("/users/{name}", response_model=shapes.Account)
def change_user(response: Response, context: Context, name: str, change: UserChange) -> Any:
    """What is left out stays."""
    changed = accounts.users(context).change(name, **change.model_dump(exclude_none=True))
    if change.password is not None:
        _report_kept_tokens(response, context, name)
    return as_json.plain(changed)


@admins.delete("/users/{name}", status_code=204)
def remove_user(context: Context, name: str) -> None:
    """Its holdings stay, and belong to whoever gets the name next. Disabling it keeps the name taken."""
    accounts.users(context).remove(name)


def _report_kept_tokens(response: Response, context: RequestContext, name: str) -> None:
    response.headers[_KEPT] = str(accounts.count_api_tokens(context, name))
