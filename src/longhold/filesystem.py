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
# A library may ask for thousands of files, so the stores are not asked about the catalog for each.
_TRUST_SECONDS = 5


class LongholdFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """`archive`, `token` and `ca_file` are those of `longhold.connect`. Labels are percent-decoded."""

    protocol = "longhold"
    cachable = False  # The same arguments mean another archive after a login.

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
        self._trusted_until = 0.0
        weakref.finalize(self, self._archive.close)

    def info(self, path: str, **_: Any) -> Info:
        """Links are followed within the holding."""
        if not (path := self._strip_protocol(path)):
            return _folder("")
        return _info(path, _follow(*self._locate(path)))

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        found = list(self._list(self._strip_protocol(path)))
        return found if detail else [one["name"] for one in found]

    def glob(self, path: str, maxdepth: int | None = None, **options: Any) -> Any:
        """A path that is exactly the name of an entry means that entry, and is not a pattern."""
        if not self._is_name(name := self._strip_protocol(path)):
            return super().glob(path, maxdepth, **options)
        found = {name: self.info(name)} if self.exists(name) else {}
        return found if options.get("detail") else list(found)

    def get(self, rpath: Any, lpath: Any, recursive: bool = False, *more: Any, **options: Any) -> None:
        """fsspec would lay out the copy of `f [1].txt` like the matches of a pattern."""
        if isinstance(rpath, str) and self._is_name(name := self._strip_protocol(rpath)):
            target = os.fspath(lpath)
            if (target.endswith("/") or os.path.isdir(target)) and not rpath.endswith("/"):
                target = os.path.join(target, name.rpartition("/")[2])
            found = self.expand_path([name], recursive, options.get("maxdepth"), assume_literal=True)
            rpath = [one for one in found if recursive or not self.isdir(one)]
            lpath = [target + one[len(name) :] for one in rpath]
        super().get(rpath, lpath, recursive, *more, **options)

    def exists(self, path: str, **options: Any) -> bool:
        """fsspec's own method would take a stale catalog, or a server that is down, for a missing file."""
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
        """The file gets its name only when it is whole and right."""
        if more.get("outfile") or isfilelike(lpath) or self.isdir(rpath):
            super().get_file(rpath, lpath, callback, **more)
            return
        archived, file = self._online_file(rpath)
        os.makedirs(parent(target := os.fsencode(os.path.abspath(lpath))), exist_ok=True)

        def keep(_: Entry, chunks: Chunks) -> None:
            write_file(target, lambda local: local.writelines(chunks), "fsspec", replace=True)

        callback.set_size(file.size)
        for _, why in archived.read_files([file], keep):
            raise Damaged(f"{show(file.path)} cannot be read: {why}")
        callback.absolute_update(file.size)

    def _open(
        self, path: str, mode: str = "rb", version: int | None = None, **options: Any
    ) -> "LongholdFile":
        if mode != "rb":
            self._refuse()
        return LongholdFile(self, path, *self._online_file(path, version), **options)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise OSError(errno.EROFS, "longhold:// is read-only. Use `longhold put` and `longhold rm`")

    _rm = rm = rm_file = cp_file = mv = mkdir = makedirs = rmdir = touch = _refuse

    def _list(self, path: str) -> Iterator[Info]:
        if not path:
            self._require_current()
            labels = dict.fromkeys(holding.label for holding in self._archive.holdings())
            yield from (_folder(label.replace("%", "%25").replace("/", "%2F")) for label in labels)
            return
        archived, whole = self._locate(path)
        if (entry := _follow(archived, whole)).kind != "directory":
            yield _info(path, entry)
            return
        after = b""
        while page := archived.children(entry.path, after, _PAGE):
            for child in page:
                yield _as_listed(f"{path}/{as_text(after := split(child.path)[1])}", archived, child)

    def _locate(self, path: str, number: int | None = None) -> tuple[VersionReader, bytes]:
        label, _, rest = path.partition("/")
        if not (number or self._version):
            self._require_current()
        try:
            archived = self._archive.archived(unquote(label), number or self._version)
        except (NotFound, UsageError) as error:
            raise FileNotFoundError(errno.ENOENT, str(error), path) from None
        version, first = archived.version, as_bytes(rest.partition("/")[0])
        tops = (version.base, version.source, b"/")
        top = next((top for top in tops if archived.exists(absolute(top, first))), version.base)
        return archived, absolute(top, as_bytes(rest))

    def _require_current(self) -> None:
        if time.monotonic() >= self._trusted_until:
            self._archive.require_current()
            self._trusted_until = time.monotonic() + _TRUST_SECONDS

    def _is_name(self, path: str) -> bool:
        """Whether the path looks like a pattern, but is or was the exact path of an entry."""
        if not has_magic(as_bytes(path)):
            return False
        try:
            archived, _ = self._locate(path)
        except FileNotFoundError:
            return False
        rest, version = as_bytes(path.partition("/")[2]), archived.version
        return self.exists(path) or any(
            archived.has_had(absolute(top, rest)) for top in (version.base, version.source, b"/")
        )

    def _online_file(self, path: str, version: int | None = None) -> tuple[VersionReader, Entry]:
        archived, file = self._file(path, version)
        if archived.is_offline(file):  # Here the error is plain to see; a library's read might bury it.
            _read(archived, file, range(file.size)[:1])
        return archived, file

    def _file(self, path: str, version: int | None = None) -> tuple[VersionReader, Entry]:
        archived, whole = self._locate(self._strip_protocol(path), version)
        if not (file := _follow(archived, whole)).has_content:
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
        return archived, file


