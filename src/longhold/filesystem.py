"""A read-only fsspec file system: `longhold://LABEL/PATH`, with paths as `longhold ls LABEL` shows them."""

import errno
import hashlib
import os
import time
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NoReturn
from urllib.parse import unquote

from fsspec.callbacks import DEFAULT_CALLBACK
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem
from fsspec.utils import isfilelike

from longhold.archive.connecting import connect
from longhold.errors import Damaged, NotFound, UsageError
from longhold.fs.patterns import has_magic
from longhold.fs.writing import Chunks, write_file
from longhold.model import Entry
from longhold.nearline.archived import VersionReader, absolute
from longhold.util.names import as_bytes, as_text, lineage, parent, show, split

Info = dict[str, Any]

_PAGE = 1000
_MAX_LINKS = 40
# A library may open thousands of files, so the check for a stale catalog is made only this often.
_STALENESS_CHECK_SECONDS = 5


class LongholdFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """`archive`, `token` and `ca_file` are passed to `longhold.connect`. Labels are percent-decoded."""

    protocol = "longhold"
    cachable = False  # After a login, the same arguments may mean a different archive.

    def __init__(
        self,
        archive: str | None = None,
        *,
        version: int | None = None,
        token: str | None = None,
        ca_file: str | None = None,
    ) -> None:
        super().__init__()
        self._archive = connect(archive, token=token, ca_file=ca_file)
        self._version = version
        self._next_staleness_check = 0.0
        weakref.finalize(self, self._archive.close)

    def info(self, path: str, **_: Any) -> Info:
        """Describe an entry. Links are followed within the holding."""
        if not (path := self._strip_protocol(path)):
            return _folder_info("")
        return _info(path, _resolve(*self._locate(path)))

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        found = list(self._list(self._strip_protocol(path)))
        return found if detail else [info["name"] for info in found]

    def glob(self, path: str, maxdepth: int | None = None, **options: Any) -> Any:
        """Match a pattern. A path that is the exact name of an entry means only that entry."""
        if not self._is_literal_name(name := self._strip_protocol(path)):
            return super().glob(path, maxdepth, **options)
        found = {name: self.info(name)} if self.exists(name) else {}
        return found if options.get("detail") else list(found)

    def get(self, rpath: Any, lpath: Any, recursive: bool = False, *more: Any, **options: Any) -> None:
        """Download files. Unlike fsspec, do not mistake a name such as `f [1].txt` for a pattern."""
        if isinstance(rpath, str) and self._is_literal_name(name := self._strip_protocol(rpath)):
            target = os.fspath(lpath)
            if (target.endswith("/") or os.path.isdir(target)) and not rpath.endswith("/"):
                target = os.path.join(target, name.rpartition("/")[2])
            found = self.expand_path([name], recursive, options.get("maxdepth"), assume_literal=True)
            rpath = [source for source in found if recursive or not self.isdir(source)]
            lpath = [target + source[len(name) :] for source in rpath]
        super().get(rpath, lpath, recursive, *more, **options)

    def exists(self, path: str, **options: Any) -> bool:
        """Return whether the path exists. Unlike fsspec, raise if the catalog is stale or the server down."""
        try:
            self.info(path, **options)
        except FileNotFoundError:
            return False
        return True

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(self.info(path)["mtime"], UTC)

    def cat_file(self, path: str, start: int | None = None, end: int | None = None, **_: Any) -> bytes:
        archived, file = self._file(path)
        return _read(archived, file, range(file.size)[start:end])

    def get_file(self, rpath: str, lpath: Any = None, callback: Any = DEFAULT_CALLBACK, **more: Any) -> None:
        """Download a file. It gets its name only when it is complete and its checksum is right."""
        if more.get("outfile") or isfilelike(lpath) or self.isdir(rpath):
            super().get_file(rpath, lpath, callback, **more)
            return
        archived, file = self._online_file(rpath)
        os.makedirs(parent(target := os.fsencode(os.path.abspath(lpath))), exist_ok=True)

        def save(_: Entry, chunks: Chunks) -> None:
            write_file(target, lambda local: local.writelines(chunks), "fsspec", replace=True)

        callback.set_size(file.size)
        for _, why in archived.read_files([file], save):
            raise Damaged(f"{show(file.path)} cannot be read: {why}")
        callback.absolute_update(file.size)

    def _open(
        self, path: str, mode: str = "rb", version: int | None = None, **options: Any
    ) -> "LongholdFile":
        if mode != "rb":
            self._refuse_write()
        return LongholdFile(self, path, *self._online_file(path, version), **options)

    def _refuse_write(self, *_: Any, **__: Any) -> NoReturn:
        raise OSError(errno.EROFS, "longhold:// is read-only. Use `longhold put` and `longhold rm`")

    _rm = rm = rm_file = cp_file = mv = mkdir = makedirs = rmdir = touch = _refuse_write

    def _list(self, path: str) -> Iterator[Info]:
        if not path:
            self._require_current()
            labels = dict.fromkeys(holding.label for holding in self._archive.holdings())
            yield from (_folder_info(label.replace("%", "%25").replace("/", "%2F")) for label in labels)
            return
        archived, full_path = self._locate(path)
        if (entry := _resolve(archived, full_path)).kind != "directory":
            yield _info(path, entry)
            return
        after = b""
        while page := archived.children(entry.path, after, _PAGE):
            for child in page:
                yield _listing_info(f"{path}/{as_text(after := split(child.path)[1])}", archived, child)

    def _locate(self, path: str, number: int | None = None) -> tuple[VersionReader, bytes]:
        label, _, rest = path.partition("/")
        if not (number or self._version):
            self._require_current()
        try:
            archived = self._archive.archived(unquote(label), number or self._version)
        except (NotFound, UsageError) as error:
            raise FileNotFoundError(errno.ENOENT, str(error), path) from None
        version, first = archived.version, as_bytes(rest.partition("/")[0])
        bases = (version.base, version.source, b"/")
        base = next((base for base in bases if archived.exists(absolute(base, first))), version.base)
        return archived, absolute(base, as_bytes(rest))

    def _require_current(self) -> None:
        if time.monotonic() >= self._next_staleness_check:
            self._archive.require_current()
            self._next_staleness_check = time.monotonic() + _STALENESS_CHECK_SECONDS

    def _is_literal_name(self, path: str) -> bool:
        """Return whether the path looks like a pattern, but is or was the exact path of an entry."""
        if not has_magic(as_bytes(path)):
            return False
        try:
            archived, _ = self._locate(path)
        except FileNotFoundError:
            return False
        rest, version = as_bytes(path.partition("/")[2]), archived.version
        return self.exists(path) or any(
            archived.known_among([absolute(base, rest)]) for base in (version.base, version.source, b"/")
        )

    def _online_file(self, path: str, version: int | None = None) -> tuple[VersionReader, Entry]:
        archived, file = self._file(path, version)
        # Start the recall and raise now, because a library might hide an error from a later read.
        if archived.is_offline(file):
            _read(archived, file, range(file.size)[:1])
        return archived, file

    def _file(self, path: str, version: int | None = None) -> tuple[VersionReader, Entry]:
        archived, full_path = self._locate(self._strip_protocol(path), version)
        if not (file := _resolve(archived, full_path)).has_content:
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
        return archived, file


