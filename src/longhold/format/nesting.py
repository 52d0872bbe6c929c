"""The folders that paths imply. The catalog stores each full path, so the cost is the depth squared."""

from collections.abc import Collection, Iterable, Iterator
from itertools import accumulate, takewhile

from longhold.util.names import lineage, parent


def folders_above(paths: Iterable[bytes]) -> Iterator[bytes]:
    """Yield each ancestor of the paths once, except the root."""
    seen: set[bytes] = set()
    for folder in set(map(parent, paths)):
        for above in takewhile(lambda path: path not in seen, lineage(folder)):
            seen.add(above)
            yield above


def is_too_deep(paths: Collection[bytes]) -> bool:
    """Return whether one pack's untrusted paths imply so many folders that they would flood the catalog."""
    room = min(16 * sum(map(len, paths)) + 8 * 2**20, 128 * 2**20)
    return any(size > room for size in accumulate(map(len, folders_above(paths))))
