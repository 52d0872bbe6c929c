"""The saved login: a server's URL and a token, in a file that only the user can read."""

import ipaddress
import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
import platformdirs
from msgspec import Struct

from longhold.errors import SettingsError, Unauthorized, UsageError
from longhold.util.names import show


class Login(Struct, frozen=True):
    url: str
    token: str
    ca_file: str | None = None
    token_id: int | None = None  # Set if the token was created for this login, so that logout revokes it.

    def __repr__(self) -> str:
        return f"Login({self.url!r})"


def file_of_login() -> Path:
    return platformdirs.user_config_path("longhold") / "login.json"


def checked_url(given: str) -> str:
    """Return the server's URL in its normal form. A bare host name means HTTPS."""
    with suppress(ValueError):
        parts = urlsplit(given.strip() if "://" in given else f"https://{given.strip()}")
        if parts.username is not None:
            raise UsageError(
                "the server's URL must not contain a user name or a password",
                "Remove them from the URL. `longhold login` asks for them.",
            )
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and given.isprintable():
            return f"{parts.scheme}://{parts.netloc.lower()}"  # A server is always at the root path.
    raise UsageError("the address is not a server's URL", "Write it in the form https://archive.example.org.")


def is_in_the_clear(url: str) -> bool:
    parts = urlsplit(url)
    with suppress(ValueError):
        if parts.hostname == "localhost" or ipaddress.ip_address(parts.hostname or "").is_loopback:
            return False
    return parts.scheme == "http"


def saved() -> Login | None:
    try:
        return msgspec.json.decode((file := file_of_login()).read_bytes(), type=Login)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    except ValueError:
        raise SettingsError(
            f"the saved login in {show(str(file))} is damaged",
            "Run `longhold logout` to remove it, then run `longhold login` again.",
        ) from None


def in_force() -> Login | None:
    """Return the login to use if the caller names no archive. A variable overrides the saved login."""
    if url := os.environ.get("LONGHOLD_URL"):
        return for_url(url)
    return None if os.environ.get("LONGHOLD_HOME") or os.environ.get("LONGHOLD_CONFIG") else saved()


def for_url(given: str, token: str | None = None, ca_file: str | None = None) -> Login:
    url = checked_url(given)
    known = known if (known := saved()) and known.url == url else None
    if (named := os.environ.get("LONGHOLD_URL")) and checked_url(named) == url:
        token = token or os.environ.get("LONGHOLD_TOKEN")
    if not (token := token or (known.token if known else None)):
        raise Unauthorized(
            f"you are not logged in to {url}",
            f"Run `longhold login {url}`, or set the environment variables LONGHOLD_URL and LONGHOLD_TOKEN.",
        )
    return Login(url, token.strip(), ca_file or (known.ca_file if known else None))
