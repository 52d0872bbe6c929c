"""Ask the kernel whether any process has a file open."""

import fcntl
import os
import signal


def is_open_elsewhere(descriptor: int, for_writing: bool = False) -> bool:
    """False also where there is no telling: on NFS, or for another user's file unless one is root."""
    try:
        # Whoever opens the file in the instant of the lease causes a signal. This one is ignored by default.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK if for_writing else fcntl.F_WRLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError) and _grants_leases(descriptor)
    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False


def _grants_leases(descriptor: int) -> bool:
    """Network file systems answer "busy" for a file that nobody has open."""
    device = os.fstat(descriptor).st_dev
    with open("/proc/self/mountinfo", errors="replace") as mounts:
        own = (line for line in mounts if line.split()[2] == f"{os.major(device)}:{os.minor(device)}")
        return not any(line.partition(" - ")[2].startswith(("nfs", "cifs", "smb")) for line in own)
