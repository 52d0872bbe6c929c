"""Check that this machine can mount, and that the folder is a free and safe place for it."""

import errno
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from longhold.errors import LongholdError, UsageError, require_extra
from longhold.fs.mount_table import mounts
from longhold.fs.walk import ArchivePaths
from longhold.util.names import is_within, show

_DEVICE = "/dev/fuse"


def require_fuse() -> None:
    require_extra("pyfuse3", "mount")
    if not shutil.which("fusermount3"):
        raise LongholdError(
            "a mount needs the program fusermount3, which is not installed",
            "Install your system's package fuse3.",
        )
    if not os.access(_DEVICE, os.R_OK | os.W_OK):
        raise LongholdError(
            f"a mount needs the device {_DEVICE}, which is missing or which you may not use",
            "Ask the machine's administrator to enable FUSE. A container must be started with this device.",
        )


def remove_dead_mount(folder: bytes) -> None:
    """Unmount what a killed longhold has left on the folder, because fusermount3 does not always do that."""
    kinds = [mount.kind for mount in mounts() if mount.folder == folder]
    if kinds[-1:] != [b"fuse.longhold"]:
        return
    try:
        os.scandir(folder).close()
    except OSError as error:
        if error.errno == errno.ENOTCONN:  # If the unmount fails, `check_mount_point` tells the user.
            subprocess.run(["fusermount3", "-u", "-z", "-q", folder], check=False)


def check_mount_point(folder: bytes, own: ArchivePaths) -> None:
    """Raise unless the folder, which is a real path, is empty and hides nothing that longhold needs."""
    title = f"the mount point {show(folder)}"
    if own.is_in_store(folder):
        raise UsageError(f"{title} is inside one of the archive's stores", "Choose another folder.")
    # The mount would wait for itself if it had to read or write beneath its own folder.
    needed = (*own.stores, *own.others, Path(tempfile.gettempdir()))
    if any(is_within(os.fsencode(os.path.realpath(place)), folder) for place in needed):
        raise UsageError(f"{title} would hide a folder that longhold uses", "Choose another folder.")
    hint = f"To unmount it, run `fusermount3 -u {show(folder)}`."
    try:
        with os.scandir(folder) as found:
            is_empty = next(found, None) is None
    except FileNotFoundError:
        raise UsageError(f"{title} does not exist", "Create it as an empty folder.") from None
    except OSError as error:
        if error.errno == errno.ENOTCONN:
            raise UsageError(f"{title} still has a mount whose program has ended", hint) from None
        raise UsageError(f"{title} cannot be used: {error.strerror}", "Choose an empty folder.") from None
    if os.path.ismount(folder):
        raise UsageError(f"{title} already has a file system mounted on it", "Choose another folder.")
    if not is_empty:
        raise UsageError(f"{title} is not empty", "Choose an empty folder, because a mount hides the files.")
