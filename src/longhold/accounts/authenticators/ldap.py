"""Check a password by binding to an LDAP directory as the user."""

import ssl
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from typing import Any

# ldap3 uses deprecated parts of pyasn1.
with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    import ldap3
    from ldap3.core.exceptions import LDAPException
    from ldap3.utils.conv import escape_filter_chars
    from ldap3.utils.dn import escape_rdn

from longhold.accounts.authenticators import Authenticator, Identity
from longhold.config.web import LdapSettings, SignInSettings
from longhold.errors import SignInUnavailable
from longhold.util.names import show

_BUSY = ("busy", "unavailable", "confidentialityRequired")


class _Tls(ldap3.Tls):  # type: ignore[misc]
    """TLS with Python's own checks of the certificate and host name, because ldap3's are outdated."""

    def wrap_socket(self, connection: Any, do_handshake: bool = False) -> None:
        context = ssl.create_default_context(cafile=self.ca_certs_file)
        connection.socket = context.wrap_socket(connection.socket, server_hostname=connection.server.host)


class Ldap(Authenticator):
    kind = "ldap"

    def __init__(self, settings: LdapSettings, sign_in: SignInSettings) -> None:
        self._settings = settings
        self._sign_in = sign_in

    def by_password(self, name: str, password: str, proof: str | None) -> Identity | None:
        # A bind with an empty password is anonymous, and would succeed.
        if not password or not (user := self._find_dn(name)):
            return None
        with self._connected(user, password.encode()) as connection:
            if not connection.bind() and connection.result["description"] in _BUSY:
                raise self._unavailable(connection.result["description"])
            return Identity(name) if connection.bound else None

    def check(self) -> str:
        if self._settings.base:
            self._find_dn("longhold-doctor")
        else:
            with self._connected(None, None):
                pass
        return f"{self._settings.url} answers"

    def _find_dn(self, name: str) -> str | None:
        settings = self._settings
        if settings.user_dn:
            return settings.user_dn.replace("{name}", escape_rdn(name))
        with self._connected(settings.bind_dn, settings.bind_password) as connection:
            if connection.bind():
                connection.search(settings.base, settings.filter.replace("{name}", escape_filter_chars(name)))
            if connection.result["result"]:
                raise self._unavailable(f"the search for the user failed: {connection.result['description']}")
            found = [entry["dn"] for entry in connection.response if entry["type"] == "searchResEntry"]
        return str(found[0]) if len(found) == 1 else None

    @contextmanager
    def _connected(self, user: str | None, password: str | bytes | None) -> Iterator[Any]:
        seconds, connection = ceil(self._sign_in.timeout_seconds), None
        try:
            tls = _Tls(ca_certs_file=self._sign_in.ca_file)
            server = ldap3.Server(self._settings.url, tls=tls, connect_timeout=seconds, get_info=ldap3.NONE)
            connection = ldap3.Connection(
                server, user, password, receive_timeout=seconds, auto_referrals=False
            )
            connection.open()
            if self._settings.start_tls and not connection.start_tls():
                raise self._unavailable("the server refused to start encryption (StartTLS)")
            yield connection
        except LDAPException as error:
            raise self._unavailable(show(str(error))) from None
        finally:
            if connection and connection.socket:
                connection.socket.close()

    def _unavailable(self, why: str) -> SignInUnavailable:
        return SignInUnavailable(f"the LDAP directory at {self._settings.url} cannot be used: {why}")
