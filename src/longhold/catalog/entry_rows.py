"""Convert entries to table rows and back. Both functions run once for every file, so they must be fast."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import msgspec

from longhold.model import Entry

_SPARSE, _SHARED = 1, 2

_encode_extras = msgspec.msgpack.Encoder().encode
_decode_extras = msgspec.msgpack.Decoder(tuple[Any, Any, Any, Any, tuple[str, ...]]).decode
_extras = attrgetter("target", "content_pack", "xattrs", "format", "checksums")
_NO_EXTRAS = _extras(Entry(b"", "file"))


def to_row(folder_id: int, name: bytes, version: int, pack: int, entry: Entry) -> tuple[Any, ...]:
    has_extras = entry.target or entry.content_pack or entry.xattrs or entry.format or entry.checksums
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
        _encode_extras(_extras(entry)) if has_extras else None,
    )


def from_row(folder: bytes, row: Sequence[Any]) -> Entry:
    """Return the entry for a row that begins with all the columns of `entries`."""
    flags, extras = row[16:18]
    target, content_pack, xattrs, format_id, checksums = _decode_extras(extras) if extras else _NO_EXTRAS
    since, until, pack = row[2:5]
    sparse, shared = flags & _SPARSE != 0, flags & _SHARED != 0
    return Entry(  # type: ignore[call-arg]
        folder + row[1],
        *row[5:16],
        sparse,
        shared,
        target,
        content_pack,
        xattrs,
        pack,
        since,
        until,
        format_id,
        checksums,
    )
