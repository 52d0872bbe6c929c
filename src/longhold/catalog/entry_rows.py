"""Entries as table rows and back. Both ways run once for every file, so they are kept lean."""

from collections.abc import Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, insert

from longhold.catalog.schema import entries
from longhold.model import Entry

_SPARSE, _SHARED = 1, 2

_encode_extras = msgspec.msgpack.Encoder().encode
_decode_extras = msgspec.msgpack.Decoder().decode


def to_row(folder_id: int, name: bytes, version: int, pack: int, entry: Entry) -> tuple[Any, ...]:
    has_extras = entry.target or entry.content_pack or entry.xattrs
    return (
        folder_id,
        name,
        version,
        None,
        pack,
        entry.kind,
        entry.size,
        entry.mode,
        entry.uid,
        entry.gid,
        entry.mtime,
        entry.mtime_nsec,
        entry.ctime_ns,
        entry.inode,
        entry.sha256,
        entry.offset,
        entry.sparse * _SPARSE + entry.shared * _SHARED,
        _encode_extras((entry.target, entry.content_pack, entry.xattrs)) if has_extras else None,
    )


def from_row(folder: bytes, row: Sequence[Any]) -> Entry:
    """`row` begins with all the columns of `entries`."""
    flags, extras = row[16:18]
    target, content_pack, xattrs = _decode_extras(extras) if extras else (None, None, None)
    since, until, pack = row[2:5]
    sparse, shared = flags & _SPARSE != 0, flags & _SHARED != 0
    return Entry(  # type: ignore[call-arg]
        folder + row[1], *row[5:16], sparse, shared, target, content_pack, xattrs, pack, since, until
    )


def insert_rows(tx: Connection, rows: list[tuple[Any, ...]]) -> None:
    if not rows:
        return
    if tx.dialect.positional:
        # Tuples go to the driver as they are, in half the time that dictionaries take.
        tx.exec_driver_sql(str(insert(entries).compile(tx)), rows)
    else:
        tx.execute(insert(entries), [dict(zip(entries.c.keys(), row, strict=True)) for row in rows])
