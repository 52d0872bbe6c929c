"""Name the volume behind a configured place when it is full."""

import errno
import os

from longhold.errors import DiskFull
from longhold.names import show


def is_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def disk_full(path: str | bytes | os.PathLike[str], what: str) -> DiskFull:
    mount = os.path.realpath(os.fsencode(path))
    while not os.path.ismount(mount):
        mount = os.path.dirname(mount)
    return DiskFull(
        f"no room left on the volume {show(mount)}, which holds {what}",
        "Free some space there, then run the command again.",
    )
