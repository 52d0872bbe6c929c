"""The folders that paths imply. The catalog keeps each whole, so their cost is the square of the depth."""

from collections.abc import Collection, Iterable, Iterator
from itertools import accumulate, takewhile

from longhold.util.names import lineage, parent


def folders_above(paths: Iterable[bytes]) -> Iterator[bytes]:
    """Each once, short of the root."""
    seen: set[bytes] = set()
    for folder in set(map(parent, paths)):
        for above in takewhile(lambda one: one not in seen, lineage(folder)):
            seen.add(above)
            yield above


def is_too_deep(paths: Collection[bytes]) -> bool:
    """For the paths of one pack, as a stranger has named them."""
    room = min(16 * sum(map(len, paths)) + 8 * 2**20, 128 * 2**20)
    return any(size > room for size in accumulate(map(len, folders_above(paths))))
