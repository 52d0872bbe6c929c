"""Check tokens as NLDS's `jasmin_authenticator` does.

Three URLs say whether a token is valid, whose it is, and which groups that user is in.
"""

from typing import Any

from msgspec import Struct

from longhold.accounts.authenticators import Authenticator, Identity
from longhold.accounts.authenticators.json_client import JsonClient
from longhold.config.web import JasminSettings, SignInSettings


class _Introspection(Struct):
    active: bool


class _Profile(Struct):
    username: str


class _Services(Struct):
    group_workspaces: list[str] | dict[str, Any] = []


class Jasmin(Authenticator):
    kind = "jasmin"

    def __init__(self, settings: JasminSettings, sign_in: SignInSettings) -> None:
        self._settings = settings
        self._client = JsonClient("JASMIN's accounts service", sign_in)

    def recognizes(self, token: str) -> bool:
        return True

    def by_token(self, token: str) -> Identity | None:
        request, urls, bearer = self._client.request, self._settings, f"Bearer {token}"
        state = request(str(urls.introspect_url), _Introspection, {"token": token}, Authorization=bearer)
        if not state or not state.active:
            return None
        profile = request(str(urls.profile_url), _Profile, Authorization=bearer)
        services = request(str(urls.services_url), _Services, Authorization=bearer)
        return Identity(profile.username, tuple(services.group_workspaces)) if profile and services else None

    def check(self) -> str:
        self.by_token("longhold-doctor")
        return f"{self._settings.introspect_url} answers"
