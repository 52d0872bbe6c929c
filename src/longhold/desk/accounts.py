"""Accounts and tokens."""

from longhold.accounts.tokens import Tokens
from longhold.accounts.users import Users
from longhold.desk.visit import RequestContext
from longhold.errors import Forbidden
from longhold.model import Issued


def users(context: RequestContext) -> Users:
    return Users(context.catalog, context.who.actor)


def tokens(context: RequestContext) -> Tokens:
    return Tokens(context.catalog, context.app.settings.sign_in, context.who.actor)


def add_token(
    context: RequestContext,
    name: str,
    days: int | None,
    account: str | None = None,
    request_id: str | None = None,
) -> Issued:
    """It would outlive the revocation of a token that had made it. Only an admin may name an `account`."""
    who = context.who
    if account is not None:
        who.require("admin")
    if who.token == "api" or (who.token == "access" and who.account.sign_in != "oidc"):
        raise Forbidden("a token cannot make another", "Sign in with your password.")
    return tokens(context).add(who.name if account is None else account, name, days, request_id)


def count_api_tokens(context: RequestContext, account: str) -> int:
    return sum(token.kind == "api" for token in tokens(context).all(account))


def revoke_token(context: RequestContext, token_id: int) -> None:
    tokens(context).remove(token_id, None if context.who.is_admin else context.who.name)
