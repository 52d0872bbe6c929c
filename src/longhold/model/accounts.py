"""Accounts, their tokens, and the audit log of what they did."""

from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from msgspec import Struct

from longhold.model.field_docs import about

Permission = Literal["admin", "monitor", "api", "api_restricted"]
SignIn = Literal["local", "ldap", "oidc", "jasmin"]
MAX_DAYS = 36_500  # The longest life of a token.


class Account(Struct, frozen=True):
    name: str
    permissions: list[Permission]
    groups: list[str]
    manages: Annotated[list[str], about("The groups in which the account may change all holdings.")]
    sign_in: SignIn
    system_user: Annotated[
        str, about("The account's jobs read and write files with the rights of this Unix user.")
    ]
    disabled: bool = False
    email: str | None = None
    notify: Annotated[bool, about("Whether the account gets an email when one of its long jobs ends.")] = (
        False
    )


class Token(Struct, frozen=True):
    """A token, without its secret."""

    id: int
    account: str
    kind: Literal["api", "access", "refresh", "session"]
    name: str
    created: datetime
    expires: datetime | None
    used: Annotated[datetime | None, about("The time of the last use, to the hour.")]


class Issued(NamedTuple):
    """A new token. This is the only time that its secret is known."""

    token: Token
    secret: str


class Actor(NamedTuple):
    """Whom the audit log names as the author of a change."""

    name: str
    address: str | None = None  # None for a command.


SYSTEM = Actor("system")


class AuditLine(Struct, frozen=True):
    id: int
    time: datetime
    actor: str
    address: Annotated[str | None, about("The client's IP address. It is null for a local command.")]
    event: str
    subject: str
    detail: str
