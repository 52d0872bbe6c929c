"""A store in a folder of a local or mounted file system."""

import errno
import fcntl
import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from longhold.config.volumes import (
    NO_HARD_LINKS,
    disk_full,
    is_full,
    private_mode,
    start_writeback,
    sync_folder,
)
from longhold.errors import LongholdError, ObjectExists, ObjectMissing, StoreError, StoreUnavailable
from longhold.stores.base import (
    CHUNK_SIZE,
    INCOMING,
    Health,
    Store,
    StoredObject,
    bounded,
    check_key,
    final_key,
    final_keys,
    temporary_name,
)
from longhold.util.names import show

_DOWN_HINT = "Check that the store's volume is mounted, and that the store's path in the settings is correct."
# Packs must leave this much free space for the records and for a catalog, so that gets still work.
_SPARE_BYTES = 64 * 2**20
_ZEROS = bytes(CHUNK_SIZE)
_TEMPORARY_ERRORS = {
    errno.EAGAIN,
    errno.ENOTCONN,
    errno.ESTALE,
    errno.ETIMEDOUT,
    errno.EHOSTDOWN,
    errno.EMFILE,
}
_READING = ("read", "look up")
_BAD_MEDIUM = {errno.EIO, errno.EBADMSG, errno.EUCLEAN}


