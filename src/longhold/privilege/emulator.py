"""Emulate a user's permissions under a service account, which cannot become that user."""

import errno
import hashlib
import os
import stat
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from longhold.catalog import Catalog, pending_chown
from longhold.config.settings import FileSettings
from longhold.fs.cursor import Cursor
from longhold.fs.guard import Identities, PathGuard
from longhold.model import Entry
from longhold.privilege.users import SystemUser
from longhold.util.names import as_folder, parent, show

_MAX_LINKS = 40
_CHOWN_SECONDS = 60


class PermissionEmulator(PathGuard):
    """Checks the user's permissions, and makes the user the owner of what a get creates.

    The directories that a get creates belong to the service account until the get ends. The checks treat them
    as the user's.
    """

    defers_ownership = True

    def __init__(self, own: Identities, user: SystemUser, settings: FileSettings, catalog: Catalog) -> None:
        super().__init__(own)
        self.changes_owner = settings.chown
        self._user = user
        self._settings = settings
        self._catalog = catalog

    def enter(self, folder: int) -> None:
        self._require(os.X_OK, folder)

    def read(self, descriptor: int) -> None:
        self._require(os.R_OK, descriptor)

    def change(self, folder: int, name: bytes) -> None:
        super().change(folder, name)
        status = self._require(os.W_OK | os.X_OK, folder)
        if status.st_mode & stat.S_ISVTX and self._settings.check_permissions:
            with suppress(FileNotFoundError):
                owners = (0, status.st_uid, os.lstat(name, dir_fd=folder).st_uid)
                if self._user.uid not in owners and not self.awaits_chown(folder):
                    raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))

    def made(self, folder: int, name: bytes) -> None:
        with _opened(folder, name) as descriptor:
            if _is_empty(descriptor):  # If it is not empty, another directory has replaced it.
                with self._catalog.writing() as tx:
                    pending_chown.add(tx, _directory_key(descriptor), self._user.uid)

    def is_unfinished(self, folder: int, name: bytes) -> bool:
        with suppress(OSError), _opened(folder, name) as descriptor:
            status = os.fstat(descriptor)
            if status.st_uid != os.geteuid():
                return False
            with self._catalog.reading() as tx:
                future_owner = pending_chown.future_owner(tx, _directory_key(descriptor))
            # A worker died before it recorded the directory. The user could remove it, so may also own it.
            if future_owner is None and status.st_mode & 0o777 == 0o700 and _is_empty(descriptor):
                self.change(folder, name)
                self.made(folder, name)
                return True
            return future_owner == self._user.uid
        return False

    def awaits_chown(self, descriptor: int) -> bool:
        status = os.fstat(descriptor)
        if status.st_uid != os.geteuid() or not stat.S_ISDIR(status.st_mode):
            return False
        with self._catalog.reading() as tx:
            return pending_chown.future_owner(tx, _directory_key(descriptor)) == self._user.uid

    def chown_to_user(self, descriptor: int, entry: Entry) -> None:
        if not self.changes_owner:
            if not self._user.may(os.R_OK, descriptor, os.fstat(descriptor)):
                raise OSError(
                    0,
                    "you would not be able to read the restored file, because the server's setting "
                    "files.chown is off",
                )
            return
        program, user = self._settings.chown_command, self._user
        owner = [str(user.uid), str(entry.gid if entry.gid in user.groups else user.gid)]
        # NLDS's helper takes uid and gid separately. The /proc path leads to the open file even if its name
        # now belongs to another file.
        words = [":".join(owner)] if os.path.basename(program) == "chown" else owner
        command = [program, *words, f"/proc/{os.getpid()}/fd/{descriptor}"]
        try:
            done = subprocess.run(
                command,
                env={"PATH": os.environ.get("PATH", os.defpath)},
                pass_fds=[descriptor],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_CHOWN_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            why = error.strerror if isinstance(error, OSError) else "it did not finish in time"
            raise OSError(
                0, f"the program that changes the file's owner (files.chown_command) could not be run: {why}"
            ) from error
        if done.returncode or os.fstat(descriptor).st_uid != user.uid:
            raise OSError(
                0,
                "the program that changes the file's owner (files.chown_command) failed: "
                f"{show(done.stderr.strip()[-200:])}",
            )
        if entry.kind == "directory":
            with self._catalog.writing() as tx:
                pending_chown.remove(tx, _directory_key(descriptor))

    def resolve(self, path: bytes) -> bytes:
        """Resolve only the links that the user could read, and leave the rest of the path unchanged."""
        reached, ahead, links = b"/", path.split(b"/")[::-1], 0
        with Cursor(guard=self) as cursor:
            while ahead:
                if (name := ahead.pop()) in (b"", b".", b".."):
                    reached = parent(reached) if name == b".." else reached
                    continue
                reached = as_folder(reached) + name
                if ahead and links < _MAX_LINKS:
                    with suppress(OSError):
                        target = os.readlink(name, dir_fd=cursor.locate(reached)[0])
                        reached = b"/" if target.startswith(b"/") else parent(reached)
                        ahead += target.split(b"/")[::-1]
                        links += 1
        return reached

    def _require(self, wanted: int, descriptor: int) -> os.stat_result:
        status = self._refuse_own(os.fstat(descriptor))
        is_allowed = not self._settings.check_permissions or self._user.may(wanted, descriptor, status)
        if not is_allowed and not self.awaits_chown(descriptor):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return status


@contextmanager
def _opened(folder: int, name: bytes) -> Iterator[int]:
    descriptor = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _is_empty(descriptor: int) -> bool:
    with os.scandir(descriptor) as listing:
        return not any(listing)


def _directory_key(descriptor: int) -> str:
    """Return a key for the directory that is the same on all machines that mount it at the same path."""
    place = b"%d %s" % (os.fstat(descriptor).st_ino, os.readlink(b"/proc/self/fd/%d" % descriptor))
    return hashlib.sha256(place).hexdigest()
