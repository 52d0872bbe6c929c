"""Handle packages in upload folders. Depositors can write there, so links are never followed."""

import errno
import hashlib
import os
import shutil
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from longhold.fs.cursor import Cursor
from longhold.fs.walk import ArchivePaths, Excludes, Found, Walk
from longhold.fs.writing import exists, sync_volume
from longhold.model import Finding
from longhold.util.names import parent, split

TAR_ENDINGS = (
    *(".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tbz"),
    *(".tar.xz", ".txz", ".tar.zst", ".tar.zstd", ".tzst"),
)
WRAPPED_TAR_ENDINGS = (".tar.zip", ".tar.7z")
ENDINGS = (*TAR_ENDINGS, *WRAPPED_TAR_ENDINGS, ".zip", ".7z")
# A package with a ticket waits in QUEUED/TOKEN/, where a new upload of the same name cannot replace it.
QUEUED = b".queued"

_STATE = struct.Struct("<QQqq")
_SIGNED = 2**63 - 1
_MAX_NAME = 255


def container_ending(name: bytes, endings: tuple[str, ...] = ENDINGS) -> bytes | None:
    return next((ending for ending in map(str.encode, endings) if name.lower().endswith(ending)), None)


def stem_of(name: bytes) -> bytes:
    return name[: len(name) - len(container_ending(name) or b"")]


def fit_name(start: bytes, name: bytes, end: bytes = b"") -> bytes:
    """Join the parts into a file name, dropping the beginning of `name` if the result is too long."""
    return start + name[-(_MAX_NAME - len(start) - len(end)) :] + end


def walk(path: bytes, own: ArchivePaths) -> Iterator[Found]:
    return (found for found in Walk([path], Excludes([]), own.marks()) if not isinstance(found, Finding))


def state_of(path: bytes, own: ArchivePaths) -> bytes:
    """Return a digest that changes whenever the file, or anything in the folder, changes."""
    digest = hashlib.sha256()
    for name, status in walk(path, own):
        times = status.st_mtime_ns & _SIGNED, status.st_ctime_ns & _SIGNED
        # A folder's own times are ignored, as they also change if the archive's home is inside it.
        facts = b"" if stat.S_ISDIR(status.st_mode) else _STATE.pack(status.st_ino, status.st_size, *times)
        digest.update(name + b"\0" + facts)
    return digest.digest()


@contextmanager
def folder_of(path: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield a descriptor of the path's parent folder, and the path's last name."""
    with Cursor() as cursor:
        folder = cursor.open_directory(parent(path))
    try:
        yield folder, split(path)[1]
    finally:
        os.close(folder)


def is_there(path: bytes) -> bool:
    with suppress(FileNotFoundError, NotADirectoryError), folder_of(path) as (folder, name):
        return exists(folder, name)
    return False


def move(source: bytes, target: bytes) -> None:
    """Move a package to a name that no other package uses. It is safe to repeat this after a crash."""
    if is_there(source) and not is_there(target):
        with folder_of(source) as (old_folder, old), folder_of(target) as (new_folder, new):
            try:
                os.rename(old, new, src_dir_fd=old_folder, dst_dir_fd=new_folder)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                _copy(b"/proc/self/fd/%d/%s" % (old_folder, old), target)
            os.fsync(new_folder)
    remove(source)


def _copy(source: bytes, target: bytes) -> None:
    unfinished = _beside(target, b"part")
    remove(unfinished)
    if stat.S_ISDIR(os.lstat(source).st_mode):
        shutil.copytree(os.fsdecode(source), os.fsdecode(unfinished), symlinks=True, copy_function=_copy_file)
    else:
        _copy_file(os.fsdecode(source), os.fsdecode(unfinished))
    sync_volume(parent(target))
    os.rename(unfinished, target)


def _copy_file(source: str, target: str) -> None:
    mode = os.lstat(source).st_mode
    if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
        shutil.copyfile(source, target, follow_symlinks=False)


def remove(path: bytes) -> None:
    """Remove a package. A folder is renamed first, so a crash leaves no partial package under its name."""
    with suppress(FileNotFoundError, NotADirectoryError), folder_of(path) as (folder, name):
        renamed = split(_beside(path, b"gone"))[1]
        if exists(folder, renamed):
            shutil.rmtree(os.fsdecode(renamed), dir_fd=folder)
        try:
            os.unlink(name, dir_fd=folder)
        except IsADirectoryError:
            os.rename(name, renamed, src_dir_fd=folder, dst_dir_fd=folder)
            shutil.rmtree(os.fsdecode(renamed), dir_fd=folder)


def remove_if_empty(path: bytes) -> None:
    with suppress(OSError), folder_of(path) as (folder, name):
        os.rmdir(name, dir_fd=folder)


def _beside(path: bytes, purpose: bytes) -> bytes:
    folder, name = split(path)
    return b"%s.%s.%s" % (folder, hashlib.sha256(name).hexdigest()[:24].encode(), purpose)
