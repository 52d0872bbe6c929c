"""Check content and whole packs against their checksums, hashing large files in a separate thread."""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from zlib_ng import zlib_ng

from longhold.errors import Damaged
from longhold.model import Entry, Pack

_MIN_THREADED_SIZE = 8 * 2**20
_MAX_PENDING_CHUNKS = 4


class Sha256:
    """The caller must not modify a chunk later.

    If `digest` is never called, the thread ends with this object.
    """

    def __init__(self, size: int) -> None:
        self._digest = hashlib.sha256()
        self._thread = ThreadPoolExecutor(1, "longhold-hash") if size >= _MIN_THREADED_SIZE else None
        self._pending: deque[Future[None]] = deque()

    def update(self, chunk: bytes | memoryview) -> None:
        if not self._thread:
            self._digest.update(chunk)
            return
        if len(self._pending) == _MAX_PENDING_CHUNKS:
            self._pending.popleft().result()
        self._pending.append(self._thread.submit(self._digest.update, chunk))

    def digest(self) -> bytes:
        if self._thread:
            self._thread.shutdown()
        while self._pending:
            self._pending.popleft().result()
        return self._digest.digest()


def checked(chunks: Iterable[bytes], size: int, sha256: bytes | None) -> Iterator[bytes]:
    """Yield the chunks, but hold the last back until all are checked. Without a digest, check the length."""
    digest, held, left = Sha256(size) if sha256 else None, b"", size
    for chunk in chunks:
        if (left := left - len(chunk)) < 0:
            break
        if held:
            yield held
        held = chunk
        if digest:
            digest.update(chunk)
    if left or (digest and digest.digest() != sha256):
        raise Damaged(
            "the data that was read does not match the size or checksum that was recorded when it was "
            "archived"
        )
    yield held


def content_key(size: int, sample: int | None) -> int:
    """Return a number that is equal for equal content, and needs no full read. It is never negative."""
    return size if sample is None else 2**62 | (size % 2**30) << 32 | sample


class PackCheck:
    """Takes a pack's bytes in one pass from its start, and checks the digest of each of `files`."""

    def __init__(self, files: Iterable[Entry]) -> None:
        self.size = 0
        self._adler32 = 1
        self._unseen = sorted(files, key=lambda file: file.offset, reverse=True)
        self._failed: set[int] = set()
        self._digest: Sha256 | None = None

    def update(self, chunk: bytes) -> None:
        self._adler32 = zlib_ng.adler32(chunk, self._adler32)
        view, start, end = memoryview(chunk), self.size, self.size + len(chunk)
        while self._unseen and (file := self._unseen[-1]).offset <= end:
            self._digest = self._digest or Sha256(file.size)
            self._digest.update(view[max(file.offset - start, 0) : file.offset + file.size - start])
            if file.offset + file.size > end:
                break
            if self._digest.digest() != file.sha256:
                self._failed.add(file.offset)
            self._unseen.pop()
            self._digest = None
        self.size = end

    @property
    def damaged_offsets(self) -> frozenset[int]:
        """Return the offsets of the files that failed their check, or that were not read to their end."""
        return frozenset(self._failed.union(file.offset for file in self._unseen if file.size))

    def is_whole(self, pack: Pack) -> bool:
        return (self.size, self._adler32) == (pack.size, pack.adler32) and not self.damaged_offsets
