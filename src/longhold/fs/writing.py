"""Write files atomically: each gets its name only when its content, owner, mode and time are complete."""

import ctypes
import errno
import fcntl
import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import BinaryIO

from longhold.config.volumes import NO_HARD_LINKS, start_writeback
from longhold.fs.guard import TRUSTING, Guard
from longhold.fs.mount_table import mounts
from longhold.fs.reading import CHUNK_SIZE, reason
from longhold.model import Entry, Finding
from longhold.util.names import as_folder, show, split

Chunks = Iterable[bytes | memoryview]

_HOLE = bytes(4096)
_ZEROS = bytes(CHUNK_SIZE)
_NO_UNNAMED_FILES = {errno.ENOTSUP, errno.EISDIR, errno.ENOSYS}
_PRIVILEGED_XATTRS = (b"trusted.", b"security.")


class Writer:
    """Creates files and links in open directories. Metadata that cannot be set is reported in `findings`."""

    def __init__(self, run: str, attempt: int = 0, guard: Guard = TRUSTING) -> None:
        """Temporary names derive from `run` and `attempt`, so a retry can remove earlier ones."""
        self.findings: list[Finding] = []
        self._run = run.encode()
        self._attempt = attempt
        self._uid = os.geteuid()
        self._groups = {os.getegid(), *os.getgroups()}
        self._guard = guard
        # Only its owner can give an unnamed file a name.
        self._unnamed_files = os.path.isdir("/proc/self/fd") and not guard.changes_owner

    def file(self, folder: int, name: bytes, entry: Entry, chunks: Chunks, replace: bool) -> None:
        # In a sticky directory only the owner can rename a file, so the owner is changed afterwards.
        is_late = self._guard.changes_owner and os.fstat(folder).st_mode & stat.S_ISVTX
        kept: list[int] = []

        def fill(descriptor: int) -> None:
            self._fill(descriptor, entry, chunks)
            if is_late:
                kept.append(os.dup(descriptor))
            else:
                self.chown_to_user(descriptor, entry)
            if replace:
                os.fsync(descriptor)  # Otherwise a power cut could lose both the old and the new file.

        try:
            self.publish(folder, name, fill, replace)
            for descriptor in kept:
                self.chown_to_user(descriptor, entry)
        finally:
            for descriptor in kept:
                os.close(descriptor)

    def publish(
        self, folder: int, name: bytes, fill: Callable[[int], None], replace: bool, mode: int = 0o600
    ) -> None:
        """Create a file and call `fill` with its descriptor. The file is named only if `fill` returns."""
        if self._unnamed_files:
            # An unnamed file leaves nothing behind, however the process ends.
            try:
                descriptor = os.open(b".", os.O_TMPFILE | os.O_RDWR, mode, dir_fd=folder)
            except OSError as error:
                if error.errno not in _NO_UNNAMED_FILES:
                    raise
                self._unnamed_files = False
            else:
                try:
                    fill(descriptor)
                    self._give_name(descriptor, folder, name, replace)
                finally:
                    os.close(descriptor)
                return
        self._publish_named(folder, name, fill, replace, mode)

    def _give_name(self, unnamed: int, folder: int, name: bytes, replace: bool) -> None:
        try:
            self._link(_path_of(unnamed), None, folder, name, replace)
        except OSError as error:
            if error.errno not in NO_HARD_LINKS:
                raise
            self._publish_named(folder, name, partial(_copy, unnamed), replace, 0o600)
            self._unnamed_files = False

    def _publish_named(
        self, folder: int, name: bytes, fill: Callable[[int], None], replace: bool, mode: int
    ) -> None:
        temporary = self._temporary(folder, name)
        descriptor = os.open(temporary, os.O_CREAT | os.O_EXCL | os.O_WRONLY, mode, dir_fd=folder)
        # A worker that has lost its lease may still be writing under the same temporary name.
        made = os.fstat(descriptor)
        try:
            try:
                fill(descriptor)
            finally:
                os.close(descriptor)  # Network file systems report failed writes here.
            if not _is_same_file(folder, temporary, made):
                raise OSError(errno.EBUSY, "another process is writing this file")
            _rename(temporary, folder, name, replace)
        finally:
            if _is_same_file(folder, temporary, made):
                _remove(folder, temporary)

    def hardlink(self, source_folder: int, source: bytes, folder: int, name: bytes, replace: bool) -> None:
        self._link(source, source_folder, folder, name, replace)

    def symlink(self, folder: int, name: bytes, entry: Entry, replace: bool) -> None:
        assert entry.target is not None
        temporary = self._temporary(folder, name)
        try:
            os.symlink(entry.target, temporary, dir_fd=folder)
            try:
                if self._uid == 0:
                    os.chown(temporary, entry.uid, entry.gid, dir_fd=folder, follow_symlinks=False)
                os.utime(temporary, ns=(entry.mtime_ns,) * 2, dir_fd=folder, follow_symlinks=False)
            except OSError as error:
                self._not_restored(entry, "owner or time", error)
            _rename(temporary, folder, name, replace)
        finally:
            _remove(folder, temporary)

    def apply_metadata(self, descriptor: int, entry: Entry) -> None:
        mode = self._apply_owner(descriptor, entry)
        if entry.xattrs:
            self._apply_xattrs(descriptor, entry, entry.xattrs)
        try:
            os.utime(descriptor, ns=(entry.mtime_ns,) * 2)
            os.fchmod(descriptor, mode)
        except OSError as error:
            self._not_restored(entry, "permissions or time", error)

    def chown_to_user(self, descriptor: int, entry: Entry) -> None:
        try:
            self._guard.chown_to_user(descriptor, entry)
        except OSError as error:
            self._not_restored(entry, "owner", error)

    def _apply_owner(self, descriptor: int, entry: Entry) -> int:
        """Set the owner, and return the mode without setuid or setgid if that user or group was not set."""
        as_root = self._uid == 0
        has_user, has_group = as_root or entry.uid == self._uid, as_root or entry.gid in self._groups
        try:
            if has_group:
                os.fchown(descriptor, entry.uid if as_root else -1, entry.gid)
        except OSError as error:
            has_user, has_group = entry.uid == self._uid, False
            if as_root:
                self._not_restored(entry, "owner", error)
        if entry.kind == "directory":
            return entry.mode
        return entry.mode & ~(0 if has_user else stat.S_ISUID) & ~(0 if has_group else stat.S_ISGID)

    def _apply_xattrs(self, descriptor: int, entry: Entry, xattrs: dict[bytes, bytes]) -> None:
        # An access control list may remove the right to set other attributes, so "user." goes first.
        for key in sorted(xattrs, reverse=True):
            if self._uid == 0 or not key.startswith(_PRIVILEGED_XATTRS):
                try:
                    os.setxattr(descriptor, key, xattrs[key])
                except OSError as error:
                    self._not_restored(entry, f"attribute {show(key)}", error)

    def _not_restored(self, entry: Entry, what: str, error: OSError) -> None:
        text = f"the path was restored, but its {what} could not be set: {reason(error)}"
        self.findings.append(Finding("skipped", "metadata", entry.path, text))

    def _fill(self, descriptor: int, entry: Entry, chunks: Chunks) -> None:
        position = 0
        for chunk in chunks:
            (_write_sparse if entry.sparse else _write)(descriptor, chunk, position)
            start_writeback(descriptor, position, position := position + len(chunk))
        if entry.sparse:
            os.ftruncate(descriptor, position)
        self.apply_metadata(descriptor, entry)

    def _link(
        self, source: bytes, source_folder: int | None, folder: int, name: bytes, replace: bool
    ) -> None:
        first = self._temporary(folder, name) if replace else name
        follow = source_folder is None
        os.link(source, first, src_dir_fd=source_folder, dst_dir_fd=folder, follow_symlinks=follow)
        if replace:
            try:
                _rename(first, folder, name, replace)
            finally:
                _remove(folder, first)

    def _temporary(self, folder: int, name: bytes) -> bytes:
        for attempt in range(self._attempt + 1):
            mark = hashlib.sha256(b"%s/%d/%s" % (self._run, attempt, name)).hexdigest()[:24]
            _remove(folder, temporary := b".longhold-%s.part" % mark.encode())
        return temporary


