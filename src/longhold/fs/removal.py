"""Delete a user's file only if it is still exactly the file that was checked.

The file stays open from the check to the deletion, with a lease that shows whether a program opens it for
writing. It is first renamed, so that a file which replaces it in the last moment is never the one deleted.
"""

import os
import re
import secrets
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from longhold.config.volumes import NO_HARD_LINKS
from longhold.fs.cursor import Cursor
from longhold.fs.reading import (
    OpenFile,
    has_lease,
    has_more_attributes,
    kind_of,
    read_xattrs,
    take_read_lease,
)
from longhold.model import Entry
from longhold.util.names import split

_PREFIX = b".longhold-free-"
_SET_ASIDE = re.compile(re.escape(_PREFIX) + rb"[0-9a-f]{8}-(.+)", re.DOTALL)
# Without a lease, only a file's age suggests that no program is still writing it.
_QUIET_SECONDS = 600
_CHANGED = "it changed while it was being checked"
_BEING_WRITTEN = "a program has it open for writing"


class MustKeep(Exception):
    """The message says why the file may not be deleted."""


class FileRemoval:
    """The steps for one file or link are `check`, `set_aside` and `delete`. `close` undoes a rename."""

    def __init__(self, cursor: Cursor, path: bytes, entry: Entry) -> None:
        self.path, self.entry = path, entry
        self.left_as: bytes | None = None  # The file's other name, while it has one.
        self._cursor = cursor
        self._open = ExitStack()
        self._file: OpenFile | None = None
        self._has_lease = False

    def check(self, advance: Callable[[int], None]) -> None:
        folder, self._name = self._cursor.locate(self.path)
        self._folder = os.dup(folder)
        self._open.callback(os.close, self._folder)
        if self.entry.has_content:
            self._file = self._open.enter_context(OpenFile(self._folder, self._name))
            self._check_content(self._file, advance)
        self._require_same(self._name)

    def _check_content(self, file: OpenFile, advance: Callable[[int], None]) -> None:
        if (is_granted := take_read_lease(file.descriptor)) is False:
            raise MustKeep(_BEING_WRITTEN)
        self._has_lease = bool(is_granted)
        if not is_granted and abs(time.time() - file.status.st_mtime) < _QUIET_SECONDS:
            raise MustKeep(
                "it was written in the last 10 minutes, and the system cannot tell whether it is still open"
            )

        def watching(size: int) -> None:
            self._require_lease(file)  # The writer waits until the lease is given up.
            advance(size)

        if file.status.st_size != self.entry.size or file.sha256(watching) != self.entry.sha256:
            raise MustKeep("the content differs from the archived file")

    def set_aside(self) -> None:
        self._require_same(self._name)
        other = _PREFIX + secrets.token_hex(4).encode() + b"-" + self._name
        self.left_as = other  # Ctrl-C may come directly after the rename.
        os.rename(self._name, other, src_dir_fd=self._folder, dst_dir_fd=self._folder)

    def delete(self) -> None:
        assert self.left_as
        self._require_same(self.left_as)
        os.unlink(self.left_as, dir_fd=self._folder)
        self.left_as = None

    def close(self) -> None:
        with self._open, suppress(OSError):
            if self.left_as and put_back(self._folder, self.left_as):
                self.left_as = None

    def _require_same(self, name: bytes) -> None:
        now = os.lstat(name, dir_fd=self._folder)
        if not (file := self._file):
            if kind_of(now) != "symlink" or os.readlink(name, dir_fd=self._folder) != self.entry.target:
                raise MustKeep("the link points to a different place than the archived link")
            return
        was = file.status
        if not os.path.samestat(now, was) or (now.st_size, now.st_mtime_ns) != (was.st_size, was.st_mtime_ns):
            raise MustKeep(_CHANGED)
        if has_more_attributes(read_xattrs(file.descriptor), self.entry):
            raise MustKeep("it has extended attributes that are not in the archive")
        self._require_lease(file)

    def _require_lease(self, file: OpenFile) -> None:
        if self._has_lease and not has_lease(file.descriptor):
            raise MustKeep(_BEING_WRITTEN)


def original_name(name: bytes) -> bytes | None:
    """Return the name that a file had before it was set aside, or None for any other file."""
    return found[1] if (found := _SET_ASIDE.fullmatch(name)) else None


def put_back(folder: int, name: bytes) -> bool:
    """Give a file that was set aside its name back. Return False if another file has that name now."""
    original = original_name(name)
    assert original
    try:
        status = os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return True
    try:
        # A link, unlike a rename, never replaces a file.
        os.link(name, original, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
    except FileExistsError:
        if not os.path.samestat(status, os.lstat(original, dir_fd=folder)):
            return False
    except OSError as error:
        if error.errno not in NO_HARD_LINKS:
            raise
        os.rename(name, original, src_dir_fd=folder, dst_dir_fd=folder)
        return True
    os.unlink(name, dir_fd=folder)
    return True


def put_back_file(path: bytes) -> None:
    """Give this path its name back, if a run that was killed has left it set aside."""
    folder, wanted = split(path)
    with suppress(OSError), Cursor() as cursor:
        for name in () if os.path.lexists(path) else os.listdir(folder):
            if original_name(name) == wanted:
                put_back(*cursor.locate(folder + name))
