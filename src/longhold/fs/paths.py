"""Paths as they lie on this machine."""

import os

from longhold.util.names import split


def resolve(given: str | bytes | os.PathLike[str] | os.PathLike[bytes]) -> bytes:
    """The absolute path, with every link resolved but the last. `link/` resolves that one too."""
    path = os.fsencode(given)
    folder, name = split(path)
    if name in (b"", b".", b".."):
        return os.path.realpath(path)
    return os.path.join(os.path.realpath(folder or b"."), name)
