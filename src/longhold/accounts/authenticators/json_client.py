"""Make HTTP requests to an identity service that answers in JSON."""

from typing import Any, TypeVar

import msgspec
import urllib3

from longhold.config.web import SignInSettings
from longhold.errors import SignInUnavailable

T = TypeVar("T")

_MAX_BYTES = 2**20
_REFUSALS = (400, 401, 403)


class JsonClient:
    def __init__(self, title: str, settings: SignInSettings) -> None:
        self._title = title
        # Redirects are not followed, because they could send a user's token to another server.
        self._pool = urllib3.PoolManager(
            ca_certs=settings.ca_file, retries=False, timeout=settings.timeout_seconds
        )

    def request(
        self, url: str, kind: type[T], form: dict[str, str] | None = None, **headers: str
    ) -> T | None:
        """Return the decoded response, or None if the service refuses. With a `form`, send a POST."""
        options: dict[str, Any] = {"fields": form, "encode_multipart": False} if form else {}
        headers |= {"Cache-Control": "no-cache", "Connection": "close"}
        try:
            method = "POST" if form else "GET"
            with self._pool.request(
                method, url, headers=headers, preload_content=False, **options
            ) as response:
                body = response.read(_MAX_BYTES)
        except urllib3.exceptions.HTTPError as error:
            raise self.unavailable(f"{url} does not answer ({type(error).__name__})") from None
        if response.status in _REFUSALS:
            return None
        if response.status != 200:
            raise self.unavailable(f"{url} answered with HTTP status {response.status}")
        try:
            return msgspec.json.decode(body, type=kind)
        except (ValueError, RecursionError):
            raise self.unavailable(f"{url} did not answer with the expected JSON") from None

    def unavailable(self, why: str) -> SignInUnavailable:
        return SignInUnavailable(f"{self._title} cannot be used: {why}")
