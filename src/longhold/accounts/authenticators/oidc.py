"""OpenID Connect: the authorization code flow with PKCE, and signed tokens issued for this client."""

import base64
import hashlib
import json
import time
from contextlib import suppress
from typing import Any
from urllib.parse import quote_plus, urlencode

from joserfc import jws, jwt
from joserfc.errors import InvalidKeyIdError, JoseError
from joserfc.jwk import KeySet
from msgspec import Struct

from longhold.accounts.authenticators import Authenticator, Identity
from longhold.accounts.authenticators.json_client import JsonClient
from longhold.config.web import OidcSettings, SignInSettings

_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_LEEWAY_SECONDS = 30
# The provider's keys are cached for this long.
_KEYS_SECONDS = 3600
# A token that names an unknown key causes a fetch sooner, but not more often than this.
_NEW_KEY_SECONDS = 10


class _Provider(Struct):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str


class _Tokens(Struct):
    id_token: str


class Oidc(Authenticator):
    kind = "oidc"

    def __init__(self, settings: OidcSettings, sign_in: SignInSettings) -> None:
        self._settings = settings
        self._issuer = str(settings.issuer).rstrip("/")
        self._client = JsonClient("the OpenID provider", sign_in)
        self._cached: tuple[float, _Provider, KeySet] | None = None

    def sign_in_url(self, secret: str, callback: str) -> str:
        """Return the provider's sign-in URL.

        `secret` is random and is kept by the browser. The state, nonce and PKCE verifier are derived from it.
        """
        query = {
            "response_type": "code",
            "client_id": self._settings.client_id,
            "redirect_uri": callback,
            "scope": "openid profile email",
            "state": _hashed("state" + secret),
            "nonce": _hashed("nonce" + secret),
            "code_challenge": _hashed(secret),
            "code_challenge_method": "S256",
        }
        endpoint = self._provider(_KEYS_SECONDS)[0].authorization_endpoint
        return f"{endpoint}{'&' if '?' in endpoint else '?'}{urlencode(query)}"

    def by_code(self, code: str, state: str, secret: str, callback: str) -> Identity | None:
        if state != _hashed("state" + secret):
            return None
        settings, headers = self._settings, {}
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "redirect_uri": callback,
            "code_verifier": secret,
        }
        if settings.client_secret:
            login = f"{quote_plus(settings.client_id)}:{quote_plus(settings.client_secret)}"
            headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        else:
            form["client_id"] = settings.client_id
        tokens = self._client.request(
            self._provider(_KEYS_SECONDS)[0].token_endpoint, _Tokens, form, **headers
        )
        return self._identity(tokens.id_token, nonce=_hashed("nonce" + secret)) if tokens else None

    def recognizes(self, token: str) -> bool:
        with suppress(JoseError, ValueError, KeyError, TypeError, RecursionError):
            return (
                str(json.loads(jws.extract_compact(token.encode()).payload)["iss"]).rstrip("/")
                == self._issuer
            )
        return False

    def by_token(self, token: str) -> Identity | None:
        return self._identity(token)

    def check(self) -> str:
        return f"{self._provider(0)[0].issuer} answers"

    def _identity(self, token: str, **required: str) -> Identity | None:
        try:
            try:
                provider, keys = self._provider(_KEYS_SECONDS)
                claims = jwt.decode(token, keys, _ALGORITHMS).claims
            except InvalidKeyIdError:
                provider, keys = self._provider(_NEW_KEY_SECONDS)
                claims = jwt.decode(token, keys, _ALGORITHMS).claims
            required |= {"iss": provider.issuer, "aud": self._settings.client_id}
            rules: dict[str, Any] = {
                name: {"essential": True, "value": value} for name, value in required.items()
            }
            rules |= {name: {"essential": True} for name in ("sub", "exp")}
            jwt.JWTClaimsRegistry(leeway=_LEEWAY_SECONDS, **rules).validate(claims)
        except (JoseError, ValueError, TypeError):
            return None
        name = claims.get(self._settings.name_claim)
        is_unverified = self._settings.name_claim == "email" and claims.get("email_verified") is False
        if not isinstance(name, str) or is_unverified:
            return None
        return Identity(name, subject=_hashed(str(claims["sub"])), seconds=claims["exp"] - time.time())

    def _provider(self, max_age: float) -> tuple[_Provider, KeySet]:
        if not self._cached or time.monotonic() - self._cached[0] >= max_age:
            provider = self._client.request(f"{self._issuer}/.well-known/openid-configuration", _Provider)
            if not provider or provider.issuer.rstrip("/") != self._issuer:
                raise self._client.unavailable(
                    f"the discovery document at {self._issuer} is missing or names an issuer other than "
                    "oidc.issuer"
                )
            keys: Any = self._client.request(provider.jwks_uri, dict)
            try:
                self._cached = time.monotonic(), provider, KeySet.import_key_set(keys)
            except (JoseError, ValueError, KeyError, TypeError):
                raise self._client.unavailable(
                    f"the signing keys at {provider.jwks_uri} cannot be read"
                ) from None
        return self._cached[1:]


def _hashed(text: str) -> str:
    return (
        base64.urlsafe_b64encode(hashlib.sha256(text.encode(errors="replace")).digest()).decode().rstrip("=")
    )
