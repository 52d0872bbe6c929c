"""The files that a browser uploads. They wait in a folder of the work area until a put has stored them.

ID/upload.json    Whose upload it is, and for which holding.
ID/parts/KEY      The bytes of a file that is still arriving. KEY.json says how many of them are synced.
ID/files/PATH     A complete file, at the path that it gets in the holding.
"""

import errno
import fcntl
import hashlib
import os
import re
import secrets
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from longhold.config.volumes import disk_full, is_full, private_mode
from longhold.errors import Conflict, NotFound, TooLarge, UsageError
from longhold.model.uploads import Upload, UploadedFile
from longhold.util.names import as_folder, as_text, is_plain_path, is_unicode, lineage, parent, show

T = TypeVar("T", bound=Struct)

KEPT_DAYS = 7
_MAX_PATH, _MAX_DEPTH = 3000, 200
_ID = re.compile("[0-9a-f]{32}")


class _Part(Struct):
    path: bytes
    size: int
    mtime_ms: int
    offset: int = 0


class UploadFolder:
    def __init__(self, work: str | Path, upload_id: str) -> None:
        if not _ID.fullmatch(upload_id):
            raise _no_upload()
        self._folder = _area(work) / upload_id
        self.files = bytes(self._folder / "files")

    def load(self) -> Upload:
        return _read(self._folder / "upload.json", Upload)

    def create(self, upload: Upload) -> None:
        with self._errors():
            for folder in (self._folder.parent, self._folder):
                folder.mkdir(private_mode(self._folder.parents[1]), exist_ok=True)
            for name in ("parts", "files"):
                (self._folder / name).mkdir(exist_ok=True)
        self.update(upload)

    def update(self, upload: Upload) -> None:
        with self._errors():
            _write(self._folder / "upload.json", upload)

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def begin_file(self, path: bytes, size: int, mtime_ms: int) -> str:
        """Return the file's key. If the same file was begun before, it keeps the bytes that have arrived."""
        if not is_unicode(as_text(path)):
            raise UsageError(f"the name '{show(path[:300])}' is not UTF-8")
        part = _Part(self.place_of(path), size, mtime_ms)
        key = hashlib.sha256(msgspec.json.encode(part)).hexdigest()[:32]
        with self._errors():
            try:
                self.progress(key)
            except NotFound:
                _write(self._part_file(key).with_suffix(".json"), part)
        return key

    def progress(self, key: str) -> tuple[int, int]:
        """Return how many bytes of the file have arrived, and its size."""
        data = self._part_file(key)
        part = _read(data.with_suffix(".json"), _Part)
        with suppress(OSError):
            placed = os.lstat(self.files + part.path)
            if (placed.st_size, placed.st_mtime_ns // 10**6) == (part.size, part.mtime_ms):
                return part.size, part.size
        with suppress(FileNotFoundError):
            return min(part.offset, data.stat().st_size), part.size
        return 0, part.size

    def append(self, key: str, offset: int, chunks: Iterable[bytes]) -> int:
        """Add bytes to a file, and return its new offset. If `chunks` raises, the earlier bytes stay."""
        data = self._part_file(key)
        part = _read(about := data.with_suffix(".json"), _Part)
        with self._errors(), open(os.open(data, os.O_WRONLY | os.O_CREAT, 0o644), "wb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Conflict("another request is still writing to this file", "Try again.") from None
            if offset != (arrived := self.progress(key)[0]):
                raise Conflict(f"the upload of this file is at byte {arrived:,}, and not at {offset:,}")
            if offset == part.size > 0:
                return offset
            file.truncate(file.seek(offset))
            try:
                for chunk in chunks:
                    if file.tell() + len(chunk) > part.size:
                        raise TooLarge("more bytes were sent than the file was said to have")
                    file.write(chunk)
            finally:
                file.flush()
                os.fsync(file.fileno())
                if file.tell() < part.size:
                    _write(about, replace(part, offset=file.tell()))
                elif os.path.samestat(os.fstat(file.fileno()), data.stat()):
                    self._put_in_place(data, part)
            return file.tell()

    def _put_in_place(self, data: Path, part: _Part) -> None:
        data.chmod(0o644)
        os.utime(data, ns=(part.mtime_ms * 10**6,) * 2)
        os.makedirs(os.path.dirname(place := self.files + part.path), exist_ok=True)
        os.rename(data, place)

    def remove_file(self, path: bytes) -> None:
        """Also remove the folders that only this file was in."""
        whole = self.place_of(path)
        os.unlink(self.files + whole)
        with suppress(OSError):
            for above in lineage(parent(whole)):
                os.rmdir(self.files + above)

    def add_folder(self, path: bytes) -> None:
        with self._errors():
            os.makedirs(self.files + self.place_of(path), exist_ok=True)

    def place_of(self, path: bytes) -> bytes:
        """Return the path in the holding for a path that is relative to the upload's folder."""
        whole = as_folder(self.load().folder) + path
        if not is_plain_path(whole) or 0 in whole or len(whole) > _MAX_PATH or whole.count(b"/") > _MAX_DEPTH:
            raise UsageError(f"'{show(path[:300])}' is too long, or is not a plain relative path")
        return whole

    def arrived(self) -> Iterator[UploadedFile]:
        top = self.files + as_folder(self.load().folder)
        for folder, _, names in os.walk(top):
            for path in (os.path.join(folder, name) for name in names):
                status = os.lstat(path)
                yield UploadedFile(as_text(path[len(top) :]), status.st_size, status.st_mtime_ns // 10**6)

    def roots(self, has_folder: Callable[[bytes], bool]) -> Iterator[bytes]:
        """Yield the paths to put. The folders that the holding has are left out, so they keep their modes."""
        pending = [self.load().folder]
        for folder in pending:
            with suppress(FileNotFoundError):
                for name in os.listdir(self.files + folder):
                    path = as_folder(folder) + name
                    if os.path.isdir(self.files + path) and has_folder(path):
                        pending.append(path)
                    else:
                        yield path

    def is_abandoned(self) -> bool:
        times = (path.stat().st_mtime for path in (self._folder, self._folder / "parts") if path.exists())
        return time.time() - max(times, default=0) > KEPT_DAYS * 86400

    def _part_file(self, key: str) -> Path:
        if not _ID.fullmatch(key):
            raise _no_upload()
        return self._folder / "parts" / key

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if is_full(error):
                raise disk_full(self._folder, "the work area") from error
            if error.errno in (errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ENAMETOOLONG):
                raise UsageError(
                    "a name is too long, or a file and a folder of the upload have the same name"
                ) from error
            if error.errno == errno.ENOENT:
                raise _no_upload() from error
            raise


def new_upload_id() -> str:
    return secrets.token_hex(16)


def all_uploads(work: str | Path) -> Iterator[tuple[UploadFolder, Upload]]:
    with suppress(OSError):
        for name in sorted(os.listdir(_area(work))):
            with suppress(NotFound):
                yield (folder := UploadFolder(work, name)), folder.load()


def sweep(work: str | Path, is_active: Callable[[int], bool]) -> None:
    """Remove the uploads that nobody has continued, unless their job is still to run."""
    for folder, upload in all_uploads(work):
        with suppress(OSError):
            if folder.is_abandoned():
                with suppress(NotFound):  # A rebuild of the catalog loses the jobs.
                    if upload.job and is_active(upload.job):
                        continue
                folder.remove()


def _area(work: str | Path) -> Path:
    return Path(work) / "browser-uploads"


def _no_upload() -> NotFound:
    return NotFound(
        f"there is no such upload. An upload is removed when it is archived, or {KEPT_DAYS} days after it "
        "was last continued"
    )


def _read(file: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(file.read_bytes(), type=kind)
    except (FileNotFoundError, msgspec.DecodeError):  # A power failure may leave the file empty.
        raise _no_upload() from None


def _write(file: Path, value: Struct) -> None:
    (draft := file.with_suffix(f".{secrets.token_hex(4)}")).write_bytes(msgspec.json.encode(value))
    draft.replace(file)
