"""The names that take the place of purged paths and labels, in records and in indexes.

Each is made from the holding's random uid, so no user's file or label has such a name by chance.
"""

import hashlib
import re

TEXT = "(erased by a purge)"
_PREFIX = b"erased-"
_PATH = re.compile(rb".*/erased-[0-9a-f]{24}(-[0-9]+)?", re.DOTALL)


def label_for(uid: str) -> str:
    return f"erased-{uid}"


def path_in(folder: bytes, uid: str, number: int | None = None) -> bytes:
    return folder + _PREFIX + uid.encode() + (b"" if number is None else b"-%d" % number)


def digest_path(uid: str, name: bytes) -> bytes:
    """Return a path that does not contain the name, but by which it is recognised if it is typed again."""
    return b"/" + _PREFIX + hashlib.sha256(uid.encode() + name).hexdigest()[:24].encode()


def is_erased(path: bytes) -> bool:
    return bool(_PATH.fullmatch(path))