def _path_of(descriptor: int) -> bytes:
    return b"/proc/self/fd/%d" % descriptor


def _copy(source: int, target: int) -> None:
    """Copy an open file with its holes, owner, mode, times and extended attributes, and sync the copy."""
    status = os.fstat(source)
    write = _write_sparse if status.st_blocks * 512 < status.st_size else _write
    for position in range(0, status.st_size, CHUNK_SIZE):
        write(target, os.pread(source, CHUNK_SIZE, position), position)
    os.ftruncate(target, status.st_size)
    with suppress(OSError):  # The source's owner could not be set either, which is reported.
        os.fchown(target, status.st_uid, status.st_gid)
    with suppress(OSError):
        shutil.copystat(_path_of(source), _path_of(target))
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
    os.fsync(target)


def _is_same_file(folder: int, name: bytes, file: os.stat_result) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.lstat(name, dir_fd=folder), file)
    return False


def _write(descriptor: int, data: bytes | memoryview, position: int) -> None:
    while (written := os.pwrite(descriptor, data, position)) < len(data):
        data, position = memoryview(data)[written:], position + written


def _write_sparse(descriptor: int, chunk: bytes | memoryview, position: int) -> None:
    data = bytes(chunk)
    if _ZEROS.startswith(data):
        return
    start = 0
    for block in range(-position % len(_HOLE), len(data), len(_HOLE)):
        if _HOLE.startswith(data[block : block + len(_HOLE)]):
            if start < block:
                _write(descriptor, data[start:block], position + start)
            start = block + len(_HOLE)
    _write(descriptor, data[start:], position + start)


def _rename(temporary: bytes, folder: int, name: bytes, replace: bool) -> None:
    if not replace:
        try:
            os.link(temporary, name, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
            return
        except OSError as error:
            if error.errno not in NO_HARD_LINKS or exists(folder, name):
                raise
    os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)


def _remove(folder: int, name: bytes) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)


def exists(folder: int, name: bytes) -> bool:
    return os.access(name, os.F_OK, dir_fd=folder, effective_ids=True, follow_symlinks=False)


def write_file(
    path: bytes,
    fill: Callable[[BinaryIO], None],
    run: str,
    replace: bool,
    attempt: int = 0,
    mode: int = 0o666,
) -> None:
    """Write a file that longhold generates. It is either complete and synced, or absent."""

    def fill_and_sync(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX)  # The lock shows that this temporary file is not abandoned.
        with open(descriptor, "wb", closefd=False) as file:
            fill(file)
        os.fsync(descriptor)

    directory, name = split(path)
    folder = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        Writer(run, attempt).publish(folder, name, fill_and_sync, replace, mode)
        os.fsync(folder)
    finally:
        os.close(folder)


def sync_volume(path: bytes) -> None:
    """Flush all files under `path` at once, which is many times faster than syncing each file."""
    with suppress(FileNotFoundError):
        if any(mount.folder.startswith(as_folder(path)) for mount in mounts()):
            os.sync()  # Other file systems are mounted under the path.
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    finally:
        os.close(descriptor)