class DirectoryStore(Store):
    leaves_holes = True

    def __init__(self, name: str, root: str | Path, max_bytes: int | None = None) -> None:
        self.max_bytes = max_bytes
        self.name = name
        self.root = self.scratch = Path(root)
        self._title = f"the store '{name}' ({show(str(root))})"

    def create(self) -> None:
        try:
            _make_folders(self.root, mode=0o700)
            _make_folders(self.root / INCOMING, private_mode(self.root))
        except OSError as error:
            raise self._failure(error, "create its folder") from error

    def write(self, key: str, chunks: Iterable[bytes], max_size: int) -> None:
        with self._incoming(key, chunks, max_size) as temporary:
            published = _publish(temporary, self._path(key))
        if not published:
            raise ObjectExists(f"{self._title} already has {key}")

    def replace(self, key: str, chunks: Iterable[bytes], max_size: int) -> None:
        sent = hashlib.sha256()

        def hashed() -> Iterator[bytes]:
            for chunk in chunks:
                sent.update(chunk)
                yield chunk

        with self._incoming(key, hashed(), max_size) as temporary:
            try:
                if _digest_of(temporary) != sent.digest():
                    raise StoreUnavailable(
                        f"{key} was written to {self._title}, but reading it back gave different content"
                    )
                temporary.replace(self._path(key))
            except FileNotFoundError:
                # Another writer of this key has finished first, and has removed the temporary file.
                if _digest_of(self._path(key)) != sent.digest():
                    raise

    @contextmanager
    def _incoming(self, key: str, chunks: Iterable[bytes], max_size: int) -> Iterator[Path]:
        """Yield a durable temporary file with this content. The caller gives the file its final name."""
        path = self._path(key)
        self.require_up()
        temporary = self.root / INCOMING / temporary_name(key)
        try:
            with self._errors("write", key):
                _make_folders(temporary.parent, private_mode(self.root))
                self._fill(temporary, key, chunks, max_size)
                self.require_up()  # No folder may be made in a mount point whose disk has left meanwhile.
                _make_folders(path.parent, private_mode(self.root))
                yield temporary
                # Sync even if another writer won, because the caller may rely on an object that exists.
                sync_folder(path.parent)
                self.discard_unfinished(key)
        finally:
            with suppress(OSError):
                temporary.unlink()

    def _fill(self, temporary: Path, key: str, chunks: Iterable[bytes], max_size: int) -> None:
        size = 0
        with open(temporary, "xb", opener=lambda path, flags: os.open(path, flags, 0o444)) as file:
            for chunk in bounded(key, chunks, max_size):
                size += len(chunk)
                if self.leaves_holes and chunk == _ZEROS:
                    file.seek(size)
                else:
                    file.write(chunk)
                    start_writeback(file.fileno(), size - len(chunk), size)
            if os.fstat(file.fileno()).st_size < size:
                file.truncate(size)
            file.flush()
            os.fsync(file.fileno())
            if size > CHUNK_SIZE and _is_nearly_full(self.root):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            # Drop the file from the page cache, so that reading it back tests the medium.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def read(self, key: str, offset: int = 0, size: int | None = None) -> Iterator[bytes]:
        with self._errors("read", key), open(f"{self.root}/{check_key(key)}", "rb", buffering=0) as file:
            end = os.fstat(file.fileno()).st_size if size is None else offset + size
            while offset < end and (chunk := os.pread(file.fileno(), min(CHUNK_SIZE, end - offset), offset)):
                offset += len(chunk)
                yield chunk

    def stat(self, key: str) -> StoredObject:
        with self._errors("look up", key):
            return StoredObject(key, self._path(key).stat().st_size)

    def file_id(self, key: str) -> tuple[int, int] | None:
        try:
            status = self._path(key).stat()
        except OSError:  # A read of the object will report the error.
            return None
        return status.st_dev, status.st_ino

    def list(self, folder: str, after: str = "") -> Iterator[StoredObject]:
        self.require_up()
        with self._errors("list", folder):
            yield from self._walk(check_key(folder), after)

    def _walk(self, folder: str, after: str) -> Iterator[StoredObject]:
        try:
            with os.scandir(f"{self.root}/{folder}") as listing:
                # Each write asks for the newest records, so the earlier names must cost little.
                first = (
                    after.removeprefix(f"{folder}/").partition("/")[0]
                    if after.startswith(f"{folder}/")
                    else ""
                )
                later = [item for item in listing if item.name >= first or first.startswith(item.name)]
            found = {f"{folder}/{item.name}{'/' if item.is_dir() else ''}": item for item in later}
        except FileNotFoundError:
            self._require_reachable(folder)
            return
        for key in sorted(found):
            if key.endswith("/"):
                if key > after or after.startswith(key):
                    yield from self._walk(key[:-1], after)
            elif key > after:
                try:
                    yield StoredObject(key, found[key].stat().st_size)
                except FileNotFoundError:
                    self._require_reachable(key)

    def _require_reachable(self, name: str) -> None:
        """Raise if a missing mount is the reason why this file or folder was not found."""
        self.require_up()
        for part in (Path(name), *Path(name).parents):
            if (path := self.root / part).is_symlink() and not path.exists():
                problem = f"{show(str(part))} in {self._title} is a symbolic link whose target is missing"
                raise StoreUnavailable(problem, "Mount the volume that the link points to.")

    def delete(self, key: str) -> None:
        path = self._path(key)
        self.require_up()
        with self._errors("delete", key):
            self.discard_unfinished(key)
            try:
                path.unlink()
                sync_folder(path.parent)
            except FileNotFoundError:
                self._require_reachable(key)

    def health(self) -> Health:
        try:
            with os.scandir(self.root) as listing:
                # An empty folder is what a missing mount looks like.
                if any(item.name != "lost+found" for item in listing):
                    return Health(True)
        except OSError as error:
            reason = f"{self._title} cannot be opened: {error.strerror}"
            return Health(False, reason, _DOWN_HINT, is_absent=isinstance(error, FileNotFoundError))
        return Health(False, f"{self._title} is an empty folder", _DOWN_HINT, is_absent=True)

    def volume(self) -> tuple[int, int] | None:
        with self._errors("measure", "the free space on its volume"):
            usage = shutil.disk_usage(self.root)
        return usage.used, usage.used + usage.free

    def _path(self, key: str) -> Path:
        return self.root / check_key(key)

    def unfinished(self) -> Iterator[str]:
        return iter(sorted(final_keys(self._incoming_names())))

    def discard_unfinished(self, key: str) -> None:
        with self._errors("delete", key):
            for name in self._incoming_names():
                if final_key(name) == key:
                    (self.root / INCOMING / name).unlink(missing_ok=True)

    def _incoming_names(self) -> Sequence[str]:
        with suppress(ObjectMissing), self._errors("list", INCOMING):
            return os.listdir(self.root / INCOMING)
        return ()

    @contextmanager
    def _errors(self, verb: str, key: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            self._require_reachable(key)
            if verb == "write":
                raise StoreUnavailable(
                    f"{key} disappeared from {self._title} while it was being written"
                ) from error
            raise ObjectMissing(f"{self._title} does not have {key}") from error
        except OSError as error:
            if verb in _READING and error.errno in _BAD_MEDIUM:
                self.require_up()  # A disk that has dropped out gives the same error for every file.
            elif verb in (*_READING, "list"):
                raise StoreUnavailable(f"{self._title} cannot {verb} {key}: {error.strerror}") from error
            raise self._failure(error, f"{verb} {key}") from error

    def _failure(self, error: OSError, action: str) -> LongholdError:
        if is_full(error):
            return disk_full(self.root, self._title)
        kind = StoreUnavailable if error.errno in _TEMPORARY_ERRORS else StoreError
        return kind(f"{self._title} cannot {action}: {error.strerror}")


def _is_nearly_full(root: Path) -> bool:
    usage = shutil.disk_usage(root)
    return usage.free < min(_SPARE_BYTES, usage.total // 4)


def _digest_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _publish(temporary: Path, path: Path) -> bool:
    """Give the file its final name. Return False if that name is taken."""
    try:
        os.link(temporary, path)
    except OSError as error:
        if path.exists():
            return False
        if error.errno not in NO_HARD_LINKS:
            raise
        return _rename_if_free(temporary, path)
    return True


def _rename_if_free(temporary: Path, path: Path) -> bool:
    """Rename the file unless the name is taken. A lock on the folder keeps writers from racing."""
    folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with suppress(OSError):  # Not every file system has locks.
            fcntl.flock(folder, fcntl.LOCK_EX)
        if is_free := not path.exists():
            temporary.rename(path)
        return is_free
    finally:
        os.close(folder)


def _make_folders(folder: Path, mode: int) -> None:
    if not folder.is_dir():
        _make_folders(folder.parent, mode)
        folder.mkdir(mode, exist_ok=True)
        sync_folder(folder.parent)
