"""Give each file and folder an inode number, which keeps its meaning for as long as the mount lasts.

The kernel may ask about any number that it has seen, and a `find` shows it millions. The table is therefore
in a temporary file, which has no name and vanishes with the process.
"""

import sqlite3
import threading
from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from longhold.model import Entry

ROOT = 1


class MountNode(msgspec.Struct, array_like=True, gc=False):
    """A file, link or folder in the mount."""

    role: Literal["root", "holding", "versions", "latest", "archived"]
    entry: Entry
    holding: int = 0
    version: int = 0
    name_count: int = 1  # The number of hard links.


NamedNode = tuple[bytes, MountNode]  # A node with its name in a folder.

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(MountNode).decode
_decode_page = msgspec.msgpack.Decoder(list[NamedNode]).decode

# Most files that are listed are never opened. A page of new names is therefore saved as one row of `pages`,
# and its nodes move into `nodes` only when one of them is needed. `folders` tells which names are new.
_SCHEMA = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE nodes (inode INTEGER PRIMARY KEY, key BLOB UNIQUE, parent, node);
    CREATE TABLE pages (first_inode INTEGER PRIMARY KEY, parent, children);
    CREATE INDEX pages_by_parent ON pages (parent);
    CREATE TABLE folders (inode INTEGER PRIMARY KEY, highest_name);
"""


class InodeTable:
    def __init__(self, root: MountNode) -> None:
        self._lock = threading.Lock()
        self._next = ROOT + 1
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(_SCHEMA)
        self._save(ROOT, [ROOT], [(b"", root)])

    def node(self, inode: int) -> MountNode:
        return _decode(self._row(inode)[1])

    def parent(self, inode: int) -> int:
        return self._row(inode)[0]

    def add(self, parent: int, children: Sequence[NamedNode]) -> Sequence[int]:
        """Return the numbers of the children, and save their present state."""
        if not children:
            return []
        names = [name for name, _ in children]
        with self._lock:
            highest = self._value("SELECT highest_name FROM folders WHERE inode = ?", parent) or b""
            self._db.execute("REPLACE INTO folders VALUES (?, ?)", (parent, max(highest, *names)))
            if min(names) > highest and all(node.name_count == 1 for _, node in children):
                first, self._next = self._next, self._next + len(children)
                self._db.execute("INSERT INTO pages VALUES (?, ?, ?)", (first, parent, _encode(children)))
                return range(first, self._next)
            while page := self._value("SELECT first_inode FROM pages WHERE parent = ? LIMIT 1", parent):
                self._unpack(page)
            inodes = self._numbers([_key(parent, *child) for child in children])
            self._save(parent, inodes, children)
            return inodes

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _numbers(self, keys: list[bytes]) -> list[int]:
        query = f"SELECT key, inode FROM nodes WHERE key IN ({','.join('?' * len(keys))})"
        known = dict(self._db.execute(query, keys))
        for key in keys:
            if key not in known:
                known[key], self._next = self._next, self._next + 1
        return [known[key] for key in keys]

    def _row(self, inode: int) -> tuple[int, bytes]:
        query = "SELECT parent, node FROM nodes WHERE inode = ?"
        with self._lock:
            if not (row := self._db.execute(query, (inode,)).fetchone()):
                self._unpack(self._value("SELECT max(first_inode) FROM pages WHERE first_inode <= ?", inode))
                row = self._db.execute(query, (inode,)).fetchone()
        return row[0], row[1]

    def _unpack(self, first: int) -> None:
        query = "SELECT parent, children FROM pages WHERE first_inode = ?"
        parent, encoded = self._db.execute(query, (first,)).fetchone()
        children = _decode_page(encoded)
        self._save(parent, range(first, first + len(children)), children)
        self._db.execute("DELETE FROM pages WHERE first_inode = ?", (first,))

    def _save(self, parent: int, inodes: Sequence[int], children: Sequence[NamedNode]) -> None:
        rows = [
            (inode, _key(parent, name, node), parent, _encode(node))
            for inode, (name, node) in zip(inodes, children, strict=True)
        ]
        self._db.executemany("REPLACE INTO nodes VALUES (?, ?, ?, ?)", rows)

    def _value(self, query: str, parameter: int) -> Any:
        row = self._db.execute(query, (parameter,)).fetchone()
        return row[0] if row else None


def _key(parent: int, name: bytes, node: MountNode) -> bytes:
    """Return what identifies a node. The content is part of it, because the kernel caches data by inode."""
    entry = node.entry
    if node.name_count > 1:
        return _encode((node.holding, node.version, entry.link_key, entry.sha256))
    return _encode((parent, name, node.holding, entry.sha256 or entry.target))
