"""Open directories one path component at a time, so no link is followed and PATH_MAX does not apply."""

import os
from collections.abc import Callable
from typing import Self

from longhold.fs.guard import TRUSTING, Guard
from longhold.util.names import split

_FLAGS = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
# Trees can be deeper than the limit on open files.
_MAX_OPEN = 64


class Cursor:
    """Opens paths below a root. It keeps the last directory open, as the next path is usually near it."""

    def __init__(self, root: bytes | None = None, guard: Guard = TRUSTING) -> None:
        self.guard = guard
        self._root = _opened(root or guard.root, os.O_PATH | os.O_DIRECTORY, None, guard.enter)
        self._names: list[bytes] = []
        self._open: list[int] = []  # Descriptors for the last few components in `_names`.
        self._folder: bytes | None = None
        self._descriptor = self._root

    def locate(self, path: bytes) -> tuple[int, bytes]:
        """Return a descriptor of the path's parent, valid until the next call, and the path's last name."""
        folder, name = split(path)
        if folder != self._folder:
            self._folder = None
            self._descriptor = self._enter([part for part in folder.split(b"/") if part])
            self._folder = folder
        return self._descriptor, name or b"."

    def lstat(self, path: bytes) -> os.stat_result:
        folder, name = self.locate(path)
        return os.lstat(name, dir_fd=folder)

    def open_directory(self, path: bytes) -> int:
        folder, name = self.locate(path)
        return _opened(
            name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, folder, self.guard.enter, self.guard.read
        )

    def _enter(self, names: list[bytes]) -> int:
        while self._open and self._names != names[: len(self._names)]:
            self._names.pop()
            os.close(self._open.pop())
        if not self._open:
            self._names.clear()
        for name in names[len(self._names) :]:
            self._open.append(
                _opened(name, _FLAGS, self._open[-1] if self._open else self._root, self.guard.enter)
            )
            self._names.append(name)
            if len(self._open) > _MAX_OPEN:
                os.close(self._open.pop(0))
        return self._open[-1] if self._open else self._root

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for descriptor in (*self._open, self._root):
            os.close(descriptor)


def _opened(name: bytes, flags: int, folder: int | None, *checks: Callable[[int], None]) -> int:
    descriptor = os.open(name, flags, dir_fd=folder)
    try:
        for check in checks:
            check(descriptor)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor
