"""Read a parity file. Any part of it may be damaged, so each page and block is checked before it is used."""

from collections.abc import Callable
from functools import lru_cache, partial

from longhold.format import parity
from longhold.format.parity import BLOCK, CHECKSUMS_PER_PAGE, SECTIONS, ChecksumPage
from longhold.parity.sectors import Read, SectorReader
from longhold.stores.base import CHUNK_SIZE


class ParityFile:
    def __init__(self, source: SectorReader, signature: bytes, start: int, any_page: ChecksumPage) -> None:
        self.grid, self.adler32 = any_page.grid, any_page.adler32
        self.start = start  # Where the file begins in its source.
        self._source = source
        # A cache of a method would be a reference cycle, and would keep the pages after this object's use.
        self._page = lru_cache(maxsize=64)(partial(_read_page, source, signature, start, any_page))

    @classmethod
    def find(cls, read: Read, key: str, end: Callable[[], int], start: int = 0) -> "ParityFile | None":
        """Return the parity of the object with this key, or None if no page of it lies after `start`.

        `end` gives the size of the source, which is needed only if the file does not begin at `start`.
        """
        source, signature = SectorReader(read), parity.signature_of(key)
        if page := parity.decode_page(signature, source.read_all(start, BLOCK)):
            return cls(source, signature, start - page.offset, page) if page.offset <= start else None
        for offset in range(start, end(), CHUNK_SIZE):
            window, place = source.read_all(offset, CHUNK_SIZE + BLOCK), -1
            while (place := window.find(signature, place + 1)) >= 0:
                page = parity.decode_page(signature, window[place : place + BLOCK])
                if page and page.offset <= offset + place:
                    return cls(source, signature, offset + place - page.offset, page)
        return None

    def describes(self, size: int, adler32: int) -> bool:
        return (self.grid.size, self.adler32) == (size, adler32)

    def checksums(self, first: int, count: int) -> list[int | None]:
        """Return the checksums of these blocks of the object, with None for each one that is lost."""
        found = self._checksums(0, first, count)
        if None in found:
            second = self._checksums(1, first, count)
            found = [other if own is None else own for own, other in zip(found, second, strict=True)]
        return found

    def parity_blocks(self, row: int, column: int, count: int) -> list[bytes | None]:
        """Return blocks of a parity row, with None for each one that is damaged."""
        grid, (section, own_row) = self.grid, divmod(row, self.grid.parity_rows)
        content = self._source.read_all(self.start + grid.parity_offset(row, column), count * grid.block_size)
        wanted = self._checksums(section, grid.blocks + own_row * grid.columns + column, count)
        found, size = parity.checksums_of(content, grid.block_size), grid.block_size
        return [
            content[place * size : (place + 1) * size] if found[place] == wanted[place] else None
            for place in range(count)
        ]

    def is_intact(self, end: int, advance: Callable[[int], None] = lambda _: None) -> bool:
        """Read the whole file, which ends at this offset of its source, and return whether it is right."""
        grid, step = self.grid, CHUNK_SIZE // BLOCK
        if end != self.start + grid.file_size:
            return False
        for section in range(SECTIONS):
            padding = self.start + (section + 1) * grid.section_size - grid.padding
            if self._source.read_all(padding, grid.padding) != bytes(grid.padding):
                return False
            if not all(self._page(section, page) for page in range(grid.pages)):
                return False
        for row in range(SECTIONS * grid.parity_rows):
            for column in range(0, grid.columns, step):
                advance(0)
                if None in self.parity_blocks(row, column, min(step, grid.columns - column)):
                    return False
        return not self._source.error

    def _checksums(self, section: int, first: int, count: int) -> list[int | None]:
        found: list[int | None] = []
        while len(found) < count:
            number, place = divmod(first + len(found), CHECKSUMS_PER_PAGE)
            wanted = min(count - len(found), CHECKSUMS_PER_PAGE - place)
            page = self._page(section, number)
            found += page.checksums[place : place + wanted] if page else [None] * wanted
        return found


def _read_page(
    source: SectorReader, signature: bytes, start: int, any_page: ChecksumPage, section: int, number: int
) -> ChecksumPage | None:
    offset = any_page.grid.page_offset(section, number)
    page = parity.decode_page(signature, source.read_all(start + offset, BLOCK))
    is_ours = page and (page.grid, page.adler32, page.offset) == (any_page.grid, any_page.adler32, offset)
    return page if is_ours else None
