"""Manage your own account and tokens or, as an admin, everybody's."""

from operator import attrgetter
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta
from msgspec.structs import asdict

from longhold.errors import Forbidden
from longhold.model import Account, Issued, Permission, SignIn, Token
from longhold.service.context import RequestContext
from longhold.service.lazy import accounts, service
from longhold.service.operation import INTERNAL, ById, Name, NoArguments, Paged, Request, Serial, operation

if TYPE_CHECKING:
    from longhold.accounts.tokens import Tokens
    from longhold.accounts.users import Users

_RevokeTokens = Annotated[
    bool,
    Meta(
        description=(
            "If true, all the account's tokens are revoked. A new password alone does not revoke API "
            "tokens: the response header Longhold-Tokens-Kept then says how many still work."
        )
    ),
]
_Email = Annotated[
    str | None,
    Meta(description="The address for mail about the account's jobs. An empty text removes the address."),
]
_Notify = Annotated[
    bool | None, Meta(description="If true, a mail is sent when one of the account's long jobs ends.")
]
_Manages = Annotated[
    list[str], Meta(description="The groups in which the account may also change other members' holdings.")
]
# The fingerprint of the account as a form has shown it. Nothing is saved if the account has changed since.
_IfUnchanged = Annotated[str | None, INTERNAL]


@operation("account", "GET /me")
def get_own_account(context: RequestContext, request: NoArguments) -> Account:
    """Return the account that you are signed in with."""
    return context.who.account


class ChangeOwnAccount(Request):
    email: _Email = None
    notify: _Notify = None
    if_unchanged: _IfUnchanged = None


@operation("account", "PATCH /me", effect="change")
def change_own_account(context: RequestContext, request: ChangeOwnAccount) -> Account:
    """Change your own email address, or whether you get mail about your jobs."""
    return _users(context).change(context.who.name, **_given(request))


class SetOwnPassword(Request):
    password: Annotated[str, Meta(description="The new password.")]
    revoke_tokens: _RevokeTokens = False


@operation("account", "PUT /me/password", effect="change")
def set_own_password(context: RequestContext, request: SetOwnPassword) -> None:
    """Change your own password. Sign in with your current password for this request, not with a token."""
    if context.who.token:
        raise Forbidden(
            "you cannot change your password while you are signed in with a token",
            "Sign in with your current password.",
        )
    _users(context).change(context.who.name, **_given(request))
    _count_kept_tokens(context, context.who.name)


class ListTokens(Request):
    account: Annotated[str | None, INTERNAL] = None
    after: Serial = 0


@operation("account", "GET /tokens")
def list_tokens(context: RequestContext, request: ListTokens) -> Paged[Token]:
    """List your own tokens. An admin gets the tokens of all accounts."""
    if not context.who.is_admin and request.account not in (None, context.who.name):
        return Paged(())
    if request.account and context.who.is_admin:
        _users(context).check_typed_name(request.account)
    account = request.account if context.who.is_admin else context.who.name
    return Paged.by(attrgetter("id"), tokens_of(context).all(account, request.after))


class AddToken(Request):
    name: Annotated[str, Meta(description="A name that reminds you what the token is for.")]
    days: Annotated[
        int | None,
        Meta(
            description=(
                "The number of days until the token expires. By default, it works until it is revoked."
            )
        ),
    ] = None
    account: Annotated[str | None, INTERNAL] = None


@operation("account", "POST /tokens", effect="change", status=201)
def add_token(context: RequestContext, request: AddToken) -> Issued:
    """Create an API token that has all your permissions.

    If your account has a password, sign in with that password for this request, not with a token.
    """
    who = context.who
    # The new token would outlive the revocation of the token that had made it.
    if who.token == "api" or (who.token == "access" and who.account.sign_in != "oidc"):
        hint = (
            "Sign in with your password, or create the token on the web pages or on the server's command "
            "line."
        )
        raise Forbidden("you cannot create a token while you are signed in with another token", hint)
    if request.account is not None:
        who.require("admin")
        _users(context).check_typed_name(request.account)
    account = who.name if request.account is None else request.account
    return tokens_of(context).add(account, request.name, request.days, context.submission.idempotency_key)


