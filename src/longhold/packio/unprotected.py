"""Give checked ranges of a file whose copy has no block checksums.

The whole file is read once and checked against its SHA-256. That read also makes a checksum of each chunk,
which is kept in memory, so that further ranges of the same content need only their own chunks.
"""

from array import array
from collections import OrderedDict
from collections.abc import Callable, Iterator
from threading import Lock

from zlib_ng import zlib_ng

from longhold.errors import Damaged
from longhold.format.checksums import checked
from longhold.packio.content import ContentRef
from longhold.parity.sectors import in_even_chunks
from longhold.stores.base import CHUNK_SIZE

_Read = Callable[[int, int], Iterator[bytes]]  # It takes an offset and a size.

_MAX_FILES = 256
_checksums: "OrderedDict[bytes | None, array[int]]" = OrderedDict()  # By SHA-256, the latest used last.
_lock = Lock()


def read_unprotected(read: _Read, ref: ContentRef, start: int, stop: int) -> Iterator[bytes]:
    """Yield a range of the file, and raise `Damaged` before any byte that may be wrong."""
    checksums = _checksums_of(read, ref)
    position, end = start - start % CHUNK_SIZE, min(stop + -stop % CHUNK_SIZE, ref.size)
    for chunk in in_even_chunks(read(ref.offset + position, end - position), end - position):
        if zlib_ng.crc32(chunk) != checksums[position // CHUNK_SIZE]:
            raise Damaged("the data that was read does not match its checksum")
        yield chunk[max(start - position, 0) : stop - position]
        position += len(chunk)


def _checksums_of(read: _Read, ref: ContentRef) -> "array[int]":
    with _lock:
        found = _checksums.get(ref.sha256)
    if found is None:
        chunks = checked(read(ref.offset, ref.size), ref.size, ref.sha256)
        found = array("I", map(zlib_ng.crc32, in_even_chunks(chunks, ref.size)))
    with _lock:
        _checksums[ref.sha256] = found
        _checksums.move_to_end(ref.sha256)
        if len(_checksums) > _MAX_FILES:
            _checksums.popitem(last=False)
    return found
