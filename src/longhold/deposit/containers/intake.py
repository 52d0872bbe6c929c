"""Add the members of any kind of container to the inventory, and enforce the rules and limits."""

import errno
import io
import posixpath
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from longhold.config.deposit import DepositSettings
from longhold.config.volumes import is_full
from longhold.deposit.findings import PackageError, quoted
from longhold.deposit.inventory import CannotWrite, Member, Source
from longhold.deposit.sip import Sip
from longhold.deposit.workarea import NoRoom
from longhold.errors import LongholdError
from longhold.format.nesting import is_too_deep
from longhold.fs.reading import CHUNK_SIZE, reason
from longhold.jobs.lease import LeaseLost
from longhold.util.spill import Spill

MAX_PATH_BYTES = 4096
MAX_NAME_BYTES = 1020  # Windows allows 255 characters, of up to four bytes each.

_ABSOLUTE = re.compile(rb"/|\\|[A-Za-z]:[/\\]")
_CLIMBS = re.compile(rb"(?:^|[/\\])\.\.(?:[/\\]|$)")
_LATEST = 2**40
_NESTING_BATCH = 10_000


class Intake:
    def __init__(self, sip: Sip, limits: DepositSettings) -> None:
        self.findings = sip.findings
        self.limits = limits
        self.sip = sip
        self._members = self._size = self._spooled = 0
        self._unchecked: list[bytes] = []
        self._hard_links = sip.closer.enter_context(Spill())
        self._has_hard_links = False
        self._container: tuple[Source, int] = "container", 0  # Where the bytes of the container begin.

    def restart_inside(self, container: Member) -> None:
        """Forget the members so far, and take those of `container`, which is one of them."""
        self.sip.inventory.clear()
        self._members = self._size = 0
        self._container = container.source, container.position

    def expect(self, members: int, size: int) -> None:
        """Check the totals that a container lists in advance, to refuse or wait before unpacking."""
        self._check_limits(members, size)
        self._reserve(size)

    def directory(self, name: bytes, mode: int, mtime: int) -> None:
        self._add(name, True, 0, mode, mtime, "spool", 0)

    def in_place(self, name: bytes, size: int, mode: int, mtime: int, position: int) -> None:
        """Add a file that is stored uncompressed in the container, and so needs no copy."""
        source, start = self._container
        self._add(name, False, size, mode, mtime, source, start + position)
        self.sip.advance(1, size)

    def file(self, name: bytes, size: int, mode: int, mtime: int, chunks: Iterable[bytes]) -> None:
        end = self.begin_file(name, size, mode, mtime)
        for chunk in chunks:
            self.write(chunk)
            if self._spooled > end:
                break
        if self._spooled != end:
            found = "more" if self._spooled > end else size - end + self._spooled
            why = (
                "the file's actual size differs from the size that the package states for it, so the "
                "package may be damaged"
            )
            raise PackageError("bad-container", name, why, size, found)

    def begin_file(self, name: bytes, size: int, mode: int, mtime: int) -> int:
        """Add a file that consists of the next `size` bytes written. Return its end position in the spool."""
        self._add(name, False, size, mode, mtime, "spool", self._spooled)
        if size > CHUNK_SIZE:
            self._reserve(size)
        self.sip.advance(1, 0)
        return self._spooled + size

    def write(self, chunk: bytes | bytearray) -> int:
        self.sip.advance(0, len(chunk))
        self._spooled += len(chunk)
        return self.sip.spool.write(chunk)

    def hard_link(self, name: bytes, target: bytes) -> None:
        """Add a further name of an earlier file. It becomes an ordinary file with the same content."""
        self._count(0)
        self._has_hard_links = True
        self._hard_links.add(self._members.to_bytes(8) + name, target)

    def _add_hard_links(self) -> None:
        for key, target in self._hard_links.items() if self._has_hard_links else ():
            self._members -= 1  # It is counted again with its size.
            if file := self.sip.file(posixpath.normpath(target)):
                self._add(key[8:], False, file.size, file.mode, file.mtime, file.source, file.position)
            else:
                self.refuse(key[8:], "a hard link to a file that is not in the package")

    def refuse(self, name: bytes, kind: str) -> None:
        self._count(0)
        code = "link" if "link" in kind else "special"
        why = (
            f"this item is {kind}, but a package may contain only ordinary files and folders. Remove this "
            "item, or replace it with an ordinary file"
        )
        self.findings.fail(code, name, why, "a file or folder", kind)

    def finish(self) -> None:
        self.sip.spool.flush()
        self.sip.inventory.index()
        self._add_hard_links()
        self._check_nesting()
        for path in self.sip.inventory.clashes():
            self.findings.fail(
                "duplicate",
                path,
                "the package contains this path more than once, or both as a file and as a folder",
                "one member",
                "several",
            )

    def path_of(self, name: bytes, is_directory: bool) -> bytes | None:
        """Return the normalised path of a member, or None for the root and for a name that is refused."""
        names = [part for part in name.split(b"/") if part not in (b"", b".")]
        path = b"/".join(names)
        if is_directory and not path:  # Dropbox names the root "/".
            return None
        if _ABSOLUTE.match(name):
            self.findings.fail(
                "absolute",
                name,
                "the path is absolute, but all paths in a package must be relative. Create the package "
                "again with relative paths",
                "a relative name",
                name,
            )
        elif b".." in name and _CLIMBS.search(name):
            self.findings.fail(
                "climbs-out",
                name,
                "the path contains '..', which could lead outside the package. Create the package again "
                "without such paths",
                "no ..",
                name,
            )
        elif len(path) > MAX_NAME_BYTES and (
            len(path) > MAX_PATH_BYTES or max(map(len, names)) > MAX_NAME_BYTES
        ):
            limit = f"at most {MAX_PATH_BYTES:,} bytes, and {MAX_NAME_BYTES:,} for each folder or file"
            self.findings.fail(
                "limit",
                name[:MAX_NAME_BYTES],
                "the path, or one of the names in the path, is too long",
                limit,
                len(path),
            )
        elif 0 in path or not path:
            self.findings.fail(
                "bad-name",
                name,
                "the name of a file or folder is empty or contains a NUL character",
                "a file's name",
                quoted(name),
            )
        else:
            return path
        return None

    def _add(
        self, name: bytes, is_directory: bool, size: int, mode: int, mtime: int, source: Source, position: int
    ) -> None:
        self._count(size)
        if path := self.path_of(name, is_directory):
            mode = mode & 0o777 | (0o700 if is_directory else 0o400)
            mtime = max(-_LATEST, min(mtime, _LATEST))
            self.sip.inventory.add(Member(path, is_directory, size, mode, mtime, source, position))
            self._unchecked.append(b"/" + path)
            if len(self._unchecked) == _NESTING_BATCH:
                self._check_nesting()

    def _check_nesting(self) -> None:
        if is_too_deep(self._unchecked):
            depth = max(path.count(b"/") for path in self._unchecked)
            raise PackageError(
                "limit", None, "the package's folders are nested too deeply", "fewer levels", depth
            )
        self._unchecked.clear()

    def _count(self, size: int) -> None:
        self.sip.advance(0, 0)
        self._members += 1
        self._size += size
        self._check_limits(self._members, self._size)

    def _check_limits(self, members: int, size: int) -> None:
        if members > self.limits.max_members:
            limit = f"at most {self.limits.max_members:,} (deposit.max_members)"
            raise PackageError(
                "limit",
                None,
                "the package has more files and folders than this archive allows",
                limit,
                f"{members:,} or more",
            )
        if size > self.limits.max_bytes:
            limit = f"at most {self.limits.max_bytes:,} bytes (deposit.max_bytes)"
            raise PackageError(
                "limit",
                None,
                "the unpacked package is larger than this archive allows",
                limit,
                f"{size:,} or more",
            )

    def _reserve(self, size: int) -> None:
        if size > shutil.disk_usage(self.sip.folder).free:
            raise NoRoom(self._spooled + size)


