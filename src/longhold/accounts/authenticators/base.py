"""The one interface."""

from typing import NamedTuple

from longhold.model import SignIn


class Identity(NamedTuple):
    name: str
    groups: tuple[str, ...] | None = None  # If the service names them, no local account is needed.
    subject: str | None = None  # A lasting id, where the name might pass to another person.
    seconds: float | None = None  # How long the proof holds, at most.


class Authenticator:
    """A method returns nothing to refuse, and raises `SignInUnavailable` if there is no telling."""

    kind: SignIn

    def by_password(self, name: str, password: str, proof: str | None) -> Identity | None:
        """`proof` is what the catalog keeps for the account."""
        return None

    def takes(self, token: str) -> bool:
        """Whether the token may be this service's. No other is shown it."""
        return False

    def by_token(self, token: str) -> Identity | None:
        return None

    def check(self) -> str:
        """Try the service, for `doctor`."""
        return "it is set"
