"""The signed-in user of a request, and what that user may do."""

from typing import Literal, NamedTuple

from longhold.errors import Forbidden
from longhold.model import Account, Actor, Deletion, Holding, Job, Permission

# The access level that an operation or a route requires.
AccessLevel = Literal["account", "monitor", "use", "delete", "admin"]

_SUFFICIENT_PERMISSIONS: dict[AccessLevel, tuple[Permission, ...]] = {
    "account": ("admin", "monitor", "api", "api_restricted"),
    "monitor": ("admin", "monitor"),
    "use": ("admin", "api", "api_restricted"),
    "delete": ("admin", "api"),
    "admin": ("admin",),
}


def permissions_for(need: AccessLevel) -> tuple[Permission, ...]:
    return _SUFFICIENT_PERMISSIONS[need]


class Principal(NamedTuple):
    account: Account
    address: str | None  # None for a command that opens the home directly.
    token: str | None = None  # The kind of token, if the user signed in with one that longhold issued.
    password_hash: str | None = None  # The hash that the user's local password was checked against.

    @property
    def name(self) -> str:
        return self.account.name

    @property
    def actor(self) -> Actor:
        return Actor(self.name, self.address)

    @property
    def is_admin(self) -> bool:
        return "admin" in self.account.permissions

    def meets(self, need: AccessLevel) -> bool:
        return bool(set(_SUFFICIENT_PERMISSIONS[need]) & set(self.account.permissions))

    def require(self, need: AccessLevel) -> None:
        if not self.meets(need):
            raise Forbidden(
                f"this action needs the permission {' or '.join(_SUFFICIENT_PERMISSIONS[need])}, which the "
                f"account '{self.name}' does not have"
            )

    def is_in_group(self, group: str | None) -> bool:
        return self.is_admin or group in self.account.groups

    def may_read(self, item: Holding | Job | Deletion) -> bool:
        return item.owner == self.name or self.is_in_group(item.group)

    def may_change(self, item: Holding | Job | Deletion) -> bool:
        return item.owner == self.name or self.is_admin or item.group in self.account.manages
