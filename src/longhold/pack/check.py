"""Check the bytes of a pack against what was first packed."""

from collections.abc import Iterable
from typing import NamedTuple

from zlib_ng import zlib_ng

from longhold.model import Entry, Pack
from longhold.pack.digests import Sha256


class Check(NamedTuple):
    size: int
    adler32: int
    damaged_offsets: list[int]

    def is_whole(self, pack: Pack) -> bool:
        return (self.size, self.adler32) == (pack.size, pack.adler32) and not self.damaged_offsets


def check_pack(chunks: Iterable[bytes], files: Iterable[Entry]) -> Check:
    """Read a pack once, from its start, and test the digest of each of `files`."""
    unseen = sorted(files, key=lambda file: file.offset, reverse=True)
    damaged = []
    start, adler32 = 0, 1
    digest = None
    for chunk in chunks:
        adler32 = zlib_ng.adler32(chunk, adler32)
        view, end = memoryview(chunk), start + len(chunk)
        while unseen and (file := unseen[-1]).offset <= end:
            digest = digest or Sha256(file.size)
            digest.update(view[max(file.offset - start, 0) : file.offset + file.size - start])
            if file.offset + file.size > end:
                break
            if digest.digest() != file.sha256:
                damaged.append(file.offset)
            unseen.pop()
            digest = None
        start = end
    damaged.extend(file.offset for file in reversed(unseen) if file.size)
    return Check(start, adler32, damaged)
