"""Tell at once whether another local process is alive, without waiting for its lease to expire.

Each process locks one byte of a shared, empty file. The kernel drops the lock however the process ends.
"""

import fcntl
import os
import secrets
import socket
import struct
import threading
from pathlib import Path

from longhold.config.volumes import disk_full, is_full
from longhold.errors import LongholdError
from longhold.util.names import show

_FLOCK = struct.Struct("hhqqi4x")


class Presence:
    def __init__(self, home: Path) -> None:
        self._file = home / "work" / "presence"
        self._slot = secrets.randbits(62)
        self._descriptor: int | None = None
        self._identity = ""
        self._opening = threading.Lock()

    @property
    def name(self) -> str:
        """Return this process's name, as HOST:PID:LOCK_FILE_ID:LOCKED_BYTE."""
        self._open()
        return f"{socket.gethostname()}:{os.getpid()}:{self._identity}:{self._slot}"

    def is_alive(self, name: str) -> bool | None:
        """Return whether the named process is alive, or None if it uses another machine or home directory."""
        descriptor = self._open()
        host, _, identity, slot = name.rsplit(":", 3)
        # File locks on a network file system may not be visible to other machines.
        if (host, identity) != (socket.gethostname(), self._identity):
            return None
        if int(slot) == self._slot:
            return True
        held = fcntl.fcntl(descriptor, fcntl.F_OFD_GETLK, _lock_on(int(slot)))
        return bool(_FLOCK.unpack(held)[0] != fcntl.F_UNLCK)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _open(self) -> int:
        with self._opening:
            if self._descriptor is None:
                try:
                    self._file.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    self._file.parent.mkdir(exist_ok=True)
                    descriptor = os.open(self._file, os.O_RDWR | os.O_CREAT, 0o666)
                    fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _lock_on(self._slot))
                except OSError as error:
                    if is_full(error):
                        raise disk_full(self._file, "the archive's home folder") from error
                    raise LongholdError(f"cannot use {show(str(self._file))}: {error.strerror}") from error
                status = os.fstat(descriptor)
                self._descriptor, self._identity = descriptor, f"{status.st_ino:x}-{status.st_mtime_ns:x}"
            return self._descriptor


def _lock_on(slot: int) -> bytes:
    return _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, slot, 1, 0)
