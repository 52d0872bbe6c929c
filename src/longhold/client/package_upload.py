"""Read a package as the single file to upload. A folder is turned into a tar stream."""

import hashlib
import os
import stat
import tarfile
from collections.abc import Iterator

from longhold.errors import Damaged, LongholdError, NotFound
from longhold.format.checksums import checked
from longhold.format.tar import BLOCK, padding
from longhold.fs.cursor import Cursor
from longhold.fs.reading import OpenFile, reason
from longhold.fs.walk import Excludes, ProtectedPaths, Walk
from longhold.model import Finding
from longhold.util.names import as_text, show, split

# Anything but a file or a folder is sent too, so that the server refuses it and names it in the ticket.
_TYPES = {stat.S_IFREG: tarfile.REGTYPE, stat.S_IFDIR: tarfile.DIRTYPE, stat.S_IFLNK: tarfile.SYMTYPE}


class PackageUpload:
    """Reads the package twice: for its checksum, then to send it. The upload fails if the readings differ."""

    def __init__(self, path: bytes, protected: ProtectedPaths) -> None:
        if not (os.path.isfile(path) or os.path.isdir(path)):
            raise NotFound(f"there is no file or folder {show(path)}")
        self._path = path
        self._protected = protected
        self._is_folder = os.path.isdir(path)
        self.name = split(path)[1] + b".tar" * self._is_folder
        self.size, digest = 0, hashlib.sha256()
        for chunk in self._read():
            self.size += len(chunk)
            digest.update(chunk)
        self.sha256 = digest.digest()

    def chunks(self) -> Iterator[bytes]:
        try:
            yield from checked(self._read(), self.size, self.sha256)
        except Damaged:
            raise _not_sent(self._path, "the package changed while it was being read") from None

    def _read(self) -> Iterator[bytes]:
        with Cursor() as cursor:
            yield from filter(None, self._tar(cursor) if self._is_folder else _content(cursor, self._path))

    def _tar(self, cursor: Cursor) -> Iterator[bytes]:
        prefix_length = len(split(self._path)[0])
        for found in Walk([self._path], Excludes([]), self._protected):
            if isinstance(found, Finding):
                raise _not_sent(found.path or self._path, found.reason)
            path, status = found
            member = tarfile.TarInfo(as_text(path[prefix_length:]))
            member.type = _TYPES.get(stat.S_IFMT(status.st_mode), tarfile.FIFOTYPE)
            member.mode, member.mtime = stat.S_IMODE(status.st_mode), int(status.st_mtime)
            member.size = status.st_size if member.isfile() else 0
            yield member.tobuf(tarfile.PAX_FORMAT, "utf-8")
            if member.isfile():
                yield from _content(cursor, path)
                yield padding(member.size)
        yield bytes(2 * BLOCK)


def _content(cursor: Cursor, path: bytes) -> Iterator[bytes]:
    try:
        with OpenFile(*cursor.locate(path)) as file:
            yield from file.chunks()
    except OSError as error:
        raise _not_sent(path, reason(error)) from error


def _not_sent(path: bytes, why: str) -> LongholdError:
    return LongholdError(f"nothing was deposited: {show(path)}: {why}")
