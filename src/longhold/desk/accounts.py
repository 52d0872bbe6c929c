"""Accounts and tokens."""

from longhold.accounts.tokens import Issued, Tokens
from longhold.accounts.users import Users
from longhold.desk.visit import Visit
from longhold.errors import Forbidden


def users(visit: Visit) -> Users:
    return Users(visit.catalog, visit.who.actor)


def tokens(visit: Visit) -> Tokens:
    return Tokens(visit.catalog, visit.parts.settings.sign_in, visit.who.actor)


def add_token(
    visit: Visit, name: str, days: int | None, account: str | None = None, request_id: str | None = None
) -> Issued:
    """It would outlive the revocation of a token that had made it. Only an admin may name an `account`."""
    who = visit.who
    if account is not None:
        who.require("admin")
    if who.token == "api" or (who.token == "access" and who.account.sign_in != "oidc"):
        raise Forbidden("a token cannot make another", "Sign in with your password.")
    return tokens(visit).add(who.name if account is None else account, name, days, request_id)


def count_api_tokens(visit: Visit, account: str) -> int:
    return sum(token.kind == "api" for token in tokens(visit).all(account))


def revoke_token(visit: Visit, token_id: int) -> None:
    tokens(visit).remove(token_id, None if visit.who.is_admin else visit.who.name)
