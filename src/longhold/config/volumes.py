"""File system helpers for longhold's own folders: full disks, permissions and syncing."""

import errno
import os
import stat
from pathlib import Path

from longhold.errors import DiskFull
from longhold.util.names import show

# The errors of link() where hard links are not possible. FUSE file systems such as LTFS give ENOSYS.
NO_HARD_LINKS = {errno.EPERM, errno.ENOTSUP, errno.ENOSYS, errno.EMLINK, errno.EXDEV, errno.EACCES}
MOUNT_FOLDERS = ("/media", "/run/media", "/mnt", "/Volumes")
_WRITEBACK = 16 * 2**20


def is_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def mount_point_of(path: str) -> str:
    mount = os.path.realpath(path)
    while not os.path.ismount(mount):
        mount = os.path.dirname(mount)
    return mount


def lacks_its_disk(path: str) -> bool:
    """Return whether the path is where disks are usually mounted, but no disk is mounted there."""
    real, mount = Path(os.path.realpath(path)), Path(mount_point_of(path))
    return any(real.is_relative_to(folder) and not mount.is_relative_to(folder) for folder in MOUNT_FOLDERS)


def disk_full(path: str | bytes | os.PathLike[str], what: str) -> DiskFull:
    mount = mount_point_of(os.fsdecode(path))
    return DiskFull(
        f"there is no room left on the volume {show(mount)}, which holds {what}",
        "Free some space on that volume, then try again.",
    )


def private_mode(folder: Path) -> int:
    """Return the mode for new folders in `folder`. The group gets access only if `folder` is setgid."""
    return 0o770 if folder.stat().st_mode & stat.S_ISGID else 0o700


def sync_folder(folder: Path | bytes) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def start_writeback(descriptor: int, before: int, after: int) -> None:
    """Start writing a growing file to the device in the background, so that the final sync is short."""
    if (steps := after // _WRITEBACK) > before // _WRITEBACK:
        os.posix_fadvise(descriptor, (steps - 1) * _WRITEBACK, _WRITEBACK, os.POSIX_FADV_DONTNEED)


def device_of(path: str) -> str:
    """Name the disk that holds a path, or would hold it. The partitions of one disk get the same name."""
    while not os.path.exists(path):
        path = os.path.dirname(path)
    number = os.stat(path).st_dev
    device = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve()
    return str(device.parent if (device / "partition").exists() else device)
