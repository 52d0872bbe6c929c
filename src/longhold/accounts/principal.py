"""The signed-in user of a request, and what that user may do."""

from typing import Literal, NamedTuple

from longhold.errors import Forbidden
from longhold.model import Account, Actor, Deletion, Holding, Job, Permission

# The access level that an operation or a route requires. Only "read" admits the holder of a link.
AccessLevel = Literal["account", "monitor", "read", "use", "delete", "admin"]

_SUFFICIENT_PERMISSIONS: dict[AccessLevel, tuple[Permission, ...]] = {
    "account": ("admin", "monitor", "api", "api_restricted"),
    "monitor": ("admin", "monitor"),
    "read": ("admin", "api", "api_restricted"),
    "use": ("admin", "api", "api_restricted"),
    "delete": ("admin", "api"),
    "admin": ("admin",),
}


def permissions_for(need: AccessLevel) -> tuple[Permission, ...]:
    return _SUFFICIENT_PERMISSIONS[need]


class HeldLink(NamedTuple):
    name: str  # The link's id.
    holding_id: int


class Principal(NamedTuple):
    account: Account
    address: str | None  # None for a command that opens the home directly.
    token: str | None = None  # The kind of token, if the user signed in with one that longhold issued.
    password_hash: str | None = None  # The hash that the user's local password was checked against.
    link: HeldLink | None = None  # If it is set, `account` is a stand-in with no permission and no group.

    @property
    def name(self) -> str:
        return self.account.name

    @property
    def actor(self) -> Actor:
        return Actor(self.name, self.address)

    @property
    def is_admin(self) -> bool:
        return "admin" in self.account.permissions

    @property
    def is_link(self) -> bool:
        return self.link is not None

    def meets(self, need: AccessLevel) -> bool:
        if self.is_link:
            return need == "read"
        return bool(set(_SUFFICIENT_PERMISSIONS[need]) & set(self.account.permissions))

    def require(self, need: AccessLevel) -> None:
        if not self.meets(need):
            raise Forbidden(
                f"this action needs the permission {' or '.join(_SUFFICIENT_PERMISSIONS[need])}, which the "
                f"account '{self.name}' does not have"
            )

    def is_in_group(self, group: str | None) -> bool:
        return self.is_admin or group in self.account.groups

    def is_owner_or_in_group(self, item: Holding | Job | Deletion) -> bool:
        """This is false for someone who reads a holding only through a grant or a link."""
        return self._owns(item) or self.is_in_group(item.group)

    def may_pass_embargo(self, holding: Holding) -> bool:
        return self._owns(holding) or self.is_admin

    def may_change(self, item: Holding | Job | Deletion) -> bool:
        return self._owns(item) or self.is_admin or item.group in self.account.manages

    def _owns(self, item: Holding | Job | Deletion) -> bool:
        return item.owner == self.name and not self.is_link
