"""Whoever has signed in, and what they may do."""

from typing import Literal, NamedTuple

from longhold.errors import Forbidden
from longhold.model import Account, Actor, Deletion, Holding, Job, Permission

Need = Literal["account", "monitor", "use", "delete", "admin"]

_MEETS: dict[Need, tuple[Permission, ...]] = {
    "account": ("admin", "monitor", "api", "api_restricted"),
    "monitor": ("admin", "monitor"),
    "use": ("admin", "api", "api_restricted"),
    "delete": ("admin", "api"),
    "admin": ("admin",),
}


def permissions_for(need: Need) -> tuple[Permission, ...]:
    return _MEETS[need]


class Principal(NamedTuple):
    account: Account
    address: str | None  # None for a command on the home.
    token: str | None = None  # Its kind, if they came with one of longhold's own.
    password_hash: str | None = None  # The hash that their local password was checked against.

    @property
    def name(self) -> str:
        return self.account.name

    @property
    def actor(self) -> Actor:
        return Actor(self.name, self.address)

    @property
    def is_admin(self) -> bool:
        return "admin" in self.account.permissions

    def meets(self, need: Need) -> bool:
        return bool(set(_MEETS[need]) & set(self.account.permissions))

    def require(self, need: Need) -> None:
        if not self.meets(need):
            raise Forbidden(f"this needs the permission {' or '.join(_MEETS[need])}")

    def is_in(self, group: str | None) -> bool:
        return self.is_admin or group in self.account.groups

    def may_read(self, thing: Holding | Job | Deletion) -> bool:
        return thing.owner == self.name or self.is_in(thing.group)

    def may_change(self, thing: Holding | Job | Deletion) -> bool:
        return thing.owner == self.name or self.is_admin or thing.group in self.account.manages
