"""Damage of the kinds that parity promises to heal."""

from longhold.errors import StoreError
from longhold.stores.wrapper import StoreWrapper
from tests.support import faults

SECTOR = 4096
KINDS = ("wrong sectors", "unreadable sectors", "run", "tail")


def within_promise(content, kind, rng):
    """Return the damaged content, and the ranges of it that give an I/O error."""
    size, share = len(content), max(len(content) // 100, 1)
    if kind == "tail":
        return content[:-share], []
    if kind == "run":
        start = rng.randrange(size - share + 1)
        ranges = [range(start, start + share)]
    else:
        starts = range(0, size, SECTOR)
        ranges = [
            range(start, min(start + SECTOR, size)) for start in rng.sample(starts, min(2, len(starts)))
        ]
    if kind == "unreadable sectors":
        return content, ranges
    for bad in ranges:
        content = content[: bad.start] + _inverted(content[bad.start : bad.stop]) + content[bad.stop :]
    return content, []


def _inverted(content):
    return content.translate(bytes(range(255, -1, -1)))


class Disk:
    """Damages the files of a folder store. As a `wrap_store`, it gives I/O errors until a rewrite."""

    def __init__(self):
        self.unreadable = {}

    def __call__(self, store):
        return _WithBadSectors(store, self.unreadable)

    def damage(self, store, path, kind, rng):
        content, self.unreadable[str(path.relative_to(store))] = within_promise(path.read_bytes(), kind, rng)
        faults.damage(path, lambda _: content)


class _WithBadSectors(StoreWrapper):
    def __init__(self, inner, unreadable):
        super().__init__(inner)
        self._unreadable = unreadable

    def read(self, key, offset=0, size=None):
        for chunk in self.inner.read(key, offset, size):
            if any(
                offset < bad.stop and bad.start < offset + len(chunk) for bad in self._unreadable.get(key, ())
            ):
                raise StoreError(f"the store '{self.name}' cannot read {key}: Input/output error")
            offset += len(chunk)
            yield chunk

    def replace(self, key, chunks, max_size):
        self.inner.replace(key, chunks, max_size)
        self._unreadable.pop(key, None)
