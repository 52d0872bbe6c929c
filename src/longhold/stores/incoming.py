"""The names of temporary objects. Each name tells which key its write is meant for."""

import re
import secrets
from collections.abc import Iterable

from longhold.stores.base import check_key, is_key

# No key begins with a dot, so listings of keys never show the contents of this folder.
INCOMING = ".incoming"


def temporary_prefix(key: str) -> str:
    return check_key(key).replace("/", "~") + "@"


def temporary_name(key: str) -> str:
    return temporary_prefix(key) + secrets.token_hex(8)


def final_key(name: str) -> str:
    """Return the key that a temporary name is meant for, or "" if this is not a temporary name."""
    key = re.sub("[~+]", "/", name.rpartition("@")[0])  # Release 0.1.0 wrote + for each slash.
    return key if is_key(key) else ""


def final_keys(names: Iterable[str]) -> set[str]:
    return set(filter(None, map(final_key, names)))