class LongholdFile(AbstractBufferedFile):  # type: ignore[misc]
    """An open file of one fixed version. Its SHA-256 is checked if it is read in order to its end."""

    def __init__(
        self, fs: LongholdFileSystem, path: str, archived: VersionReader, file: Entry, **options: Any
    ) -> None:
        self._archived = archived
        self._file = file
        self._digest, self._digested = hashlib.sha256(), 0
        super().__init__(fs, path, "rb", size=file.size, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.fs, self.path, self._archived.version.number, self.blocksize, self.loc)

    def _fetch_range(self, start: int, end: int) -> bytes:
        content = _read(self._archived, self._file, range(self._file.size)[start:end])
        if start <= self._digested < start + len(content):
            self._digest.update(content[self._digested - start :])
            self._digested = start + len(content)
        if self._digested == self._file.size and self._file.known_sha256 not in (None, self._digest.digest()):
            # Reading the whole file finds the bad copy and marks it.
            lost = self._archived.read_files([self._file], lambda _, chunks: deque(chunks, 0).clear())
            hint = f"Discard what was read{'' if lost else ', and open the file again to read a good copy'}."
            raise Damaged(f"{show(self._file.path)} is damaged: it does not match its SHA-256 checksum", hint)
        return content


def _reopen(files: LongholdFileSystem, path: str, version: int, block_size: int, position: int) -> Any:
    (file := files.open(path, block_size=block_size, version=version)).seek(position)
    return file


def _read(archived: VersionReader, file: Entry, byte_range: range) -> bytes:
    return b"".join(archived.read(file, byte_range)) if byte_range else b""


def _resolve(archived: VersionReader, path: bytes) -> Entry:
    """Resolve links and return the entry. As in the kernel, `..` after a link leads up from its target."""
    known, links = archived.lookup(list(lineage(path))), 0
    current, names = b"/", path.split(b"/")[::-1]
    while names and links < _MAX_LINKS:
        step = absolute(current, names.pop())
        if links:
            known = archived.lookup([step])
        if step in known and (target := known[step].target):
            current, links = b"/" if target.startswith(b"/") else current, links + 1
            names += target.split(b"/")[::-1]
        else:
            current = step
    if not names and (current in known or current == archived.version.base or archived.exists(current)):
        return known.get(current) or Entry(current, "directory")
    why = f"version {archived.version.number} of '{archived.holding.label}' has no such file or folder"
    raise FileNotFoundError(errno.ENOENT, why, as_text(path))


def _listing_info(name: str, archived: VersionReader, entry: Entry) -> Info:
    """Describe an entry for a listing. A link to a file appears as that file.

    A link to a directory appears as a link, so that a walk does not follow it.
    """
    if not entry.target:
        return _info(name, entry)
    with suppress(FileNotFoundError):
        if (file := _resolve(archived, entry.path)).has_content:
            return _info(name, file) | {"islink": True}
    return {"name": name, "size": 0, "type": "link", "islink": True, "destination": as_text(entry.target)}


def _info(name: str, entry: Entry) -> Info:
    kind = {"type": "file" if entry.has_content else "directory"}
    if entry.known_sha256:
        kind["sha256"] = entry.known_sha256.hex()
    return {"name": name, "size": entry.size, "mode": entry.mode, "mtime": entry.mtime_ns / 10**9} | kind


def _folder_info(name: str) -> Info:
    return _info(name, Entry(b"", "directory"))
