"""Normalise callers' paths and patterns, which may be one or many, and text, bytes or path objects."""

import grp
import hashlib
import os
import pwd
from collections.abc import Iterable, Iterator

from longhold.errors import UsageError
from longhold.fs.paths import Roots, common_path, resolve
from longhold.fs.walk import Excludes
from longhold.util.names import show

AnyPath = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Paths = AnyPath | Iterable[AnyPath]


def encoded(paths: Paths) -> Iterator[bytes]:
    for path in map(os.fsencode, [paths] if isinstance(paths, str | bytes | os.PathLike) else paths):
        # An unset shell variable gives an empty path, which must not mean the working directory.
        if not path or 0 in path:
            raise UsageError(f"'{show(path)}' is not a valid path: it is empty or contains a NUL character")
        yield path


def resolved(paths: Paths) -> Iterator[bytes]:
    for path in encoded(paths):
        try:
            yield resolve(path)
        except FileNotFoundError as error:
            raise UsageError(
                f"{show(path)} is a relative path, but the current working folder no longer exists"
            ) from error


def former_place(path: AnyPath) -> bytes:
    """Make a path absolute that may be another machine's. A link that is there now must not be followed."""
    given = next(encoded(path))
    return (
        b"/" + os.path.normpath(given).lstrip(b"/")
        if given.startswith(b"/")
        else next(resolved(given.rstrip(b"/")))
    )


def exclude_patterns(patterns: Paths) -> list[bytes]:
    anchored = [Excludes.anchored(pattern) for pattern in encoded(patterns)]
    Excludes(anchored)  # This refuses a bad pattern before a job is created.
    return anchored


def summarise(roots: Roots) -> tuple[bytes, bytes]:
    """Return the deepest path that contains all the roots, and a digest of the roots."""
    source, digest = None, hashlib.sha256()
    for root in roots:
        source = common_path(source, root)
        digest.update(root + b"\0")
    if source is None:
        raise UsageError("no path was given", "Name at least one file or folder.")
    return source, digest.digest()


def current_user() -> str:
    try:
        return show(pwd.getpwuid(os.geteuid()).pw_name)
    except KeyError:
        return str(os.geteuid())


def current_group() -> str:
    try:
        return show(grp.getgrgid(os.getegid()).gr_name)
    except KeyError:
        return str(os.getegid())
