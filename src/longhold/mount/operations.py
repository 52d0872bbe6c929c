"""Answer the kernel's requests. Whatever waits for the archive runs in a thread, so others go on."""

import errno
import logging
import stat
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any, TypeVar

import pyfuse3
import trio
from pyfuse3 import EntryAttributes, FileHandleT, FileNameT, FUSEError, InodeT

from longhold.errors import BeingRecalled, Forbidden, NotFound, Paused, Unauthorized, as_longhold_error
from longhold.mount.inodes import InodeTable, MountNode
from longhold.mount.labels import MAX_NAME_BYTES
from longhold.mount.layout import MountLayout
from longhold.mount.open_files import OpenFile
from longhold.util.names import show

log = logging.getLogger(__name__)

T = TypeVar("T")
_Row = tuple[bytes, EntryAttributes]

_MAX_BUFFERED_FILES = 32
_READ_SIZE = 2**17  # Programs such as `cat` read this much at a time.
# How long the kernel trusts an answer. Inside a version only a deletion changes anything.
_ARCHIVED_SECONDS, _OTHER_SECONDS = 5, 1
_TYPES = {"directory": stat.S_IFDIR, "symlink": stat.S_IFLNK}


@dataclass
class _Listing:
    """An open folder. `page` has its rows from number `first` on."""

    inode: int
    pages: Iterator[list[_Row]] | None = None
    page: list[_Row] = field(default_factory=list)
    first: int = 0
    is_complete: bool = False


@dataclass
class _Handle:
    file: OpenFile
    path: bytes
    lock: trio.Lock = field(default_factory=trio.Lock)


