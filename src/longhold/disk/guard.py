"""What is asked before each step among users' files. It judges open descriptors, so no swap can fool it."""

import errno
import os

from longhold.disk.paths import resolve
from longhold.model import Entry

Identities = frozenset[tuple[int, int]]  # Inode and device.


class Guard:
    """Leaves everything to the kernel. Others raise `PermissionError`."""

    hands_over = False

    def enter(self, folder: int) -> None:
        """Before a name is looked up in a directory."""

    def read(self, descriptor: int) -> None:
        """Before a file is read or a directory listed."""

    def change(self, folder: int, name: bytes) -> None:
        """Before a name is made or replaced."""

    def made(self, folder: int, name: bytes) -> None:
        """After a get has made a directory."""

    def has_made(self, descriptor: int) -> bool:
        """False if the directory is known to be another than the one that a get made."""
        return True

    def hand_over(self, descriptor: int, entry: Entry) -> None:
        """The last step for each file and directory that a get has made."""

    def resolve(self, path: bytes) -> bytes:
        return resolve(path)


TRUSTING = Guard()


class Fence(Guard):
    """Keeps out of the archive's own folders and files, under whatever name they are reached."""

    def __init__(self, own: Identities) -> None:
        self._own = own

    def enter(self, folder: int) -> None:
        self._status(folder)

    def read(self, descriptor: int) -> None:
        self._status(descriptor)

    def _status(self, descriptor: int) -> os.stat_result:
        status = os.fstat(descriptor)
        if (status.st_ino, status.st_dev) in self._own:
            raise PermissionError(errno.EACCES, "it is part of the archive itself")
        return status
