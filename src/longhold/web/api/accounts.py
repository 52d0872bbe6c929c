"""Your own account and tokens; and, for admins, everybody's."""

from typing import Annotated, Any

from pydantic import Field

from longhold import as_json
from longhold.accounts.tokens import MAX_DAYS, Tokens
from longhold.accounts.users import Users
from longhold.desk.visit import Visit
from longhold.errors import Forbidden
from longhold.model import Permission, SignIn
from longhold.web.api import shapes
from longhold.web.api.asking import Body, Id
from longhold.web.api.paging import Name, Page, Paged, Serial
from longhold.web.routes import Texts, Visiting, router

everybody = router("account", "Your account")
admins = router("admin", "Users")
ROUTERS = [everybody, admins]


class Password(Body):
    password: str


class TokenRequest(Body):
    name: str = Field(description="What it is for.")
    days: int | None = Field(None, ge=1, le=MAX_DAYS, description="By default it lasts until it is revoked.")


class UserChange(Body):
    password: str | None = None
    permissions: Annotated[list[Permission], Field(fail_fast=True)] | None = None
    groups: Texts | None = None
    manages: Texts | None = Field(None, description="The groups whose holdings it may change.")
    sign_in: SignIn | None = None
    system_user: str | None = Field(None, description="With whose rights its puts and gets touch files.")
    disabled: bool | None = None


class NewUser(Body):
    name: str
    permissions: Annotated[list[Permission], Field(fail_fast=True)]
    password: str | None = None
    groups: Texts = Field([], description="By default, one of its own name.")
    manages: Texts = Field([])
    sign_in: SignIn = "local"
    system_user: str | None = Field(None, description="By default, the one of its own name.")


@everybody.get("/me", response_model=shapes.Account)
def get_own_account(visit: Visiting) -> Any:
    return as_json.plain(visit.who.account)


@everybody.put("/me/password", status_code=204)
def set_own_password(visit: Visiting, new: Password) -> None:
    """Sign in with the old one."""
    _refuse_token(visit)
    _users(visit).change(visit.who.name, password=new.password)


@everybody.get("/tokens", response_model=Page[shapes.Token])
def list_tokens(visit: Visiting, pager: Paged) -> Any:
    """Your own, or for an admin everybody's."""
    found = _tokens(visit).all(None if visit.who.is_admin else visit.who.name, pager.after(Serial, 0))
    return pager.page(found, lambda token: token.id, as_json.plain)


@everybody.post("/tokens", status_code=201, response_model=shapes.NewToken)
def add_token(visit: Visiting, wanted: TokenRequest) -> Any:
    """It has all your rights. Sign in with your password, if you have one: it would outlive a token."""
    if visit.who.token == "api" or (visit.who.token and visit.who.account.sign_in != "oidc"):
        raise Forbidden("a token cannot make another", "Sign in with your password.")
    issued = _tokens(visit).add(visit.who.name, wanted.name, wanted.days)
    return {**as_json.plain(issued.token), "secret": issued.secret}


@everybody.delete("/tokens/{id}", status_code=204)
def revoke_token(visit: Visiting, id: Id) -> None:
    _tokens(visit).remove(id, None if visit.who.is_admin else visit.who.name)


@admins.get("/users", response_model=Page[shapes.Account])
def list_users(visit: Visiting, pager: Paged) -> Any:
    return pager.page(_users(visit).all(pager.after(Name, "")), lambda account: account.name, as_json.plain)


@admins.post("/users", status_code=201, response_model=shapes.Account)
def add_user(visit: Visiting, user: NewUser) -> Any:
    return as_json.plain(_users(visit).add(**dict(user)))


@admins.get("/users/{name}", response_model=shapes.Account)
def get_user(visit: Visiting, name: str) -> Any:
    return as_json.plain(_users(visit).get(name))


@admins.patch("/users/{name}", response_model=shapes.Account)
def change_user(visit: Visiting, name: str, change: UserChange) -> Any:
    """What is left out stays."""
    return as_json.plain(_users(visit).change(name, **{key: one for key, one in change if one is not None}))


@admins.delete("/users/{name}", status_code=204)
def remove_user(visit: Visiting, name: str) -> None:
    """Its holdings stay, and belong to whoever gets the name next. Disabling it keeps the name taken."""
    _users(visit).remove(name)


def _refuse_token(visit: Visit) -> None:
    if visit.who.token:
        raise Forbidden("a token cannot change the password", "Sign in with the old one.")


def _users(visit: Visit) -> Users:
    return Users(visit.catalog, visit.who.actor)


def _tokens(visit: Visit) -> Tokens:
    return Tokens(visit.catalog, visit.parts.settings.sign_in, visit.who.actor)