@operation("account", "DELETE /tokens/{id}", effect="change")
def revoke_token(context: RequestContext, request: ById) -> Token:
    """Revoke one of your tokens. An admin can revoke any account's token."""
    return tokens_of(context).remove(request.id, None if context.who.is_admin else context.who.name)


class ListUsers(Request):
    after: Name = ""


@operation("admin", "GET /users")
def list_users(context: RequestContext, request: ListUsers) -> Paged[Account]:
    """List all accounts."""
    return Paged.by(attrgetter("name"), _users(context).all(request.after))


class AddUser(Request):
    name: Annotated[str, Meta(description="The name with which the user signs in.")]
    permissions: Annotated[list[Permission], Meta(description="What the account may do.")]
    password: Annotated[
        str | None,
        Meta(description="The password of a local account. Without one, the account can use only tokens."),
    ] = None
    groups: Annotated[
        list[str],
        Meta(
            description=(
                "The groups whose holdings the account may read. The default is one group with the "
                "account's name."
            )
        ),
    ] = []
    manages: _Manages = []
    sign_in: Annotated[SignIn, Meta(description="Where the password is checked.")] = "local"
    system_user: Annotated[
        str | None,
        Meta(
            description=(
                "The user on the server's machine whose file permissions apply to the account's puts and "
                "gets. The default is the account's name."
            )
        ),
    ] = None
    email: _Email = None
    notify: Annotated[bool, Meta(description="Send an email when a long job of this account ends.")] = False


@operation("admin", "POST /users", effect="change", status=201)
def add_user(context: RequestContext, request: AddUser) -> Account:
    """Create an account."""
    return _users(context).add(**asdict(request))


class ByName(Request):
    name: Annotated[str, Meta(description="The name of the account.")]


@operation("admin", "GET /users/{name}")
def get_user(context: RequestContext, request: ByName) -> Account:
    """Return one account."""
    _users(context).check_typed_name(request.name)
    return _users(context).get(request.name)


class ChangeUser(Request):
    name: Annotated[str, Meta(description="The name of the account.")]
    password: Annotated[str | None, Meta(description="A new password.")] = None
    permissions: Annotated[
        list[Permission] | None, Meta(description="These replace the current permissions.")
    ] = None
    groups: Annotated[list[str] | None, Meta(description="These replace the current groups.")] = None
    manages: _Manages | None = None
    sign_in: Annotated[SignIn | None, Meta(description="Where the password is checked.")] = None
    system_user: Annotated[
        str | None,
        Meta(
            description=(
                "The user on the server's machine whose file permissions apply to the account's puts and "
                "gets."
            )
        ),
    ] = None
    disabled: Annotated[
        bool | None,
        Meta(
            description=(
                "If true, the account cannot sign in. Its sessions and tokens end, and enabling the "
                "account does not restore them."
            )
        ),
    ] = None
    email: _Email = None
    notify: _Notify = None
    revoke_tokens: _RevokeTokens = False
    if_unchanged: _IfUnchanged = None


@operation("admin", "PATCH /users/{name}", effect="change")
def change_user(context: RequestContext, request: ChangeUser) -> Account:
    """Change an account. Fields that you leave out keep their values."""
    _users(context).check_typed_name(request.name)
    changed = _users(context).change(**_given(request))
    if request.password is not None:
        _count_kept_tokens(context, request.name)
    return changed


@operation("admin", "DELETE /users/{name}", effect="change")
def remove_user(context: RequestContext, request: ByName) -> None:
    """Remove an account and its tokens, and end the grants to it and the links that it has made.

    An account that owns holdings cannot be removed. Hand them over first, or disable the account instead.
    """
    _users(context).check_typed_name(request.name)
    with context.catalog.reading() as tx:
        accounts.users.require_removable(tx, request.name)
    service.sharing.end_grants_to_account(context, request.name)
    _users(context).remove(request.name)


def tokens_of(context: RequestContext) -> "Tokens":
    return accounts.tokens.Tokens(context.catalog, context.app.settings.sign_in, context.who.actor)


def _users(context: RequestContext) -> "Users":
    return accounts.users.Users(context.catalog, context.who.actor)


def _given(request: Request) -> dict[str, Any]:
    return {name: value for name, value in asdict(request).items() if value is not None}


def _count_kept_tokens(context: RequestContext, account: str) -> None:
    context.tokens_kept = sum(token.kind == "api" for token in tokens_of(context).all(account))
