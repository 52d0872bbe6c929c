"""A tar file for tape, whose last member is the parity file of everything before that member."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from zlib_ng import zlib_ng

from longhold.format import bundle, tar
from longhold.format.layout import parity_key
from longhold.format.parity import BLOCK, ParityGrid, grid_for
from longhold.parity.encoder import ParityEncoder
from longhold.parity.healer import Healer
from longhold.parity.parity_file import ParityFile
from longhold.parity.sectors import Read, SectorReader
from longhold.stores.base import CHUNK_SIZE, Store


class TarWithParity:
    """Completes a tar file. Its `adler32` is known once all of `chunks` has been read."""

    def __init__(self, store: Store, key: str, members: Iterable[bytes], members_size: int) -> None:
        self._store, self._key, self._members, self._members_size = store, key, members, members_size
        grid = grid_for(members_size, store.parity_percent) if store.parity_percent else None
        self._opening = _opening(key, grid) if grid else b""
        self.parity_offset = members_size + len(self._opening) if grid else None
        self.size = members_size + len(self._opening) + (grid.file_size if grid else 0) + len(bundle.END)
        self.adler32 = 1

    def chunks(self) -> Iterator[bytes]:
        for chunk in self._chunks():
            self.adler32 = zlib_ng.adler32(chunk, self.adler32)
            yield chunk

    def _chunks(self) -> Iterator[bytes]:
        store = self._store
        if self._opening:
            with ParityEncoder(self._key, self._members_size, store.parity_percent, store.scratch) as encoder:
                yield from encoder.tapped(self._members)
                yield self._opening
                yield from encoder.chunks()
        else:
            yield from self._members
        yield bundle.END


def _opening(key: str, grid: ParityGrid) -> bytes:
    """Return the last member's tar header, and zeros that keep the parity a whole sector from the data."""
    zeros = BLOCK + -grid.size % BLOCK - tar.BLOCK
    return bundle.header(parity_key(key), zeros + grid.file_size).ljust(tar.BLOCK + zeros, b"\0")


def is_intact(read: Read, key: str, size: int, parity: ParityFile) -> bool:
    """Return whether everything after the protected members is right, in a tar file of this size."""
    source, end = SectorReader(read), parity.start + parity.grid.file_size
    opening = _opening(key, parity.grid)
    return (
        size == end + len(bundle.END)
        and source.read_all(parity.grid.size, len(opening)) == opening
        and source.read_all(end, len(bundle.END)) == bundle.END
        and not source.error
        and parity.is_intact(end)
    )


class TapeDownload(NamedTuple):
    size: int
    adler32: int
    is_damaged: bool


def download(store: Store, key: str, target: IO[bytes]) -> TapeDownload:
    """Write the tar file to `target`, healed as far as it has parity. Describe the file as it is stored."""
    source, size, adler32 = SectorReader(partial(store.read, key)), store.stat(key).size, 1
    with TemporaryFile() as stored:

        def read(offset: int, length: int) -> Iterator[bytes]:
            stored.flush()
            for start in range(offset, offset + length, CHUNK_SIZE):
                yield os.pread(stored.fileno(), min(CHUNK_SIZE, offset + length - start), start)

        for chunk in source.chunks(0, size):
            stored.write(chunk)
            adler32 = zlib_ng.adler32(chunk, adler32)
        if not (parity := ParityFile.find(read, key, lambda: size)):
            end = _parity_member_in(stored, key)  # If there is one, the damage is in the parity.
            if source.error and (end is None or source.first_unreadable < end):
                raise source.error
            target.writelines(read(0, size if end is None else end))
            target.write(bundle.END)
            return TapeDownload(size, adler32, end is not None)
        healer = Healer(read, parity)
        target.writelines(healer.read(0, parity.grid.size, strict=False))
        target.write(bundle.END)
        is_sound = not (source.error or healer.has_found_damage) and is_intact(read, key, size, parity)
        return TapeDownload(size, adler32, not is_sound)


def _parity_member_in(file: IO[bytes], key: str) -> int | None:
    """Return the offset of the tar header of the parity."""
    file.seek(0)
    name = parity_key(key).encode() + b"\0"
    blocks = enumerate(iter(partial(file.read, tar.BLOCK), b""))
    return next((number * tar.BLOCK for number, block in blocks if block.startswith(name)), None)
