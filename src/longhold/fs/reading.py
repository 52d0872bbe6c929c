"""Read files and their metadata from disk, and detect changes during the read."""

import ctypes
import errno
import fcntl
import hashlib
import os
import signal
import stat
import time
import zlib
from collections.abc import Callable, Iterator
from functools import lru_cache

from msgspec import Struct

from longhold.fs.cursor import Cursor
from longhold.fs.guard import TRUSTING, Guard
from longhold.fs.mount_table import mounts
from longhold.model import Entry, Finding, Kind

CHUNK_SIZE = 2**20
MIN_SAMPLED_SIZE, _SAMPLE_BLOCK = 2**18, 4096

_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_SIGNED = 2**63 - 1
_SECOND = 10**9
_CLOCK_TICK = 20_000_000
# An SELinux host puts this label on every file. It belongs to the host's policy and not to the data.
_HOST_XATTRS = {"security.selinux"}
_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "symlink"}
_SPECIAL = {stat.S_IFIFO: "a named pipe (FIFO)", stat.S_IFSOCK: "a socket"}
_WAIT_FOR_EARLIER_WRITES, _START_WRITING = 1, 2
_sync_file_range = ctypes.CDLL(None).sync_file_range
_sync_file_range.argtypes = (ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_uint)


class Status(Struct, array_like=True, gc=False):
    """The fields of `os.stat_result` that planning needs, in a form that can be sent between processes."""

    st_mode: int
    st_ino: int
    st_dev: int
    st_nlink: int
    st_size: int
    st_mtime_ns: int
    st_ctime_ns: int


class Changed(OSError):
    """The file changed while it was read."""

    def __init__(self) -> None:
        super().__init__(
            0, "the file changed each time that it was read. Try again when no program is writing to it"
        )


def kind_of(status: os.stat_result | Status) -> Kind | None:
    """Return None for sockets, FIFOs and devices."""
    return _KINDS.get(status.st_mode & 0o170000)


def special(path: bytes, status: os.stat_result | Status) -> Finding:
    what = _SPECIAL.get(stat.S_IFMT(status.st_mode), "a device")
    return Finding("skipped", "special", path, f"this is {what}, which has no content that could be archived")


def unreadable(path: bytes, error: OSError) -> Finding:
    if isinstance(error, Changed):
        code = "changing"
    else:
        code = "missing" if error.errno in (errno.ENOENT, errno.ENOTDIR) else "unreadable"
    return Finding("failed", code, path, reason(error))


def reason(error: OSError) -> str:
    text = error.strerror or str(error)
    return text[:1].lower() + text[1:]


def describe(path: bytes, kind: Kind, status: os.stat_result) -> Entry:
    size = status.st_size if kind == "file" else 0
    return Entry(
        path,
        kind,
        size,
        status.st_mode & 0o7777,
        status.st_uid,
        status.st_gid,
        *divmod(status.st_mtime_ns, _SECOND),
        status.st_ctime_ns & _SIGNED,
        status.st_ino & _SIGNED,
        sparse=status.st_blocks * 512 < size,
        shared=kind == "file" and status.st_nlink > 1,
    )


def is_unchanged(entry: Entry, status: os.stat_result | Status) -> bool:
    """Return whether the kind, size, mtime, ctime and inode on disk are those of the entry."""
    return (
        abs(entry.ctime_ns) == status.st_ctime_ns & _SIGNED
        and entry.inode == status.st_ino & _SIGNED
        and entry.mtime_ns == status.st_mtime_ns
        and (
            kind_of(status) == "file" and entry.size == status.st_size
            if entry.has_content
            else kind_of(status) == entry.kind
        )
    )


def has_more_attributes(on_disk: dict[bytes, bytes] | None, entry: Entry) -> bool:
    """Return whether the archive lacks a `user.` attribute. The others are permissions, and do not count."""
    archived = entry.xattrs or {}
    return any(
        key.startswith(b"user.") and archived.get(key) != value for key, value in (on_disk or {}).items()
    )


def mark_as_racy(file: Entry) -> None:
    """Record, as a negative ctime, that the file's content may change while its times stay the same."""
    file.ctime_ns = -abs(file.ctime_ns)


def is_racy(file: Entry) -> bool:
    return file.ctime_ns < 0


