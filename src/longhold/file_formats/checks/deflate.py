"""Check a zlib stream against its own checksum. qpdf and libtiff both pass over a wrong one."""

import zlib
from collections.abc import Iterator
from typing import BinaryIO

from longhold.file_formats.checks import Broken

_CHUNK_SIZE = 2**20
_HEADER_SIZE = 2
_FLUSH_MARK = b"\0\0\xff\xff"


def check_stream(file: BinaryIO, length: int, what: str) -> None:
    """Read `length` bytes. Some programs leave out the checksum or the last empty block. That is no loss."""
    inflater, checksum, tail = zlib.decompressobj(-zlib.MAX_WBITS), 1, b""
    file.read(_HEADER_SIZE)
    chunks = _chunks(file, length - _HEADER_SIZE)
    try:
        for chunk in chunks:
            tail = (tail + chunk[-8:])[-8:]
            while not inflater.eof and (data := inflater.decompress(chunk, _CHUNK_SIZE)):
                checksum, chunk = zlib.adler32(data, checksum), inflater.unconsumed_tail
            if inflater.eof:
                break
    except zlib.error as error:
        raise Broken(f"that {what} cannot be decompressed") from error
    if inflater.eof:
        stated = (inflater.unused_data + next(chunks, b""))[:4]
        if len(stated) == 4 and int.from_bytes(stated) != checksum:
            raise Broken(f"that {what} does not match its checksum")
    elif tail and _FLUSH_MARK not in tail:
        raise Broken(f"that {what} ends too early")


def _chunks(file: BinaryIO, length: int) -> Iterator[bytes]:
    for start in range(0, length, _CHUNK_SIZE):
        yield file.read(min(_CHUNK_SIZE, length - start))
