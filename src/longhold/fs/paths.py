"""Resolve local paths, and reduce a set of paths to the outermost ones."""

import os

from longhold.util.names import split


def resolve(given: str | bytes | os.PathLike[str] | os.PathLike[bytes]) -> bytes:
    """Return the absolute path, with all links resolved except a final one. `link/` resolves that too."""
    path = os.fsencode(given)
    folder, name = split(path)
    if name in (b"", b".", b".."):
        return os.path.realpath(path)
    return os.path.join(os.path.realpath(folder or b"."), name)
