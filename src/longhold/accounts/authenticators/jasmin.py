"""NLDS's `jasmin_authenticator`: three URLs say whether a token is good, whose it is, and their groups."""

from typing import Any

from msgspec import Struct

from longhold.accounts.authenticators.base import Authenticator, Identity
from longhold.accounts.authenticators.service import Service
from longhold.config.settings import JasminSettings, SignInSettings


class _Introspection(Struct):
    active: bool


class _Profile(Struct):
    username: str


class _Services(Struct):
    group_workspaces: list[str] | dict[str, Any] = []


class Jasmin(Authenticator):
    kind = "jasmin"

    def __init__(self, settings: JasminSettings, general: SignInSettings) -> None:
        self._settings = settings
        self._service = Service("JASMIN's accounts service", general)

    def takes(self, token: str) -> bool:
        return True

    def by_token(self, token: str) -> Identity | None:
        ask, urls, bearer = self._service.ask, self._settings, f"Bearer {token}"
        state = ask(str(urls.introspect_url), _Introspection, {"token": token}, Authorization=bearer)
        if not state or not state.active:
            return None
        profile = ask(str(urls.profile_url), _Profile, Authorization=bearer)
        services = ask(str(urls.services_url), _Services, Authorization=bearer)
        return Identity(profile.username, tuple(services.group_workspaces)) if profile and services else None

    def check(self) -> str:
        self.by_token("longhold-doctor")
        return f"{self._settings.introspect_url} answers"
