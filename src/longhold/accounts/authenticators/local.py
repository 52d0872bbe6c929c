"""A password whose hash is in the catalog."""

from longhold.accounts import passwords
from longhold.accounts.authenticators.base import Authenticator, Identity


class Local(Authenticator):
    kind = "local"

    def by_password(self, name: str, password: str, proof: str | None) -> Identity | None:
        return Identity(name) if passwords.matches(password, proof) else None
