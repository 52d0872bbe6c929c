"""Read an object through its parity: check each block, and reconstruct the bad ones."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from longhold.errors import Damaged
from longhold.format.parity import BLOCK, SECTIONS, checksums_of
from longhold.parity.parity_file import ParityFile
from longhold.parity.reed_solomon import add_products, factors_of, solve
from longhold.parity.sectors import Read, SectorReader

# Returns the bytes that another copy has for a range, given its offset and the bytes that are there now.
Substitute = Callable[[int, bytes], bytes]


class Healer:
    """Memory use does not depend on the object's size, because at most one chunk is healed at a time."""

    def __init__(
        self,
        read: Read,
        parity: ParityFile,
        substitutes: Sequence[Substitute] = (),
        advance: Callable[[int], None] = lambda _: None,
    ) -> None:
        self.has_healed = False  # Whether any byte that was given differs from the stored one.
        self.has_found_damage = False  # In any block that was read, and even if it could not be healed.
        self.source = SectorReader(read)
        self._parity = parity
        self._grid = parity.grid
        self._advance = advance
        # Other copies may be slow to read, so they are used only when the parity is not enough.
        self._substitutes: Sequence[Substitute] = ()
        self._unused_substitutes = substitutes
        self._hopeless: set[int] = set()  # The columns that have more bad blocks than parity blocks.

    def read(self, offset: int, size: int, strict: bool = True) -> Iterator[bytes]:
        """Yield a range of the object, and raise `Damaged` before any block that cannot be healed.

        Without `strict`, such a block is given as it is, so the caller must check the result itself.
        """
        end = min(offset + size, self._grid.size)
        position = offset - offset % BLOCK
        for stored in self.source.chunks(position, min(end + -end % BLOCK, self._grid.size) - position):
            wanted = slice(max(offset - position, 0), end - position)
            healed, is_whole = self._healed(position // BLOCK, stored)
            if strict and not is_whole:
                raise Damaged("the stored data has more damage than its parity data can repair")
            self.has_healed |= healed is not stored and healed[wanted] != stored[wanted]
            yield healed[wanted]
            position += len(stored)

    def _healed(self, first: int, stored: bytes) -> tuple[bytes, bool]:
        """Return the best content for the blocks from `first` on, and whether all of it is right."""
        checksums = self._parity.checksums(first, -(-len(stored) // BLOCK))
        content, bad = self._best_of_copies(first, stored, checksums)
        if not bad:
            return content, None not in checksums
        result, left = bytearray(content), len(bad)
        for run in _runs([first + place for place in bad], self._grid.columns):
            for number, block in self._reconstruct(run):
                start = (number - first) * BLOCK
                if checksums_of(block := block[: len(stored) - start]) == [checksums[number - first]]:
                    result[start : start + BLOCK], left = block, left - 1
        if left and self._unused_substitutes:
            self._substitutes, self._unused_substitutes = self._unused_substitutes, ()
            self._hopeless.clear()
            return self._healed(first, stored)
        return bytes(result), not left and None not in checksums

    def _best_of_copies(
        self, first: int, content: bytes, checksums: Sequence[int | None]
    ) -> tuple[bytes, list[int]]:
        """Replace the bad blocks by those of other copies. Also return the places of those still bad."""
        found = checksums_of(content)
        if found == checksums:
            return content, []
        self.has_found_damage = True
        bad = [place for place, wanted in enumerate(checksums) if wanted not in (None, found[place])]
        for substitute in self._substitutes:
            if bad:
                theirs, result = substitute(first * BLOCK, content), bytearray(content)
                found = checksums_of(theirs)
                for start in (place * BLOCK for place in bad if found[place] == checksums[place]):
                    result[start : start + BLOCK] = theirs[start : start + BLOCK]
                content, bad = bytes(result), [place for place in bad if found[place] != checksums[place]]
        return content, bad

    def _reconstruct(self, run: list[int]) -> Iterator[tuple[int, bytes]]:
        """Yield what the parity gives for consecutive bad blocks of one row, each with its number."""
        grid, (own_row, column) = self._grid, divmod(run[0], self._grid.columns)
        columns, size = range(column, column + len(run)), grid.block_size
        if self._hopeless.issuperset(columns):
            return
        parity = [
            self._parity.parity_blocks(row, column, len(run)) for row in range(SECTIONS * grid.parity_rows)
        ]
        remainders = [bytearray(b"".join(block or bytes(size) for block in row)) for row in parity]
        usable = [[row for row, blocks in enumerate(parity) if blocks[place]] for place in range(len(run))]
        lost: list[list[int]] = [[] for _ in run]
        for row in range(grid.rows):
            self._advance(0)
            good, bad = self._good_blocks(row * grid.columns + column, len(run))
            add_products(remainders, 0, good, factors_of(row, len(remainders)))
            for place in bad:
                lost[place].append(row)
                if len(lost[place]) > len(usable[place]):
                    self._hopeless.add(columns[place])
            if self._hopeless.issuperset(columns):
                return
        for place, number in enumerate(run):
            if columns[place] not in self._hopeless and own_row in lost[place]:
                own = {
                    row: bytes(remainders[row][place * size : (place + 1) * size]) for row in usable[place]
                }
                yield number, solve(own_row, lost[place], own)
            elif columns[place] not in self._hopeless:  # The block was right on a second read.
                yield number, self._good_blocks(number, 1)[0]

    def _good_blocks(self, first: int, count: int) -> tuple[bytes, list[int]]:
        """Return these blocks with zeros in place of the bad ones, and the places of the bad ones."""
        size = max(min(count * BLOCK, self._grid.size - first * BLOCK), 0)
        checksums = self._parity.checksums(first, -(-size // BLOCK))
        content, bad = self._best_of_copies(first, self.source.read_all(first * BLOCK, size), checksums)
        if not bad:
            return content, []
        result = bytearray(content)
        for start in (place * BLOCK for place in bad):
            result[start : start + BLOCK] = bytes(min(BLOCK, size - start))
        return bytes(result), bad


def _runs(numbers: list[int], columns: int) -> Iterator[list[int]]:
    """Split block numbers into runs of consecutive blocks in one row."""
    for _, run in groupby(enumerate(numbers), lambda pair: (pair[1] - pair[0], pair[1] // columns)):
        yield [number for _, number in run]
