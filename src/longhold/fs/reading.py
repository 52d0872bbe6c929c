"""Read what lies on disk, and notice when it changes meanwhile."""

import errno
import hashlib
import os
import stat
import time
from collections.abc import Callable, Iterator

from msgspec import Struct

from longhold.fs.cursor import Cursor
from longhold.fs.guard import TRUSTING, Guard
from longhold.fs.open_files import may_change_unnoticed
from longhold.model import Entry, Finding, Kind

CHUNK_SIZE = 2**20

_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_SIGNED = 2**63 - 1
_SECOND = 10**9
_CLOCK_TICK = 20_000_000
# A label of the host's policy, on every file of such a host; not part of the data.
_HOST_XATTRS = {"security.selinux"}
_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "symlink"}
_SPECIAL = {stat.S_IFIFO: "a FIFO", stat.S_IFSOCK: "a socket"}


class Status(Struct, array_like=True, gc=False):
    """The part of an `os.stat_result` that a plan needs, in a form that can pass between processes."""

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
        super().__init__(0, "it keeps changing while it is read")


def kind_of(status: os.stat_result | Status) -> Kind | None:
    """None for sockets, FIFOs and devices."""
    return _KINDS.get(status.st_mode & 0o170000)


def special(path: bytes, status: os.stat_result | Status) -> Finding:
    what = _SPECIAL.get(stat.S_IFMT(status.st_mode), "a device")
    return Finding("skipped", "special", path, f"it is {what}, which holds no data to archive")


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
    """By kind, size, mtime, ctime and inode."""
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


def mark_as_racy(file: Entry) -> None:
    """Its content may change while its times stay the same. A negative ctime says so."""
    file.ctime_ns = -abs(file.ctime_ns)


def is_racy(file: Entry) -> bool:
    return file.ctime_ns < 0


class OpenFile:
    """A regular file that raises `Changed` unless all that was read belongs to one state of it."""

    __slots__ = ("_is_from_future", "descriptor", "status")

    def __init__(self, folder: int, name: bytes, guard: Guard = TRUSTING) -> None:
        self.descriptor = os.open(name, _FLAGS, dir_fd=folder)
        try:
            guard.read(self.descriptor)
            self.status = os.fstat(self.descriptor)
            if not stat.S_ISREG(self.status.st_mode):
                raise Changed
            self._is_from_future = not _let_clock_pass(self.status.st_ctime_ns)
        except BaseException:
            os.close(self.descriptor)
            raise

    def __enter__(self) -> "OpenFile":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.descriptor)

    def is_racy(self) -> bool:
        """Whether a later write might leave the times as they are. Ask before reading."""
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

    def _check(self) -> None:
        before, now = self.status, os.fstat(self.descriptor)
        if (
            now.st_ctime_ns != before.st_ctime_ns
            or now.st_mtime_ns != before.st_mtime_ns
            or now.st_size != before.st_size
        ):
            raise Changed


def _let_clock_pass(ctime_ns: int) -> bool:
    """A second write within one tick of the file system's clock would leave the times as they are.

    False if that clock is ahead of this machine's, so that nobody can tell when the tick is over.
    """
    tick = _CLOCK_TICK if ctime_ns % _SECOND else 2 * _SECOND
    if 0 <= (age := time.time_ns() - ctime_ns) < tick:
        time.sleep((tick - age) / _SECOND)
    return age >= 0


def read_xattrs(descriptor: int) -> dict[bytes, bytes] | None:
    """Extended attributes, which include POSIX access control lists."""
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
        return None  # The walk has reported it.
    try:
        return read_xattrs(descriptor)
    finally:
        os.close(descriptor)
