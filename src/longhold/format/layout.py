"""The keys of the objects in a store. All keys are generated, and none contains text from a user."""

import re
import secrets
from importlib.resources import files

IDENTITY_KEY = "archive.json"
README_KEY = "README.txt"
# On tape, this folder has an object named after the archive's id, so a listing can identify the store.
MARKS = "archive"
PACKS = "packs"
RECORDS = "records"
PARITY = "parity"
TAPE_FOLDERS = BUNDLES, INDEXES, LEDGERS = "bundles", "indexes", "ledgers"

_RECORD_KEY = re.compile(rf"{RECORDS}/[0-9]{{9}}/([0-9]{{12}})\.json")


def new_id() -> str:
    return secrets.token_hex(12)


def pack_id_of(key: str) -> str | None:
    pack_id = key.rpartition("/")[2].removesuffix(".tar")
    return pack_id if pack_id.isascii() and key == f"{PACKS}/{pack_id[:2]}/{pack_id}.tar" else None


def record_key(number: int) -> str:
    return f"{RECORDS}/{number // 1000:09}/{number:012}.json"


def record_number_of(key: str) -> int | None:
    found = _RECORD_KEY.fullmatch(key)
    return int(found[1]) if found and key == record_key(int(found[1])) else None


def parity_key(key: str) -> str:
    return f"{PARITY}/{key}.parity"


def object_key_of(key: str) -> str | None:
    """If this is the key of a parity file that lies beside its object, return the key of that object."""
    inner = key.removeprefix(f"{PARITY}/").removesuffix(".parity")
    is_protected = inner.partition("/")[0] in (PACKS, RECORDS, *TAPE_FOLDERS, IDENTITY_KEY, README_KEY)
    return inner if is_protected and key == parity_key(inner) else None


def readme() -> bytes:
    """Return the README of every store, for someone who finds the store and does not have longhold."""
    package = files("longhold.format")
    parts = ("README.txt", "heal_script.py", "restore_script.py")
    return b"\n".join((package / name).read_bytes() for name in parts)
