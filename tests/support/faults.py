"""Small stores that misbehave, and damage done to a store from outside."""

import os
import threading
from contextlib import closing
from pathlib import Path

from longhold.catalog import Catalog, schema
from longhold.config.settings import CatalogSettings
from longhold.stores.wrapper import StoreWrapper
from tests.support.waiting import PATIENCE

TWO_STORES = """
[stores.one]
kind = "directory"
path = "store"
[stores.two]
kind = "directory"
path = "second"
"""
SMALL_PACKS = "[packs]\nmax_entries = 3\n"


class Watched(StoreWrapper):
    """Calls `hook(event, key)` before each operation, and after each chunk of a write and its end."""

    def __init__(self, inner, hook):
        super().__init__(inner)
        self._hook = hook

    def write(self, key, chunks, max_size):
        self._send(self.inner.write, key, chunks, max_size)

    def replace(self, key, chunks, max_size):
        self._send(self.inner.replace, key, chunks, max_size)

    def _send(self, send, key, chunks, max_size):
        def watched():
            for chunk in chunks:
                yield chunk
                self._hook("chunk", key)

        self._hook("write", key)
        send(key, watched(), max_size)
        self._hook("written", key)

    def read(self, key, offset=0, size=None):
        self._hook("read", key)
        yield from self.inner.read(key, offset, size)

    def list(self, folder, after=""):
        self._hook("list", folder)
        yield from self.inner.list(folder, after)

    def stat(self, key):
        self._hook("stat", key)
        return self.inner.stat(key)

    def delete(self, key):
        self._hook("delete", key)
        self.inner.delete(key)

    def create(self):
        self._hook("create", "")
        self.inner.create()


def on(event, action, prefix="packs/"):
    """Return a `wrap_store` that calls `action()` at each such event."""
    return lambda store: Watched(
        store, lambda seen, key: seen == event and key.startswith(prefix) and action()
    )


def failing(error, times, after=0):
    """Return an action that passes `after` times, and then raises `times` times."""
    outcomes = iter([None] * after + [error] * times)

    def action():
        if outcome := next(outcomes, None):
            raise outcome

    return action


class Gate:
    """An action that passes `after` times, then holds its thread until the test opens it."""

    def __init__(self, after=0):
        self._passes = after
        self._reached, self._opened = threading.Event(), threading.Event()

    def __call__(self):
        self._passes -= 1
        if self._passes == -1:
            self._reached.set()
            assert self._opened.wait(PATIENCE)

    def wait(self):
        assert self._reached.wait(PATIENCE)

    def open(self):
        self._opened.set()


class Corrupting(StoreWrapper):
    """Alters `content` on its way to the store, in the first `times` objects that hold it."""

    def __init__(self, inner, content, times):
        super().__init__(inner)
        self._content, self._times = content, times

    def write(self, key, chunks, max_size):
        whole = b"".join(chunks)
        if self._times and self._content in whole:
            self._times -= 1
            whole = whole.replace(self._content, self._content[::-1])
        self.inner.write(key, [whole], max_size)


def packs_in(store):
    return sorted(Path(store).glob("packs/*/*.tar"))


def records_in(store):
    return sorted(Path(store).glob("records/*/*.json"))


def pack_with(store, content):
    (found,) = [pack for pack in packs_in(store) if content in pack.read_bytes()]
    return found


def rewrite(path, change):
    """Change an object beyond the reach of its parity."""
    unprotect(path)
    damage(path, change)


def damage(path, change):
    content, before = change(path.read_bytes()), path.stat()
    path.unlink()
    path.write_bytes(content)
    os.chown(path, before.st_uid, before.st_gid)  # A server may have to change its mode.


def parity_of(path):
    """Return the parity file of a pack or a record, or None for any other file."""
    store = path.parents[2]
    return (
        store / "parity" / f"{path.relative_to(store)}.parity"
        if path.parents[1].name in ("packs", "records")
        else None
    )


def unprotect(path):
    """Remove an object's parity file, so that damage to the object cannot be healed."""
    if parity := parity_of(path):
        parity.unlink(missing_ok=True)


def flip_at(path, position):
    rewrite(path, lambda old: old[:position] + bytes([old[position] ^ 1]) + old[position + 1 :])


def rot(store, content):
    """Flip one bit in the middle of `content`, in the one pack that has it."""
    pack = pack_with(store, content)
    flip_at(pack, pack.read_bytes().index(content) + len(content) // 2)
    return pack


def lose_catalog(home):
    for file in Path(home).glob("catalog.db*"):
        file.unlink()
    if url := os.environ.get("LONGHOLD_CATALOG_URL"):
        with closing(Catalog(CatalogSettings(url=url), home)) as catalog, catalog.writing() as tx:
            for table in reversed(schema.metadata.sorted_tables):
                tx.execute(table.update().values(id=None) if table is schema.archive else table.delete())
