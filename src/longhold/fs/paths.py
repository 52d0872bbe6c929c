"""Resolve local paths, and reduce a set of paths to the outermost ones."""

import os
from collections.abc import Iterable, Iterator
from typing import Self

from longhold.util.names import is_within, split
from longhold.util.spill import Spill


def resolve(given: str | bytes | os.PathLike[str] | os.PathLike[bytes]) -> bytes:
    """Return the absolute path, with all links resolved except a final one. `link/` resolves that too."""
    path = os.fsencode(given)
    folder, name = split(path)
    if name in (b"", b".", b".."):
        return os.path.realpath(path)
    return os.path.join(os.path.realpath(folder or b"."), name)


def tree_key(path: bytes) -> bytes:
    """Return a key that sorts each directory directly before its contents."""
    return path.replace(b"/", b"\0")


def from_tree_key(key: bytes) -> bytes:
    return key.replace(b"\0", b"/")


class Roots:
    def __init__(self, paths: Iterable[bytes]) -> None:
        self._outermost = Spill()
        try:
            with Spill() as given:
                given.update((tree_key(path), b"") for path in paths)
                self._outermost.update((tree_key(path), b"") for path in _outermost(given))
        except BaseException:
            self.close()
            raise

    def __iter__(self) -> Iterator[bytes]:
        return (from_tree_key(key) for key, _ in self._outermost.items())

    def covers(self, path: bytes) -> bool:
        nearest = self._outermost.floor(tree_key(path))
        return nearest is not None and is_within(path, from_tree_key(nearest))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._outermost.close()


def _outermost(paths: Spill) -> Iterator[bytes]:
    last = None
    for key, _ in paths.items():
        path = from_tree_key(key)
        if last is None or not is_within(path, last):
            last = path
            yield path


def common_path(first: bytes | None, second: bytes) -> bytes:
    """Return the deepest path that equals or contains both paths."""
    while first is not None and not is_within(second, first):
        first = first[: first.rfind(b"/")] or b"/"
    return first or second
