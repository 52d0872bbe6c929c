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


def readme() -> bytes:
    """Return the README of every store, for someone who finds the store and does not have longhold."""
    package = files("longhold.format")
    return (package / "README.txt").read_bytes() + (package / "restore_script.py").read_bytes()
