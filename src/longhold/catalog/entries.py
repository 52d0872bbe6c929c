"""Queries for entries. Lists are paged by key, and each page is read in a transaction of its own."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import (
    BindParameter,
    ColumnElement,
    Connection,
    Select,
    bindparam,
    func,
    or_,
    select,
    true,
    tuple_,
)

from longhold.catalog import folders as folder_table
from longhold.catalog.prepared import Prepared
from longhold.catalog.schema import entries, folders
from longhold.model import Entry
from longhold.util.iterate import batched
from longhold.util.names import as_folder, split

Reading = Callable[[], AbstractContextManager[Connection]]
Place = tuple[bytes, bytes, int]  # An entry's position in the order in which `beneath` yields entries.

PAGE = 2000
NEWEST = 2**31 - 1  # A version number that stands for the newest version.
# A lookup tries every name in every folder of the query, so each query covers only a few folders.
_FOLDERS_PER_LOOKUP = 8
_NAMES_PER_LOOKUP = 1000

_FOLDER = len(entries.c)  # The position of the folder's path in a row of `_WITH_FOLDER`.
_WITH_FOLDER = select(entries, folders.c.path, folders.c.sort_key, folders.c.holding_id).join_from(
    folders, entries, entries.c.folder_id == folders.c.id
)


def _shown_in(version: int | BindParameter[int] | None) -> ColumnElement[bool]:
    if version is None:
        return true()
    return (entries.c.since <= version) & or_(entries.c.until.is_(None), entries.c.until > version)


_NAMED = select(entries).where(
    entries.c.folder_id.in_(bindparam("folders", expanding=True)),
    entries.c.name.in_(bindparam("names", expanding=True)),
)
_NAMED_IN_VERSION = _NAMED.where(_shown_in(bindparam("version")))


def lookup(
    tx: Connection, holding_id: int, version: int | None, paths: Iterable[bytes]
) -> dict[bytes, Entry]:
    """Return the entries that the version has at these paths."""
    names: dict[bytes, set[bytes]] = defaultdict(set)
    for folder, name in map(split, paths):
        names[folder].add(name)
    found = lookup_names(tx, version, folder_table.ids(tx, holding_id, names), names)
    return {entry.path: entry for entry in found}


def history_of(tx: Connection, holding_id: int, path: bytes) -> Iterator[Entry]:
    """Yield the entries that any version has at this path."""
    folder, name = split(path)
    return lookup_names(tx, None, folder_table.ids(tx, holding_id, [folder]), {folder: [name]})


def lookup_names(
    tx: Connection,
    version: int | None,
    folder_ids: Mapping[bytes, int],
    names: Mapping[bytes, Collection[bytes]],
) -> Iterator[Entry]:
    query = _NAMED if version is None else _NAMED_IN_VERSION
    for group in batched((folder for folder in names if folder in folder_ids), _FOLDERS_PER_LOOKUP):
        paths = {folder_ids[folder]: folder for folder in group}
        for batch in batched({name for folder in group for name in names[folder]}, _NAMES_PER_LOOKUP):
            for row in tx.execute(query, {"folders": list(paths), "names": batch, "version": version}).all():
                if row[1] in names[paths[row[0]]]:
                    yield from_row(paths[row[0]], row)


def holdings_that_may_have(
    tx: Connection, holding_ids: Collection[int], paths: Collection[bytes]
) -> list[int]:
    """Return the holdings that have anything at or under one of the paths, and perhaps some others."""
    among = select(folders.c.holding_id).where(folders.c.holding_id.in_(holding_ids)).distinct()
    above, names = map(set, zip(*map(split, paths), strict=True))
    named = among.join(entries, entries.c.folder_id == folders.c.id).where(entries.c.name.in_(names))
    return sorted(
        {
            *tx.scalars(named.where(folders.c.sort_key.in_(list(map(folder_table.sort_key, above))))),
            *tx.scalars(
                among.where(folders.c.sort_key.in_([folder_table.sort_key(as_folder(p)) for p in paths]))
            ),
        }
    )


def place_of(entry: Entry) -> Place:
    folder, name = split(entry.path)
    return folder_table.sort_key(folder), name, entry.since


def beneath(
    reading: Reading,
    holding_id: int,
    version: int | None,
    directory: bytes,
    page: int = PAGE,
    after: Place | None = None,
) -> Iterator[Entry]:
    """Yield all entries under a directory, folder by folder. A version of None means every version."""
    top = as_folder(directory)
    values = {"holding": holding_id, "count": page} | ({} if version is None else {"version": version})
    first, last = folder_table.key_range(top)
    while True:
        query = _page_query(version is not None, bool(after))
        with reading() as tx:
            if after:
                rows = query.rows(tx, **values, folder=after[0], name=after[1], since=after[2])
            else:
                rows = query.rows(tx, **values, first=first, last=last)
        yield from [from_row(row[_FOLDER], row) for row in rows if row[_FOLDER].startswith(top)]
        if len(rows) == page:
            after = rows[-1].sort_key, rows[-1].name, rows[-1].since
        elif after:
            first, after = after[0] + b"\0", None
        else:
            return


@cache
def _page_query(has_version: bool, is_rest_of_folder: bool) -> Prepared:
    order, key = (entries.c.name, entries.c.since), folders.c.sort_key
    query = _WITH_FOLDER.where(
        folders.c.holding_id == bindparam("holding"), _shown_in(bindparam("version") if has_version else None)
    ).limit(bindparam("count"))
    if is_rest_of_folder:
        last = tuple_(*(bindparam(column.name, type_=column.type) for column in order))
        return Prepared(query.where(key == bindparam("folder"), tuple_(*order) > last).order_by(*order))
    return Prepared(query.where(key.between(bindparam("first"), bindparam("last"))).order_by(key, *order))


def children(
    tx: Connection, holding_id: int, version: int, directory: bytes, after: bytes, limit: int
) -> list[Entry]:
    """Return the entries directly in a directory, by name.

    A folder that is only an ancestor of the stored paths gets an entry too.
    """
    top = as_folder(directory)
    own = _WITH_FOLDER.with_only_columns(*entries.c).where(
        folders.c.holding_id == holding_id, folders.c.sort_key == folder_table.sort_key(top)
    )
    rows = tx.execute(
        own.where(_shown_in(version), entries.c.name > after).order_by(entries.c.name).limit(limit)
    )
    found = {row[1]: from_row(top, row) for row in rows.all()}
    for name in _subfolders(tx, holding_id, version, top, after, limit):
        found.setdefault(name, Entry(top + name, "directory"))
    return [found[name] for name in sorted(found)[:limit]]


class FolderChild(NamedTuple):
    name: bytes
    is_folder: bool
    size: int
    mtime: int


def all_children(tx: Connection, holding_id: int, version: int, directory: bytes) -> list[FolderChild]:
    """Return what is needed to sort a whole directory. That is far quicker than reading its entries."""
    top = as_folder(directory)
    own = entries.c.folder_id == folder_table.ids(tx, holding_id, [top]).get(top, 0)
    query = select(entries.c.name, entries.c.kind, entries.c.size, entries.c.mtime).where(
        own, _shown_in(version)
    )
    found = [
        FolderChild(name, kind == "directory", size, mtime)
        for name, kind, size, mtime in tx.execute(query).all()
    ]
    unlisted = _all_subfolders(tx, holding_id, version, top).difference(child.name for child in found)
    return found + [FolderChild(name, True, 0, 0) for name in unlisted]


def _all_subfolders(tx: Connection, holding_id: int, version: int, top: bytes) -> set[bytes]:
    """Read the folders in pages, and after each page skip the rest of the subfolder in which it ends."""
    if not folder_table.keeps_order(top):
        return _subfolders(tx, holding_id, version, top, b"", 0)
    names, key, query = set[bytes](), top, _filled_folders(holding_id, version).limit(100)
    while paths := tx.scalars(query.where(folder_table.beneath(top, key))).all():
        names.update(path[len(top) :].partition(b"/")[0] for path in paths)
        key = top + paths[-1][len(top) :].partition(b"/")[0] + b"0"  # The byte that follows the slash.
    return names


def _filled_folders(holding_id: int, version: int) -> Select[bytes]:
    shows = select(entries.c.since).where(entries.c.folder_id == folders.c.id, _shown_in(version)).exists()
    return (
        select(folders.c.path).where(folders.c.holding_id == holding_id, shows).order_by(folders.c.sort_key)
    )


def _subfolders(
    tx: Connection, holding_id: int, version: int, top: bytes, after: bytes, limit: int
) -> set[bytes]:
    """Return at least the first `limit` subfolders that are not empty, with one query for each."""
    query = _filled_folders(holding_id, version)
    if not folder_table.keeps_order(top):
        paths = (path for path in tx.scalars(query.where(folder_table.beneath(top))) if path.startswith(top))
        return {name for path in paths if (name := path[len(top) :].partition(b"/")[0]) > after}
    names, key = set[bytes](), top + after
    while len(names) < limit and (path := tx.scalar(query.where(folder_table.beneath(top, key)).limit(1))):
        name = path[len(top) :].partition(b"/")[0]
        names |= {name} if name > after else set()
        key = top + name + b"0"  # The byte that follows the slash.
    if len(names) == limit:
        # The folder "a/" sorts after "a-b/", but the name "a" sorts before "a-b".
        shorter = (name[:cut] for cut in range(1, len(name)) if name[cut] < ord("/") and name[:cut] > after)
        names |= {
            prefix
            for prefix in shorter
            if tx.scalar(query.where(folder_table.beneath(top + prefix + b"/")).limit(1))
        }
    return names


def exists(reading: Reading, holding_id: int, version: int | None, path: bytes) -> bool:
    """Return whether the version has anything at the path or under it."""
    with reading() as tx:
        if lookup(tx, holding_id, version, [path]):
            return True
    return next(beneath(reading, holding_id, version, path, page=1), None) is not None


def existing(tx: Connection, holding_id: int, version: int, paths: Collection[bytes]) -> set[bytes]:
    """Return the paths at or under which the version has anything."""
    found = set(lookup(tx, holding_id, version, paths))
    others = folder_table.ids(tx, holding_id, [as_folder(path) for path in paths if path not in found])
    return found | {
        folder[:-1] for folder in others if exists(lambda: nullcontext(tx), holding_id, version, folder[:-1])
    }


def count_files(tx: Connection, holding_id: int, version: int, directory: bytes) -> int:
    within = folders.c.holding_id == holding_id, folder_table.beneath(as_folder(directory))
    query = _WITH_FOLDER.with_only_columns(func.count()).where(*within, entries.c.kind == "file")
    return tx.execute(query.where(_shown_in(version))).scalar_one()


_SPARSE, _SHARED, _REUSED = 1, 2, 4


class _Extras(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """A new field must come last."""

    target: bytes | None = None
    content_pack: int | None = None
    xattrs: dict[bytes, bytes] | None = None
    format: str | None = None
    checksums: tuple[str, ...] = ()
    link_group: int = 0
    sample: int | None = None


_encode_extras = msgspec.msgpack.Encoder().encode
_decode_extras = msgspec.msgpack.Decoder(_Extras).decode
_extras = attrgetter(*_Extras.__struct_fields__)
_NO_EXTRAS = _Extras()


def extras_of(entry: Entry) -> bytes | None:
    has_details = entry.target or entry.xattrs or entry.format or entry.checksums
    if has_details or entry.content_pack or entry.link_group or entry.sample is not None:
        return _encode_extras(_Extras(*_extras(entry)))
    return None


def to_row(folder_id: int, name: bytes, version: int, pack: int, entry: Entry) -> tuple[Any, ...]:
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
        entry.sparse * _SPARSE + entry.shared * _SHARED + entry.reused * _REUSED,
        extras_of(entry),
        entry.content_pack,
    )


def from_row(folder: bytes, row: Sequence[Any]) -> Entry:
    """Return the entry for a row that begins with all the columns of `entries`."""
    flags, encoded = row[16:18]
    extras = _decode_extras(encoded) if encoded else _NO_EXTRAS
    since, until, pack = row[2:5]
    return Entry(  # type: ignore[call-arg]
        folder + row[1],
        *row[5:16],
        flags & _SPARSE != 0,
        flags & _SHARED != 0,
        extras.target,
        extras.content_pack,
        extras.xattrs,
        pack,
        since,
        until,
        extras.format,
        extras.checksums,
        flags & _REUSED != 0,
        extras.link_group,
        extras.sample,
    )