class OpenFile:
    """An open regular file. Its methods raise `Changed` if the file changes while it is read."""

    __slots__ = ("_is_from_future", "descriptor", "status")

    def __init__(self, folder: int, name: bytes, guard: Guard = TRUSTING) -> None:
        self.descriptor = os.open(name, _FLAGS, dir_fd=folder)
        try:
            guard.read(self.descriptor)
            self.status = os.fstat(self.descriptor)
            if not stat.S_ISREG(self.status.st_mode):
                raise Changed
            self._is_from_future = not _wait_for_clock_tick(self.status.st_ctime_ns)
        except BaseException:
            os.close(self.descriptor)
            raise

    def __enter__(self) -> "OpenFile":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.descriptor)

    def is_racy(self) -> bool:
        """Return whether a later write might leave the file's times unchanged. Call this before reading."""
        return may_change_unnoticed(self.descriptor) or self._is_from_future

    def read(self) -> bytes:
        size = self.status.st_size
        content = os.read(self.descriptor, size + 1)
        if len(content) != size:
            os.lseek(self.descriptor, 0, os.SEEK_SET)
            return b"".join(self.chunks())
        self._check()
        return content

    def chunks(self) -> Iterator[bytes]:
        left = self.status.st_size
        while left and (chunk := os.read(self.descriptor, min(left, CHUNK_SIZE))):
            left -= len(chunk)
            yield chunk
        if left or os.read(self.descriptor, 1):
            raise Changed
        self._check()

    def sha256(self, advance: Callable[[int], None] = lambda size: None) -> bytes:
        digest = hashlib.sha256()
        for chunk in self.chunks():
            advance(len(chunk))
            digest.update(chunk)
        return digest.digest()

    def sample(self) -> int | None:
        """Return a checksum of the first, the middle and the last block, or None for a small file."""
        if (size := self.status.st_size) < MIN_SAMPLED_SIZE:
            return None
        starts = (0, size // 2, size - _SAMPLE_BLOCK)
        return zlib.crc32(b"".join(os.pread(self.descriptor, _SAMPLE_BLOCK, start) for start in starts))

    def describe(self, path: bytes) -> Entry:
        """Return the file's entry, without a digest. Call this before reading."""
        entry = describe(path, "file", self.status)
        entry.xattrs = read_xattrs(self.descriptor)
        if entry.size >= MIN_SAMPLED_SIZE:
            entry.sample = self.sample()
        if self.is_racy():
            mark_as_racy(entry)
        return entry

    def _check(self) -> None:
        before, now = self.status, os.fstat(self.descriptor)
        if (
            now.st_ctime_ns != before.st_ctime_ns
            or now.st_mtime_ns != before.st_mtime_ns
            or now.st_size != before.st_size
        ):
            raise Changed


def _wait_for_clock_tick(ctime_ns: int) -> bool:
    """Wait for the file system's clock to tick, as a second write in one tick leaves the times unchanged.

    Return False if that clock is ahead of this machine's, because the end of the tick is then unknown.
    """
    tick = _CLOCK_TICK if ctime_ns % _SECOND else 2 * _SECOND
    if 0 <= (age := time.time_ns() - ctime_ns) < tick:
        time.sleep((tick - age) / _SECOND)
    return age >= 0


def read_xattrs(descriptor: int) -> dict[bytes, bytes] | None:
    """Return the extended attributes, which include POSIX access control lists."""
    try:
        if not (names := os.listxattr(descriptor)):
            return None
        kept = sorted(set(names) - _HOST_XATTRS)
        return {os.fsencode(name): os.getxattr(descriptor, name) for name in kept} or None
    except OSError as error:
        if error.errno == errno.ENOTSUP:
            return None
        if error.errno == errno.ENODATA:
            raise Changed from error
        raise


def directory_xattrs(cursor: Cursor, path: bytes) -> dict[bytes, bytes] | None:
    try:
        descriptor = cursor.open_directory(path)
    except PermissionError:
        return None  # The walk has already reported this error.
    try:
        return read_xattrs(descriptor)
    finally:
        os.close(descriptor)


def is_open_elsewhere(descriptor: int, for_writing: bool = False) -> bool:
    """Return whether the file is open elsewhere.

    Also return False if the kernel cannot tell: on NFS, or for another user's file unless this process is
    root.
    """
    return bool(_is_open(descriptor, for_writing))


def may_change_unnoticed(descriptor: int) -> bool:
    """Return whether the file is open for writing, so that it could change while its times stay the same.

    A write through a memory map updates the times only if the page was clean. If the kernel cannot tell
    whether the file is open for writing, this starts to write the dirty pages to disk. They are then clean,
    so the next write updates the times.
    """
    if (is_open := _is_open(descriptor, for_writing=True)) is None:
        _sync_file_range(descriptor, 0, 0, _WAIT_FOR_EARLIER_WRITES | _START_WRITING)
    return bool(is_open)


def _is_open(descriptor: int, for_writing: bool) -> bool | None:
    """Return None if the kernel cannot tell. A memory map counts, even after its descriptor is closed."""
    if not (is_granted := _take_lease(descriptor, fcntl.F_RDLCK if for_writing else fcntl.F_WRLCK)):
        return None if is_granted is None else True
    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False


def take_read_lease(descriptor: int) -> bool | None:
    """Make writers wait until the descriptor is closed. Return False if there is one, and None if unknown."""
    return _take_lease(descriptor, fcntl.F_RDLCK)


def has_lease(descriptor: int) -> bool:
    """Return False once a program has begun to open the file for writing."""
    return fcntl.fcntl(descriptor, fcntl.F_GETLEASE) == fcntl.F_RDLCK


def _take_lease(descriptor: int, kind: int) -> bool | None:
    try:
        # Opening the file during the lease sends this process a signal. SIGURG is ignored by default.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, kind)
    except OSError as error:
        is_busy = isinstance(error, BlockingIOError) and _grants_leases(os.fstat(descriptor).st_dev)
        return False if is_busy else None
    return True


@lru_cache(maxsize=64)
def _grants_leases(device: int) -> bool:
    """Return False for network file systems, which answer "busy" even if nobody has the file open."""
    return not any(
        one.device == device and one.kind.startswith((b"nfs", b"cifs", b"smb")) for one in mounts()
    )
