"""The target directory of a get: where each entry goes, and what is already there."""

import errno
import os
from typing import Literal

from msgspec import Struct

from longhold.config.volumes import disk_full, is_full
from longhold.errors import LongholdError
from longhold.fs.cursor import Cursor
from longhold.fs.guard import TRUSTING, Guard
from longhold.fs.reading import Changed, OpenFile, kind_of, reason
from longhold.fs.writing import exists, sync_volume
from longhold.model import Entry, Finding
from longhold.util.names import as_folder, show

# What a get does with an entry. With "conflict" and "blocked", the entry fails.
Action = Literal["restore", "replace", "present", "conflict", "blocked"]

OUTSIDE_BASE = (
    "this path is outside the folder that the version was archived from. To get it, "
    "restore with full paths (`--full-paths`)"
)
_REASONS = {
    "conflict": "a different file already exists here, so it was not replaced. To replace it, "
    "allow overwriting (`--overwrite`)",
    "blocked": "a folder already exists here, and longhold never replaces a folder. Move it, "
    "or choose another target",
}


class Placement(Struct):
    """Says where entries are restored: in `directory`, under their paths relative to `base`."""

    directory: bytes
    base: bytes
    overwrite: bool

    def destination(self, path: bytes) -> bytes:
        return as_folder(self.directory) + path[len(as_folder(self.base)) :]

    def origin(self, destination: bytes) -> bytes:
        """Return the archived path for a destination. A path outside the directory is returned unchanged."""
        top = as_folder(self.directory)
        return as_folder(self.base) + destination[len(top) :] if destination.startswith(top) else destination

    def open(self, guard: Guard = TRUSTING, create: bool = False) -> "Target":
        try:
            if create and not os.path.lexists(self.directory):
                os.makedirs(self.directory, exist_ok=True)
            return Target(self, guard)
        except OSError as error:
            raise self.unusable(error) from error

    def sync(self) -> None:
        try:
            sync_volume(self.directory)
        except (PermissionError, FileNotFoundError):
            os.sync()
        except OSError as error:
            raise self.unusable(error) from error

    def unusable(self, error: OSError) -> LongholdError:
        title = f"the target {show(self.directory)}"
        if is_full(error):
            return disk_full(self.directory, title)
        return LongholdError(f"{title} cannot be used: {reason(error)}")


class Target(Cursor):
    """A cursor that takes the archived paths of entries. It never follows a link under the target."""

    def __init__(self, placement: Placement, guard: Guard) -> None:
        super().__init__(placement.directory, guard)
        self.overwrite = placement.overwrite
        self.destination = placement.destination
        self._placement = placement
        self._base = as_folder(placement.base)
        self._cut = len(self._base)

    def locate(self, path: bytes) -> tuple[int, bytes]:
        if not path.startswith(self._base):
            raise OSError(errno.EINVAL, OUTSIDE_BASE)
        return super().locate(path[self._cut :])

    def locate_to_change(self, path: bytes) -> tuple[int, bytes]:
        folder, name = self.locate(path)
        self.guard.change(folder, name)
        return folder, name

    def contains(self, path: bytes) -> bool:
        """Return whether this parent directory of an entry is below the target."""
        return len(path) > self._cut

    def action_for(self, entry: Entry) -> Action:
        folder, name = self.locate(entry.path)
        if not exists(folder, name):
            return "restore"
        status = os.lstat(name, dir_fd=folder)
        if kind_of(status) == "directory":
            return "present" if entry.kind == "directory" else "blocked"
        if self.overwrite and not has_same_metadata(entry, status):
            return "replace"
        # The user may not yet be able to read what an earlier try wrote into a directory awaiting chown.
        if _has_same_content(
            entry, folder, name, status, TRUSTING if self.guard.awaits_chown(folder) else self.guard
        ):
            return "present"
        return "replace" if self.overwrite else "conflict"

    def refusal(self, path: bytes, action: Action) -> Finding:
        return Finding("failed", "exists", self.destination(path), _REASONS[action])

    def loss(self, path: bytes, why: str) -> Finding:
        return Finding(
            "failed", "damaged", self.destination(path), f"the file was not restored, because {why}"
        )

    def not_linked(self, path: bytes) -> Finding:
        why = "a hard link could not be created here, so the file was restored as a separate copy"
        return Finding("skipped", "metadata", self.destination(path), why)

    def failure(self, path: bytes, error: OSError) -> Finding:
        """Return a finding for the error. Raise if the error affects more than this path."""
        if is_full(error):
            raise self._placement.unusable(error) from error
        if error.errno == errno.EEXIST:
            return self.refusal(path, "conflict")
        why = reason(error)
        if error.errno in (errno.ENOTDIR, errno.ELOOP):
            why = "one of the folders in this path cannot be created, because a file or link has its name"
        return Finding("failed", "unwritable", self.destination(path), why)


def has_same_metadata(entry: Entry, status: os.stat_result) -> bool:
    has_owner = os.geteuid() != 0 or (status.st_uid, status.st_gid) == (entry.uid, entry.gid)
    return has_owner and (status.st_mode & 0o7777, status.st_mtime_ns) == (entry.mode, entry.mtime_ns)


def _has_same_content(entry: Entry, folder: int, name: bytes, status: os.stat_result, guard: Guard) -> bool:
    if kind_of(status) == "symlink":
        return os.readlink(name, dir_fd=folder) == entry.target
    if kind_of(status) != "file" or not entry.has_content or status.st_size != entry.size:
        return False
    try:
        with OpenFile(folder, name, guard) as file:
            return file.sha256() == entry.sha256
    except (Changed, PermissionError):
        return False