class Operations(pyfuse3.Operations):
    """The mount is read-only, so the kernel itself refuses every change."""

    supports_dot_lookup = False

    def __init__(self, layout: MountLayout, inodes: InodeTable, report: Callable[[str], None]) -> None:
        super().__init__()
        self._layout = layout
        self._inodes = inodes
        self._report = report
        self._numbers = count(1)
        self._listings: dict[int, _Listing] = {}
        self._handles: dict[int, _Handle] = {}
        self._buffered: OrderedDict[int, _Handle] = OrderedDict()  # The least recently read comes first.

    async def lookup(self, parent_inode: InodeT, name: FileNameT, ctx: Any) -> EntryAttributes:
        def find() -> EntryAttributes | None:
            node = self._layout.find(self._inodes.node(parent_inode), name)
            return _attributes(self._inodes.add(parent_inode, [(name, node)])[0], node) if node else None

        if len(name) > MAX_NAME_BYTES:
            raise FUSEError(errno.ENAMETOOLONG)
        if not (found := await self._in_thread(find, name)):
            raise FUSEError(errno.ENOENT)
        return found

    async def getattr(self, inode: InodeT, ctx: Any) -> EntryAttributes:
        return _attributes(inode, self._node(inode))

    async def readlink(self, inode: InodeT, ctx: Any) -> FileNameT:
        return self._node(inode).entry.target or b""

    async def listxattr(self, inode: InodeT, ctx: Any) -> Sequence[bytes]:
        return list(self._node(inode).entry.xattrs or ())

    async def getxattr(self, inode: InodeT, name: bytes, ctx: Any) -> bytes:
        if (value := (self._node(inode).entry.xattrs or {}).get(name)) is None:
            raise FUSEError(pyfuse3.ENOATTR)
        return value

    async def statfs(self, ctx: Any) -> pyfuse3.StatvfsData:
        volume = pyfuse3.StatvfsData()
        volume.f_bsize = volume.f_frsize = 4096
        volume.f_namemax = MAX_NAME_BYTES
        return volume

    async def opendir(self, inode: InodeT, ctx: Any) -> FileHandleT:
        self._listings[number := next(self._numbers)] = _Listing(inode)
        return FileHandleT(number)

    async def readdir(self, fh: FileHandleT, start_id: int, token: pyfuse3.ReaddirToken) -> None:
        listing = self._listings[fh]
        if start_id < listing.first or not (start_id and listing.pages):
            listing = self._listings[fh] = _Listing(listing.inode, self._pages(listing.inode))
        while start_id >= listing.first + len(listing.page) and not listing.is_complete:
            # A generator that has failed would look complete, so the next request must start a new one.
            pages, listing.pages = listing.pages, None
            assert pages
            page = await self._in_thread(partial(next, pages, None), self._node(listing.inode).entry.path)
            listing.pages, listing.is_complete = pages, page is None
            if page is not None:
                listing.first, listing.page = listing.first + len(listing.page), page
        for number, (name, attributes) in enumerate(listing.page[start_id - listing.first :], start_id + 1):
            if not pyfuse3.readdir_reply(token, name, attributes, number):
                break

    async def releasedir(self, fh: FileHandleT) -> None:
        del self._listings[fh]

    async def open(self, inode: InodeT, flags: int, ctx: Any) -> pyfuse3.FileInfo:
        node = self._node(inode)
        handle = _Handle(OpenFile(node.entry.size, partial(self._layout.read, node)), node.entry.path)
        # This starts a recall. Programs report an error from `open` better than one from a later read.
        await self._in_thread(partial(handle.file.read, 0, 1), handle.path)
        self._handles[number := next(self._numbers)] = handle
        self._note_use(number)
        return pyfuse3.FileInfo(FileHandleT(number), keep_cache=False)

    async def read(self, fh: FileHandleT, off: int, size: int) -> Any:
        handle = self._handles[fh]
        if not handle.lock.locked() and (content := handle.file.buffered(off, size)) is not None:
            return content
        async with handle.lock:
            self._note_use(fh)
            if (content := handle.file.buffered(off, size)) is not None:
                return content
            return await self._in_thread(partial(handle.file.read, off, size), handle.path)

    async def release(self, fh: FileHandleT) -> None:
        self._buffered.pop(fh, None)
        self._handles.pop(fh).file.drop_buffers()

    def _note_use(self, number: int) -> None:
        """Limit the memory and the connections that open files hold, however many there are."""
        self._buffered[number] = self._handles[number]
        self._buffered.move_to_end(number)
        for oldest in list(self._buffered)[:-_MAX_BUFFERED_FILES]:
            if not self._buffered[oldest].lock.locked():
                self._buffered.pop(oldest).file.drop_buffers()

    def _pages(self, inode: int) -> Iterator[list[_Row]]:
        folder, parent = self._inodes.node(inode), self._inodes.parent(inode)
        # The kernel uses only the number and the type of these two.
        dots = [(b".", _attributes(inode, folder)), (b"..", _attributes(parent, folder))]
        for page in self._layout.pages(folder):
            numbered = zip(self._inodes.add(inode, page), page, strict=True)
            yield dots + [(name, _attributes(number, node)) for number, (name, node) in numbered]
            dots = []
        if dots:
            yield dots

    def _node(self, inode: int) -> MountNode:
        try:
            return self._inodes.node(inode)
        except Exception as error:
            raise self._failure(error, b"") from None

    async def _in_thread(self, work: Callable[[], T], path: bytes) -> T:
        try:
            # A store that hangs must not keep the folder mounted, so the thread is left behind at the end.
            return await trio.to_thread.run_sync(work, abandon_on_cancel=True)
        except Exception as error:
            raise self._failure(error, path) from None

    def _failure(self, error: Exception, path: bytes) -> FUSEError:
        """Report the reason, because the program that reads the mount gets only an error number."""
        if isinstance(error, NotFound):
            return FUSEError(errno.ENOENT)
        log.debug("a request to the mount failed", exc_info=error)
        self._report(f"cannot read {show(path) or 'a folder'}: {as_longhold_error(error)}")
        if isinstance(error, Unauthorized | Forbidden):
            return FUSEError(errno.EACCES)
        return FUSEError(errno.EAGAIN if isinstance(error, BeingRecalled | Paused) else errno.EIO)


def _attributes(inode: int, node: MountNode) -> EntryAttributes:
    entry, found = node.entry, EntryAttributes()
    size = len(entry.target) if entry.target else entry.size
    found.st_ino = InodeT(inode)
    found.st_mode = _TYPES.get(entry.kind, stat.S_IFREG) | entry.mode
    found.st_nlink = node.name_count
    found.st_uid = entry.uid
    found.st_gid = entry.gid
    found.st_size = size
    # Holes count too. Some programs take a file with too few blocks for all holes, and do not read it.
    found.st_blocks = (size + 511) // 512
    found.st_blksize = _READ_SIZE
    found.st_atime_ns = found.st_mtime_ns = found.st_ctime_ns = entry.mtime_ns
    found.entry_timeout = found.attr_timeout = _ARCHIVED_SECONDS if node.version else _OTHER_SECONDS
    return found
