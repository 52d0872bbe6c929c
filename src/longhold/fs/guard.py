"""What is asked before each step among users' files. It judges open descriptors, so no swap can fool it."""

import errno
import os
from contextlib import suppress

from longhold.fs.paths import resolve
from longhold.model import Entry

Identities = frozenset[tuple[int, int]]  # Inode and device.


class Guard:
    """Leaves everything to the kernel. Others raise `PermissionError`."""

    lends = False  # What a get makes is at first the process's own, and not the user's.
    hands_over = False

    def enter(self, folder: int) -> None:
        """Before a name is looked up in a directory."""

    def read(self, descriptor: int) -> None:
        """Before a file is read or a directory listed."""

    def change(self, folder: int, name: bytes) -> None:
        """Before a name is made or replaced."""

    def made(self, folder: int, name: bytes) -> None:
        """After a get has made a directory."""

    def is_lent(self, folder: int) -> bool:
        """Whether a get made this directory for the user, and has not handed it over."""
        return False

    def is_left_over(self, folder: int, name: bytes) -> bool:
        """Whether this directory is one that a get made and never finished. It is the next get's."""
        return False

    def hand_over(self, descriptor: int, entry: Entry) -> None:
        """The last step for each file and directory that a get has made."""

    def resolve(self, path: bytes) -> bytes:
        return resolve(path)


TRUSTING = Guard()


class PathGuard(Guard):
    """Keeps out of the archive's own folders and files, under whatever name they are reached."""

    def __init__(self, own: Identities) -> None:
        self._own = own

    def enter(self, folder: int) -> None:
        self._outside(os.fstat(folder))

    def read(self, descriptor: int) -> None:
        self._outside(os.fstat(descriptor))

    def change(self, folder: int, name: bytes) -> None:
        with suppress(FileNotFoundError):
            self._outside(os.lstat(name, dir_fd=folder))

    def _outside(self, status: os.stat_result) -> os.stat_result:
        if (status.st_ino, status.st_dev) in self._own:
            raise PermissionError(errno.EACCES, "it is part of the archive itself")
        return status
