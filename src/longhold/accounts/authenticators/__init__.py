"""The ways of signing in. Each says who somebody is; the account says what they may do."""

from collections.abc import Iterator

from longhold.accounts.authenticators.base import Authenticator
from longhold.accounts.authenticators.local import Local
from longhold.config.settings import Settings
from longhold.errors import require_extra


def configured(settings: Settings) -> Iterator[Authenticator]:
    """Each loads its libraries only if it is set."""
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
