"""Write a DIP as a zip or tar. A file that proves damaged is removed again, so another copy can be used."""

import os
import stat
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, Protocol

from longhold.config.volumes import disk_full, is_full
from longhold.errors import Conflict, LongholdError, UsageError
from longhold.format.tar import BLOCK, padding
from longhold.format.zip_fields import new_member
from longhold.fs.reading import reason
from longhold.fs.writing import Chunks
from longhold.model import Entry
from longhold.util.names import as_text, parent, show


class DipWriter(Protocol):
    def __init__(self, file: BinaryIO) -> None: ...

    def add(self, name: bytes, entry: Entry, chunks: Chunks) -> None: ...

    def close(self) -> None: ...


class _Tar:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def add(self, name: bytes, entry: Entry, chunks: Chunks) -> None:
        member, start = tarfile.TarInfo(as_text(name)), self._file.tell()
        member.type = tarfile.REGTYPE if entry.has_content else tarfile.DIRTYPE
        member.size, member.mode, member.mtime = entry.size, entry.mode, entry.mtime
        try:
            # GNU format, because GNU tar warns about the pax header that a non-UTF-8 name would need.
            self._file.write(member.tobuf(tarfile.GNU_FORMAT, "utf-8"))
            self._file.writelines(chunks)
            self._file.write(padding(entry.size))
        except Exception:
            _truncate(self._file, start)
            raise

    def close(self) -> None:
        self._file.write(bytes(2 * BLOCK))


class _Zip:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._zip = zipfile.ZipFile(file, "w")

    def add(self, name: bytes, entry: Entry, chunks: Chunks) -> None:
        try:
            text = name.decode()
        except UnicodeDecodeError:
            raise UsageError(
                f"the name {show(name)} is not valid UTF-8, so it cannot be written to a zip file",
                "Retrieve the package as a .tar file instead.",
            ) from None
        member = new_member(text if entry.has_content else f"{text}/", entry.mtime)
        member.external_attr = ((stat.S_IFREG if entry.has_content else stat.S_IFDIR) | entry.mode) << 16
        member.file_size = entry.size
        try:
            with self._zip.open(member, "w") as content:
                for chunk in chunks:
                    content.write(chunk)
        except Exception:
            if self._zip.NameToInfo.pop(member.filename, None):
                self._zip.start_dir = self._zip.filelist.pop().header_offset
                _truncate(self._file, self._zip.start_dir)
            raise

    def close(self) -> None:
        self._zip.close()


def _truncate(file: BinaryIO, size: int) -> None:
    file.seek(size)
    file.truncate()


def writer_for(target: bytes) -> type[DipWriter]:
    if target.lower().endswith(b".zip"):
        return _Zip
    if target.lower().endswith(b".tar"):
        return _Tar
    raise UsageError(f"the name of the target file {show(target)} must end in .zip or .tar")


def already_there(target: bytes) -> Conflict:
    return Conflict(
        f"the file {show(target)} already exists",
        "Choose another name, or allow the file to be replaced (`--overwrite`).",
    )


@contextmanager
def writing_dip(path: bytes) -> Iterator[None]:
    try:
        os.makedirs(parent(path), exist_ok=True)
        yield
    except OSError as error:
        if is_full(error):
            raise disk_full(path, show(path)) from error
        if isinstance(error, FileExistsError) and os.path.lexists(path):
            raise already_there(path) from error
        raise LongholdError(
            f"the download package cannot be written to {show(path)}: {reason(error)}"
        ) from error
