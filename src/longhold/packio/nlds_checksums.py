"""Read an object or a tar of NLDS for the first time, to take the SHA-256 of the files in it.

NLDS has no checksum of a file. An object must have the size that NLDS's catalog gives, and a tar must match
its Adler-32.
"""

import hashlib
import io
import tarfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from msgspec.structs import replace
from zlib_ng import zlib_ng

from longhold.catalog import nlds_files
from longhold.errors import Damaged
from longhold.format.checksums import checked
from longhold.format.records import NldsFilesRead, NldsRead
from longhold.model import Entry
from longhold.repository import Repository
from longhold.stores.base import CHUNK_SIZE
from longhold.stores.nlds import NldsStorage
from longhold.util.names import as_bytes, show


def is_same_size(in_catalog: int, stored: int) -> bool:
    """NLDS up to 1.0.0 rounded some sizes down by one byte."""
    return stored - in_catalog in (0, 1)


def check_object(
    storage: NldsStorage, bucket: str, key: bytes, file: Entry, advance: Callable[[], None]
) -> NldsRead:
    """Read the file's object, and return its size and checksum."""
    with storage.opened(bucket, key) as (size, chunks):
        if not is_same_size(file.size, size):
            raise Damaged(f"its object in {show(bucket)} has {size:,} bytes instead of {file.size:,}")
        return NldsRead(file.nlds_id, size, _sha256(checked(chunks, size, None), advance))


def check_tar(
    repo: Repository, storage: NldsStorage, tar: str, adler32: int | None, advance: Callable[[], None]
) -> NldsFilesRead:
    """Read the whole tar, and return the place and the checksum of each imported file that it has."""
    wanted: dict[bytes, list[Entry]] = defaultdict(list)
    with repo.catalog.reading() as tx:
        for file in nlds_files.entries_in_tar(tx, tar):
            wanted[file.path.lstrip(b"/")].append(file)
    found: dict[bytes, list[NldsRead]] = defaultdict(list)
    stream, number = _TarStream(storage.tape_of(tar).read(tar), advance), 0
    try:
        with tarfile.open(fileobj=stream, mode="r|", bufsize=CHUNK_SIZE, encoding="utf-8") as members:
            for member in filter(tarfile.TarInfo.isreg, members):
                number += 1
                if (name := as_bytes(member.name).lstrip(b"/")) in wanted:
                    content = members.extractfile(member)
                    assert content
                    sha256 = _sha256(iter(partial(content.read, CHUNK_SIZE), b""), advance)
                    found[name].append(NldsRead(0, member.size, sha256, member.offset_data))
    except tarfile.TarError as error:
        raise Damaged(f"the tar {show(tar)} cannot be read: {error}") from error
    while stream.read(CHUNK_SIZE):
        pass
    if adler32 not in (None, stream.adler32):
        raise Damaged(f"the tar {show(tar)} does not match the Adler-32 checksum in NLDS's catalog")
    reads = [read for name, files in wanted.items() for read in _matched(files, found[name])]
    return NldsFilesRead(reads, tar, members=number)


def _sha256(chunks: Iterable[bytes], advance: Callable[[], None]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        advance()
        digest.update(chunk)
    return digest.hexdigest()


def _matched(files: list[Entry], members: list[NldsRead]) -> Iterator[NldsRead]:
    """Pair the files and the members that have one path. A file that could be several members gets none."""
    for file in files:
        fitting = [member for member in members if is_same_size(file.size, member.size)]
        rivals = sum(abs(other.size - file.size) <= 1 for other in files)
        if len({member.sha256 for member in fitting}) > 1 or len(fitting) < rivals:
            fitting = [member for member in fitting if bytes.fromhex(member.sha256) == file.sha256]
        if fitting:
            yield replace(fitting[0], file=file.nlds_id)


class _TarStream(io.BytesIO):
    """Gives `tarfile` the chunks of a tar, and takes their Adler-32."""

    def __init__(self, chunks: Iterator[bytes], advance: Callable[[], None]) -> None:
        super().__init__()
        self.adler32 = 1
        self._chunks = chunks
        self._advance = advance

    def read(self, size: int | None = -1) -> bytes:
        if data := super().read(size):
            return data
        self._advance()
        chunk = next(self._chunks, b"")
        self.adler32 = zlib_ng.adler32(chunk, self.adler32)
        super().__init__(chunk)
        return super().read(size)
