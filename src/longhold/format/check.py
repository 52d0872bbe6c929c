"""Check the bytes of a pack against the checksums that were taken when it was written."""

from collections.abc import Iterable

from zlib_ng import zlib_ng

from longhold.format.digests import Sha256
from longhold.model import Entry, Pack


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