class LongholdFile(AbstractBufferedFile):  # type: ignore[misc]
    """It keeps to the version that it was opened in. Read in order to its end, it is checked."""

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
        if self._digested == self._file.size and self._digest.digest() != self._file.sha256:
            # A read of the whole finds the bad copy, and marks it.
            lost = self._archived.read_files([self._file], lambda _, chunks: deque(chunks, 0).clear())
            hint = f"Discard what was read{'' if lost else ', and open it again: another copy is good'}."
            raise Damaged(f"{show(self._file.path)} does not match its SHA-256", hint)
        return content


def _reopen(files: LongholdFileSystem, path: str, version: int, block_size: int, position: int) -> Any:
    (file := files.open(path, block_size=block_size, version=version)).seek(position)
    return file


def _read(archived: VersionReader, file: Entry, wanted: range) -> bytes:
    return b"".join(archived.read(file, wanted)) if wanted else b""


def _follow(archived: VersionReader, path: bytes) -> Entry:
    """As the kernel does: `..` after a link leads up from its target."""
    known, links = archived.lookup(list(lineage(path))), 0
    here, names = b"/", path.split(b"/")[::-1]
    while names and links < _MAX_LINKS:
        step = absolute(here, names.pop())
        if links:
            known = archived.lookup([step])
        if step in known and (target := known[step].target):
            here, links = b"/" if target.startswith(b"/") else here, links + 1
            names += target.split(b"/")[::-1]
        else:
            here = step
    if not names and (here in known or here == archived.version.base or archived.exists(here)):
        return known.get(here) or Entry(here, "directory")
    why = f"version {archived.version.number} of '{archived.holding.label}' has nothing there"
    raise FileNotFoundError(errno.ENOENT, why, as_text(path))


def _as_listed(name: str, archived: VersionReader, entry: Entry) -> Info:
    """A link to a file counts as that file. No walk goes through a link to a directory."""
    if not entry.target:
        return _info(name, entry)
    with suppress(FileNotFoundError):
        if (file := _follow(archived, entry.path)).has_content:
            return _info(name, file) | {"islink": True}
    return {"name": name, "size": 0, "type": "link", "islink": True, "destination": as_text(entry.target)}


def _info(name: str, entry: Entry) -> Info:
    kind = {"type": "file", "sha256": entry.sha256.hex()} if entry.sha256 else {"type": "directory"}
    return {"name": name, "size": entry.size, "mode": entry.mode, "mtime": entry.mtime_ns / 10**9} | kind


def _folder(name: str) -> Info:
    return _info(name, Entry(b"", "directory"))
