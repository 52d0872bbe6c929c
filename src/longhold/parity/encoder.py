"""Compute an object's parity file in one pass over the object."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from tempfile import SpooledTemporaryFile, TemporaryFile, gettempdir
from typing import Self

from zlib_ng import zlib_ng

from longhold.errors import DiskFull
from longhold.format import parity
from longhold.format.parity import BLOCK, SECTIONS, ParityGrid
from longhold.parity.reed_solomon import add_products, factors_of
from longhold.stores.base import CHUNK_SIZE
from longhold.util.names import show

_MAX_IN_MEMORY = 49 * 2**20
_PAGE_BYTES = 4 * parity.CHECKSUMS_PER_PAGE
_ZEROS = bytes(CHUNK_SIZE)


class _RowsInMemory:
    def __init__(self, rows: int, row_size: int) -> None:
        self._rows = [bytearray(row_size) for _ in range(rows)]

    def add(self, offset: int, content: bytes, part: slice, factors: bytes) -> None:
        add_products(self._rows, offset, content, factors, part)

    def read(self, row: int, offset: int, size: int) -> bytes:
        return bytes(memoryview(self._rows[row])[offset : offset + size])


class _RowsInFile:
    def __init__(self, rows: int, row_size: int, descriptor: int) -> None:
        self._starts = range(0, rows * row_size, row_size)
        self._descriptor = descriptor
        self._windows = [bytearray(CHUNK_SIZE) for _ in self._starts]
        os.ftruncate(descriptor, rows * row_size)

    def add(self, offset: int, content: bytes, part: slice, factors: bytes) -> None:
        views = [memoryview(window)[: part.stop - part.start] for window in self._windows]
        for view, start in zip(views, self._starts, strict=True):
            os.preadv(self._descriptor, [view], start + offset)
        add_products(self._windows, 0, content, factors, part)
        for view, start in zip(views, self._starts, strict=True):
            done = 0
            while done < len(view):
                done += os.pwrite(self._descriptor, view[done:], start + offset + done)

    def read(self, row: int, offset: int, size: int) -> bytes:
        return os.pread(self._descriptor, size, self._starts[row] + offset)


class ParityEncoder:
    """Takes the bytes of an object through `tapped`. `chunks` then yields its parity file, if it `fits`.

    The grid has to be chosen before the first byte, so the caller must give the size that it expects.
    """

    def __init__(self, key: str, expected_size: int, percent: int, scratch: Path | None) -> None:
        self.size, self.adler32 = 0, 1
        self._signature = parity.signature_of(key)
        self._percent = percent
        self._scratch = str(scratch) if scratch else None
        self._planned = parity.grid_for(max(expected_size, 1), percent)
        self._row_size = self._planned.columns * BLOCK
        self._parity_rows = SECTIONS * self._planned.parity_rows
        self._open_block = b""  # The start of the block whose checksum comes next.
        self._files = ExitStack()

    def __enter__(self) -> Self:
        self._rows: _RowsInMemory | _RowsInFile
        with self._temporary_files():
            self._checksums = self._files.enter_context(SpooledTemporaryFile(4 * 2**20, dir=self._scratch))
            if self._parity_rows * self._row_size <= _MAX_IN_MEMORY:
                self._rows = _RowsInMemory(self._parity_rows, self._row_size)
            else:
                file = self._files.enter_context(TemporaryFile(dir=self._scratch))
                self._rows = _RowsInFile(self._parity_rows, self._row_size, file.fileno())
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    @property
    def grid(self) -> ParityGrid:
        return self._planned._replace(size=self.size)

    @property
    def fits(self) -> bool:
        """Whether the object's size was close enough to the expected size."""
        return parity.is_close_to(self.grid, self._percent)

    def tapped(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            with self._temporary_files():
                self._add_checksums(chunk)
                self._add_parity(chunk)
            self.adler32 = zlib_ng.adler32(chunk, self.adler32)
            yield chunk

    def chunks(self) -> Iterator[bytes]:
        """Yield the parity file. This may be called several times."""
        assert self.fits
        pending = bytearray()
        with self._temporary_files():
            for section in range(SECTIONS):
                for part in chain(self._pages(section), self._parity_of(section), [bytes(self.grid.padding)]):
                    pending += part
                    if len(pending) >= CHUNK_SIZE:
                        yield bytes(pending)
                        pending.clear()
        yield bytes(pending)

    def _add_checksums(self, chunk: bytes) -> None:
        head = min(-len(self._open_block) % BLOCK, len(chunk))
        tail = len(chunk) - (len(chunk) - head) % BLOCK
        checksums, self._open_block = [], self._open_block + chunk[:head]
        if len(self._open_block) == BLOCK:
            checksums, self._open_block = parity.checksums_of(self._open_block), b""
        checksums += parity.checksums_of(memoryview(chunk)[head:tail])
        self._open_block += chunk[tail:]
        self._checksums.write(parity.encode_checksums(checksums))

    def _add_parity(self, chunk: bytes) -> None:
        done = 0
        while done < len(chunk):
            row, offset = divmod(self.size + done, self._row_size)
            part = slice(done, done + min(self._row_size - offset, len(chunk) - done, CHUNK_SIZE))
            if row < parity.MAX_ROWS and not _ZEROS.startswith(memoryview(chunk)[part]):
                self._rows.add(offset, chunk, part, factors_of(row, self._parity_rows))
            done = part.stop
        self.size += done

    def _parity_of(self, section: int) -> Iterator[bytes]:
        grid = self.grid
        for row in range(section * grid.parity_rows, (section + 1) * grid.parity_rows):
            for offset in range(0, grid.row_size, CHUNK_SIZE):
                yield self._rows.read(row, offset, min(CHUNK_SIZE, grid.row_size - offset))

    def _pages(self, section: int) -> Iterator[bytes]:
        grid = self.grid
        self._checksums.seek(4 * (self.size // BLOCK))
        self._checksums.write(parity.encode_checksums(parity.checksums_of(self._open_block)))
        for chunk in self._parity_of(section):
            self._checksums.write(parity.encode_checksums(parity.checksums_of(chunk, grid.block_size)))
        self._checksums.seek(0)
        for page in range(grid.pages):
            offset, checksums = grid.page_offset(section, page), self._checksums.read(_PAGE_BYTES)
            yield parity.encode_page(self._signature, grid, self.adler32, offset, checksums)

    @contextmanager
    def _temporary_files(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DiskFull(
                "cannot write the temporary file for parity data in "
                f"{show(self._scratch or gettempdir())}: {error.strerror}",
                f"That folder needs free space of {self._percent}% of the largest file.",
            ) from error
