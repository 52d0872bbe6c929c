"""Read encrypted and compressed stores from outside, with the real programs age and zstd."""

import json
import subprocess
from functools import lru_cache
from pathlib import Path

from tests.support.commands import need

KEY_NAME = "longhold.key"
# The settings of an encrypted and compressed folder, beside the settings file and the key.
ENCODED = {"kind": "directory", "compress": True, "key_file": KEY_NAME}


def new_key(path):
    """Make a key with age-keygen, and return its public key."""
    need("age", "zstd")
    subprocess.run(["age-keygen", "-o", path], check=True, capture_output=True)
    return public_key_of(path)


def public_key_of(path):
    return subprocess.run(
        ["age-keygen", "-y", path], check=True, capture_output=True, text=True
    ).stdout.strip()


def settings_of(store):
    """Return the settings that a folder store needs, if its key lies beside it."""
    try:
        found = json.loads(Path(store, "archive.json").read_bytes())
    except (OSError, ValueError):
        return {}
    key = {"key_file": str(Path(store).with_name(KEY_NAME))} if "encryption" in found else {}
    return key | ({"compress": True} if found.get("compressed") else {})


def plain(path, key=None):
    """Return the plain bytes of an object. By default, the key lies beside the store."""
    content = Path(path).read_bytes()
    if content.startswith(b"age-encryption.org/"):
        content = _piped(content, "age", "-d", "-i", key or Path(path).parents[2].with_name(KEY_NAME))
    return _piped(content, "zstd", "-d") if content.startswith(b"\x28\xb5\x2f\xfd") else content


def plain_bytes_in(store, key=None):
    files = (path for folder in ("packs", "records") for path in Path(store, folder).glob("*/*"))
    return b"".join(plain(path, key) for path in files)


@lru_cache(maxsize=1000)
def _piped(content, *command):
    return subprocess.run(command, input=content, check=True, capture_output=True).stdout