def damaged(kind: str, why: object, name: bytes | None = None) -> PackageError:
    return PackageError(
        "bad-container",
        name,
        f"the {kind} file is damaged. Copy or create it again",
        f"a whole {kind}",
        why,
    )


def cut_short(kind: str, why: object) -> PackageError:
    message = (
        f"the {kind} file is incomplete, because it ends too early. It may have been cut short in a "
        "download or copy, or be the first part of a split file. Copy or create it again"
    )
    return PackageError("bad-container", None, message, f"a whole {kind}", why)


def encrypted(name: bytes | None) -> PackageError:
    return PackageError(
        "encrypted",
        name,
        "the package is encrypted, so it cannot be checked. Create it again without a password",
        "no password",
        "a password",
    )


@contextmanager
def reading(kind: str, name: bytes | None = None) -> Iterator[None]:
    """Report errors as a damaged container, since libraries raise any exception for malformed input."""
    try:
        yield
    except (PackageError, NoRoom, LeaseLost, LongholdError, CannotWrite):
        raise
    except MemoryError as error:
        why = (
            f"unpacking the {kind} file needs more memory than this server has. Create it again with a "
            "lower compression level"
        )
        raise PackageError("limit", name, why) from error
    except EOFError as error:
        raise cut_short(kind, str(error) or "no more data") from error
    except Exception as error:
        if isinstance(error, OSError) and is_full(error):
            raise
        if isinstance(error, OSError) and error.errno in (errno.EIO, errno.ESTALE):
            raise PackageError("unreadable", name, f"the package cannot be read: {reason(error)}") from error
        raise damaged(kind, str(error) or type(error).__name__, name) from error


class BoundedReader(io.BufferedReader):
    """Limits the size of one read, as libraries read a whole header into memory at any size it claims."""

    def __init__(self, stream: io.RawIOBase, limit: int) -> None:
        super().__init__(stream, 2**16)
        self._limit = limit

    def read(self, size: int | None = -1) -> bytes:
        if size is not None and size > self._limit:
            raise PackageError(
                "limit",
                None,
                "a header in the package's tar or zip file is too large to be read",
                f"at most {self._limit:,} bytes",
                f"{size:,}",
            )
        return super().read(size)
