"""The settings for the web server, and for the ways of signing in to it."""

from typing import Annotated

from msgspec import Meta

from longhold.config.values import HttpUrl, Place, Section

WithName = Annotated[str, Meta(pattern=r"\{name\}", description="text that contains {name}")]


class WebSettings(Section, frozen=True):
    """The web server provides the web pages, the HTTP API and the routes for the NLDS client."""

    host: Place = "127.0.0.1"
    """The address on which the server listens. `longhold serve --host` also sets it."""
    port: Annotated[int, Meta(ge=0, le=65_535)] = 8000
    """The port on which the server listens. `longhold serve --port` also sets it."""
    url: HttpUrl | None = None
    """The URL at which users reach the server. The server uses it for the URLs in its responses. Default: the
    URL to which each request was sent.
    """
    proxies: list[Place] = []
    """The addresses or networks of your reverse proxies. The server trusts the headers `X-Forwarded-For` and
    `X-Forwarded-Proto` only from these addresses.
    """
    links: bool = True
    """Whether users may share a holding through a link that needs no account. If this is false, the existing
    links stop working too, until it is true again.
    """

    @property
    def own_url(self) -> str:
        """The server's URL, for a process that has no request to take it from."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return self.url or f"http://{host}:{self.port}"


class SignInSettings(Section, frozen=True):
    """These settings apply to all ways of signing in to the server."""

    timeout_seconds: Annotated[float, Meta(gt=0, le=600)] = 10
    """How long longhold waits for an answer from an LDAP directory or an identity provider."""
    cache_seconds: Annotated[float, Meta(ge=0, le=3600)] = 60
    """How long longhold accepts a correct password, or a token from another service, without checking it
    again.
    """
    ca_file: Place | None = None
    """A file with the certificate authorities that longhold trusts when it connects to those services.
    Default: the system's certificate authorities.
    """
    access_seconds: Annotated[int, Meta(gt=0, le=31_536_000)] = 36_000
    """How long an OAuth access token is valid."""
    session_hours: Annotated[float, Meta(gt=0, le=8760)] = 12
    """How long a user stays signed in to the web pages."""
    refresh_days: Annotated[int, Meta(gt=0, le=36_500)] = 180
    """How long an OAuth refresh token stays valid if it is not used."""


class LdapSettings(Section, frozen=True):
    """An LDAP directory can check users' passwords. Set `ldap.url`, and either `ldap.user_dn`
    or `ldap.base`.
    """

    url: (
        Annotated[
            str,
            Meta(pattern=r"^ldaps?://[^/@]+/?$", description="a URL of the form ldap://HOST or ldaps://HOST"),
        ]
        | None
    ) = None
    """The URL of the LDAP server."""
    start_tls: bool = False
    """Whether an `ldap://` connection is encrypted with StartTLS."""
    user_dn: WithName | None = None
    """The distinguished name (DN) of a user, with `{name}` in place of the account's name. An example is
    `"uid={name},ou=people,dc=example,dc=org"`.
    """
    base: Place | None = None
    """The DN under which longhold searches for the user's entry, if you do not set `ldap.user_dn`."""
    filter: WithName = "(uid={name})"
    """The filter for that search, with `{name}` in place of the account's name."""
    bind_dn: Place | None = None
    """The DN with which longhold signs in for that search. Without it, the search is anonymous."""
    bind_password: Place | None = None
    """The password for `ldap.bind_dn`."""


class OidcSettings(Section, frozen=True):
    """Users can sign in through an OpenID Connect provider."""

    issuer: HttpUrl | None = None
    """The issuer URL of the provider."""
    client_id: Place = "longhold"
    """The client id under which this server is registered with the provider."""
    client_secret: Place | None = None
    """The secret for that client id."""
    name_claim: Place = "preferred_username"
    """The claim in the provider's token that contains the name of the longhold account."""


class JasminSettings(Section, frozen=True):
    """Users can sign in with a token from JASMIN. These are the URLs of NLDS's `jasmin_authenticator`. Set
    all three or none.
    """

    introspect_url: HttpUrl | None = None
    """The URL that checks a token. NLDS calls it `oauth_token_introspect_url`."""
    profile_url: HttpUrl | None = None
    """The URL that returns the user's profile. NLDS calls it `user_profile_url`."""
    services_url: HttpUrl | None = None
    """The URL that returns the user's group workspaces. NLDS calls it `user_services_url`."""
