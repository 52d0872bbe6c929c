"""Write the config and token files that NLDS's client reads from its user's home directory."""

import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

from longhold.errors import Conflict, UsageError
from longhold.fs.writing import Writer, exists
from longhold.util.names import show

CONFIG, TOKEN = ".nlds-config", ".nlds-token"


def authentication(url: str) -> dict[str, str]:
    """Return the OAuth settings.

    The client requires an id, a secret and a scope, which the server ignores.
    """
    names = dict.fromkeys(("oauth_client_id", "oauth_client_secret", "oauth_scopes"), "nlds")
    return {**names, "oauth_token_url": f"{url}/auth/token"}


def write(
    folder: bytes, url: str, user: str, group: str, token: Callable[[], Mapping[str, Any]], overwrite: bool
) -> list[bytes]:
    """Write both files, readable only by the owner of `folder`, and return their paths."""
    if not re.fullmatch(r"https?://[^/?#\s]+[^?#\s]*", url := url.rstrip("/")):
        raise UsageError(
            f"'{show(url)}' is not a valid server URL", "A valid example is https://archive.example.org."
        )
    config = {
        "server": {"url": f"{url}/", "api": "api/1.0.0"},
        "user": {"default_user": user, "default_group": group},
        "authentication": {**authentication(url), "oauth_token_file_location": f"~/{TOKEN}"},
        "object_storage": {"tenancy": None, "access_key": "unused", "secret_key": "unused"},
        "options": {"verify_certificates": True},
    }
    os.makedirs(folder, 0o700, exist_ok=True)
    with ExitStack() as closer:
        closer.callback(os.close, descriptor := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
        paths = {name: os.path.join(folder, name) for name in (CONFIG.encode(), TOKEN.encode())}
        if not overwrite and (existing := next((name for name in paths if exists(descriptor, name)), None)):
            raise Conflict(
                f"{show(paths[existing])} already exists", "To replace it, add the option --overwrite."
            )
        for name, content in zip(paths, (config, token()), strict=True):
            Writer("config").publish(
                descriptor, name, partial(_write_json, content, os.fstat(descriptor)), overwrite
            )
    return list(paths.values())


def _write_json(content: Mapping[str, Any], folder: os.stat_result, descriptor: int) -> None:
    with open(descriptor, "w", closefd=False) as file:
        print(json.dumps(content, indent=4), file=file)
    if os.geteuid() == 0:
        os.fchown(descriptor, folder.st_uid, folder.st_gid)
