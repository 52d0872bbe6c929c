"""Folders. A directory's path is stored once for all its entries, and always ends in a slash."""

import hashlib
from collections.abc import Collection, Iterable

from sqlalchemy import ColumnElement, Connection, bindparam, select, update

from longhold.catalog.prepared import FEW_ROWS, Prepared, insert_all
from longhold.catalog.schema import FOLDER_KEY_LENGTH, folders
from longhold.format.nesting import folders_above
from longhold.util.iterate import batched

_KEY_PREFIX_LENGTH = FOLDER_KEY_LENGTH - hashlib.sha256().digest_size
_LONGEST_NAME = 255
_ID = Prepared(
    select(folders.c.id).where(
        folders.c.holding_id == bindparam("holding"), folders.c.sort_key == bindparam("key")
    )
)
_IDS = select(folders.c.path, folders.c.id).where(
    folders.c.holding_id == bindparam("holding"), folders.c.sort_key.in_(bindparam("keys", expanding=True))
)


def sort_key(folder: bytes) -> bytes:
    """Return a unique key that is short enough for an index. Only very long paths lose their order."""
    return (
        folder
        if len(folder) < FOLDER_KEY_LENGTH
        else folder[:_KEY_PREFIX_LENGTH] + hashlib.sha256(folder).digest()
    )


def keeps_order(folder: bytes) -> bool:
    """Return whether the sort keys of this folder's subfolders contain their whole paths."""
    return len(folder) + _LONGEST_NAME < _KEY_PREFIX_LENGTH


def beneath(
    folder: bytes, after: bytes | None = None, start: bytes | None = None, end: bytes | None = None
) -> ColumnElement[bool]:
    """Return a condition for the folder and its descendants.

    For a very long path the condition may match other folders too, so the caller must check the paths.
    """
    key, (first, last) = folders.c.sort_key, key_range(folder)
    is_far_enough = key > after if after else key >= max(first, start or b"")
    return is_far_enough & (key <= (end or last))


def key_range(folder: bytes) -> tuple[bytes, bytes]:
    """Return the lowest and the highest sort key that the folder and its descendants can have."""
    prefix = folder[:_KEY_PREFIX_LENGTH]
    return prefix, prefix + b"\xff" * FOLDER_KEY_LENGTH


def ids(tx: Connection, holding_id: int, paths: Collection[bytes]) -> dict[bytes, int]:
    if len(paths) <= FEW_ROWS:
        found = {path: _ID.scalar(tx, holding=holding_id, key=sort_key(path)) for path in paths}
        return {path: folder_id for path, folder_id in found.items() if folder_id}
    return {
        path: folder_id
        for keys in batched(map(sort_key, paths), 1000)
        for path, folder_id in tx.execute(_IDS, {"holding": holding_id, "keys": keys})
    }


def ids_beneath(tx: Connection, holding_id: int, top: bytes) -> list[int]:
    query = select(folders.c.id, folders.c.path).where(folders.c.holding_id == holding_id, beneath(top))
    return [folder_id for folder_id, path in tx.execute(query) if path.startswith(top)]


def with_ancestors(paths: Collection[bytes]) -> set[bytes]:
    return {b"/", *(folder + b"/" for folder in folders_above(paths))}


def add(
    tx: Connection, holding_id: int, paths: Collection[bytes], filled: Collection[bytes] = ()
) -> dict[bytes, int]:
    rows = [
        {"holding_id": holding_id, "sort_key": sort_key(path), "path": path, "is_filled": path in filled}
        for path in sorted(paths)
    ]
    insert_all(tx, folders, rows)
    return ids(tx, holding_id, paths)


def note_filled(tx: Connection, folder_ids: Iterable[int]) -> None:
    for batch in batched(folder_ids, 1000):
        tx.execute(
            update(folders).where(folders.c.id.in_(batch), ~folders.c.is_filled).values(is_filled=True)
        )
