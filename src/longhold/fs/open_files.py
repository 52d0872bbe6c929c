"""Ask the kernel whether any process has a file open, and may write to it without a change of its times."""

import ctypes
import fcntl
import os
import signal
from functools import lru_cache

_WAIT_FOR_EARLIER_WRITES, _START_WRITING = 1, 2
_sync_file_range = ctypes.CDLL(None).sync_file_range
_sync_file_range.argtypes = (ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_uint)


def is_open_elsewhere(descriptor: int, for_writing: bool = False) -> bool:
    """False also where there is no telling: on NFS, or for another user's file unless one is root."""
    return bool(_is_open(descriptor, for_writing))


def may_change_unnoticed(descriptor: int) -> bool:
    """A write through a memory map changes the file's times only if it finds the page clean.

    Where the kernel does not tell whether a program has the file open for writing, the dirty pages are sent
    to the disk. That makes them clean, so the next write changes the times.
    """
    if (is_open := _is_open(descriptor, for_writing=True)) is None:
        _sync_file_range(descriptor, 0, 0, _WAIT_FOR_EARLIER_WRITES | _START_WRITING)
    return bool(is_open)


def _is_open(descriptor: int, for_writing: bool) -> bool | None:
    """A memory map counts, also after its descriptor was closed. None if the kernel does not tell."""
    try:
        # Whoever opens the file in the instant of the lease causes a signal. This one is ignored by default.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK if for_writing else fcntl.F_WRLCK)
    except OSError as error:
        is_busy = isinstance(error, BlockingIOError) and _grants_leases(os.fstat(descriptor).st_dev)
        return True if is_busy else None
    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False


@lru_cache(maxsize=64)
def _grants_leases(device: int) -> bool:
    """Network file systems answer "busy" for a file that nobody has open."""
    with open("/proc/self/mountinfo", errors="replace") as mounts:
        own = (line for line in mounts if line.split()[2] == f"{os.major(device)}:{os.minor(device)}")
        return not any(line.partition(" - ")[2].startswith(("nfs", "cifs", "smb")) for line in own)
