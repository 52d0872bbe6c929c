"""Permission checks that run before each operation on users' files.

The checks look at open descriptors and not at paths, so replacing a file after a check cannot bypass it.
"""

import errno
import os
from contextlib import suppress

from longhold.fs.paths import resolve
from longhold.model import Entry

Identities = frozenset[tuple[int, int]]  # Pairs of inode and device.


class Guard:
    """Allows everything and leaves the checks to the kernel. Subclasses raise `PermissionError`."""

    defers_ownership = False  # What a get creates belongs at first to the process, not to the user.
    changes_owner = False
    root = b"/"  # The folder in which absolute paths begin.

    def enter(self, folder: int) -> None:
        """Check that names may be looked up in the directory."""

    def read(self, descriptor: int) -> None:
        """Check that the file may be read, or the directory listed."""

    def change(self, folder: int, name: bytes) -> None:
        """Check that the name may be created or replaced."""

    def made(self, folder: int, name: bytes) -> None:
        """Record that a get has created a directory."""

    def awaits_chown(self, folder: int) -> bool:
        """Return whether a get created this directory for the user, who does not own it yet."""
        return False

    def is_unfinished(self, folder: int, name: bytes) -> bool:
        """Return whether a get created this directory and never finished it. The next get finishes it."""
        return False

    def chown_to_user(self, descriptor: int, entry: Entry) -> None:
        """Make the user the owner of a file or directory that a get has created. This is the last step."""

    def resolve(self, path: bytes) -> bytes:
        return resolve(path)


TRUSTING = Guard()


class PathGuard(Guard):
    """Refuses access to the archive's own folders and files, by whatever path they are reached."""

    def __init__(self, own: Identities) -> None:
        self._own = own

    def enter(self, folder: int) -> None:
        self._refuse_own(os.fstat(folder))

    def read(self, descriptor: int) -> None:
        self._refuse_own(os.fstat(descriptor))

    def change(self, folder: int, name: bytes) -> None:
        with suppress(FileNotFoundError):
            self._refuse_own(os.lstat(name, dir_fd=folder))

    def _refuse_own(self, status: os.stat_result) -> os.stat_result:
        if (status.st_ino, status.st_dev) in self._own:
            raise PermissionError(errno.EACCES, "the path is part of the archive itself")
        return status
