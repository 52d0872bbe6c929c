# Start of heal.py
"""Heal a damaged file of a store. Usage: heal.py FILE PARITY_FILE HEALED_FILE"""

import os
import struct
import sys
from hashlib import sha256
from itertools import product
from typing import Any
from zlib import crc32

POWERS = [1]  # Of 2, in the field GF(256).
while len(POWERS) < 255:
    POWERS.append(POWERS[-1] << 1 ^ 0x11D * (POWERS[-1] >> 7))
LOGS = {value: log for log, value in enumerate(POWERS)}
TIMES = [bytes(a and b and POWERS[(LOGS[a] + LOGS[b]) % 255] for b in range(256)) for a in range(256)]


def add(total: bytes, block: bytes, factor: int) -> bytes:
    """Return total + block * factor."""
    result = int.from_bytes(total, "little") ^ int.from_bytes(block.translate(TIMES[factor]), "little")
    return result.to_bytes(len(total), "little")


def inverse(value: int) -> int:
    return POWERS[-LOGS[value]]


def read(file: int, offset: int, size: int) -> bytes:
    try:
        return os.pread(file, size, offset).ljust(size, b"\0")
    except OSError:
        return bytes(size)


def read_checksums(file: int, path: str) -> Any:
    """Return the layout, and the checksums by section and number. The file's last valid page decides."""
    names = os.fsencode(os.path.abspath(path)).split(b"/")  # The last ones are the path in the store.
    signatures = [b"LHPARITY" + sha256(b"/".join(names[-n:])).digest()[:16] for n in (1, 2, 3)]
    pages = []
    for offset in range(0, os.fstat(file).st_size, 512):
        if read(file, offset, 24) in signatures:
            page = read(file, offset, 4096)
            size, _, columns, rows, place = struct.unpack(">QIIII", page[24:48])
            count = -(-size // 4096) + rows * columns
            table = -(-count // 1011) * 52 + 4 * count
            length = -(-(table + rows * columns * min(size, 4096)) // 4096) or 1
            first = place % length * 1011
            end = 48 + 4 * min(count - first, 1011)
            if end > 48 and page[end : end + 4] == struct.pack(">I", crc32(page[:end])):
                layout = size, columns, rows, table, length * 4096, offset - place * 4096
                pages.append((layout, place // length, first, page[48:end]))
    if not pages:
        sys.exit("No parity for this file was found. FILE must end with the file's path in the store.")
    checksums = {
        (section, first + place): checksum
        for layout, section, first, values in pages
        if layout == pages[-1][0]
        for place, (checksum,) in enumerate(struct.iter_unpack(">I", values))
    }
    return pages[-1][0], checksums


def main(path: str, parity_path: str, healed_path: str) -> None:
    damaged, parity = os.open(path, os.O_RDONLY), os.open(parity_path, os.O_RDONLY)
    (size, columns, rows, table, section_size, start), checksums = read_checksums(parity, path)
    healed = os.open(healed_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    width, lost = min(size, 4096), 0
    for column in range(columns):
        blocks, bad = {}, []
        for row, offset in enumerate(range(column * 4096, size, columns * 4096)):
            number, blocks[row] = offset // 4096, read(damaged, offset, min(4096, size - offset))
            if checksums.get((0, number), checksums.get((1, number))) not in (None, crc32(blocks[row])):
                bad.append(row)
        # Each good parity block gives an equation: the factors of the bad blocks, followed by their sum.
        equations = []
        for section, own in product(range(2), range(rows if bad else 0)):
            place = own * columns + column
            total = read(parity, start + section * section_size + table + place * width, width)
            if crc32(total) == checksums.get((section, -(-size // 4096) + place)):
                factors = [inverse((section * rows + own) ^ (row + 4)) for row in blocks]
                for row in set(blocks).difference(bad):
                    total = add(total, blocks[row], factors[row])
                equations.append(bytes(factors[row] for row in bad) + total)
        if len(equations) < len(bad):
            lost, bad = lost + len(bad), []
        for step in range(len(bad)):  # Gauss-Jordan elimination.
            pivot = equations[step].translate(TIMES[inverse(equations[step][step])])
            equations = [add(equation, pivot, equation[step]) for equation in equations]
            equations[step] = pivot
        for step, row in enumerate(bad):
            blocks[row] = equations[step][len(bad) :][: len(blocks[row])]
        for row, block in blocks.items():
            os.pwrite(healed, block, (row * columns + column) * 4096)
    if start:  # The parity was the last member of a tar file, which needs its end again.
        os.pwrite(healed, bytes(1024), size)
    if lost:
        sys.exit(f"{lost} blocks could not be healed.")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    if os.path.lexists(sys.argv[3]):
        sys.exit(f"{sys.argv[3]} exists already. Choose a new name for the healed file.")
    main(*sys.argv[1:])
# End of heal.py
