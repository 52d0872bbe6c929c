"""Sign-in methods. An authenticator establishes who a user is, and the account says what they may do."""

from collections.abc import Iterator
from typing import NamedTuple

from longhold.accounts import passwords
from longhold.config.settings import Settings
from longhold.errors import require_extra
from longhold.model import SignIn


class Identity(NamedTuple):
    name: str
    groups: tuple[str, ...] | None = None  # If the service supplies groups, no local account is needed.
    subject: str | None = None  # A permanent id, for services that may give a name to another person.
    seconds: float | None = None  # The longest time for which this identity may be cached.


class Authenticator:
    """A sign-in method. Its methods return None to refuse, and raise `SignInUnavailable` in an outage."""

    kind: SignIn

    def by_password(self, name: str, password: str, proof: str | None) -> Identity | None:
        """Check a password. `proof` is the password hash that the catalog holds for the account, if any."""
        return None

    def recognizes(self, token: str) -> bool:
        """Return whether this service may have issued the token. Only then is the token passed to it."""
        return False

    def by_token(self, token: str) -> Identity | None:
        return None

    def check(self) -> str:
        """Contact the service, and return a status line for `longhold doctor`."""
        return "this sign-in method is configured"


class Local(Authenticator):
    """Checks a password against its hash in the catalog."""

    kind = "local"

    def by_password(self, name: str, password: str, proof: str | None) -> Identity | None:
        return Identity(name) if passwords.matches(password, proof) else None


def configured(settings: Settings) -> Iterator[Authenticator]:
    """Yield the configured authenticators. The libraries of the others are not imported."""
    yield Local()
    if settings.ldap.url:
        require_extra("ldap3", "ldap")
        from longhold.accounts.authenticators.ldap import Ldap

        yield Ldap(settings.ldap, settings.sign_in)
    if settings.oidc.issuer:
        from longhold.accounts.authenticators.oidc import Oidc

        yield Oidc(settings.oidc, settings.sign_in)
    if settings.jasmin.introspect_url:
        from longhold.accounts.authenticators.jasmin import Jasmin

        yield Jasmin(settings.jasmin, settings.sign_in)
