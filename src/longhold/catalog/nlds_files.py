"""The files that were imported from NLDS: where NLDS has their bytes, and what their first read has shown."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from msgspec.structs import replace
from sqlalchemy import Connection, Table, bindparam, delete, func, insert, select, union, update

from longhold.catalog import pack_contents, schema, totals, trash
from longhold.catalog.entries import from_row, lookup
from longhold.catalog.schema import entries, nlds_files, nlds_places, packs, versions
from longhold.catalog.sql_helpers import Among, insert_rows, only
from longhold.format.records import NldsFilesPlaced, NldsFilesRead, NldsPlace
from longhold.model import NLDS_OFFSET, Entry
from longhold.model.nlds import Unconverted
from longhold.util.iterate import batched

DISAGREES = -1  # The `tar_offset` of a file that differs from its member in a tar without a checksum.

TarState = Literal["unchecked", "sound", "damaged"]

_TABLES = (entries, schema.trash)
_BUCKETS, _TARS = nlds_places.alias(), nlds_places.alias()
_FILES = select(
    *(nlds_files.c.id, _BUCKETS.c.address, _TARS.c.address, _TARS.c.adler32, _TARS.c.state),
    *(nlds_files.c.tar_offset, nlds_files.c.size, nlds_files.c.sha256, nlds_files.c.transaction_key),
).select_from(
    nlds_files.outerjoin(_BUCKETS, _BUCKETS.c.id == nlds_files.c.bucket).outerjoin(
        _TARS, _TARS.c.id == nlds_files.c.tar
    )
)
_THIS_FILE = nlds_files.c.id == bindparam("file")


class NldsFile(NamedTuple):
    id: int
    bucket: str | None = None
    tar: str | None = None
    adler32: int | None = None
    tar_state: TarState | None = None
    tar_offset: int | None = None  # It is set once a check of the tar has found the file.
    size: int | None = None  # This and the checksum are set by the first read.
    sha256: bytes | None = None
    transaction_key: int | None = None


def by_ids(tx: Connection, ids: Collection[int]) -> dict[int, NldsFile]:
    rows = (
        row for batch in batched(ids, 900) for row in tx.execute(_FILES.where(nlds_files.c.id.in_(batch)))
    )
    return {
        id: NldsFile(id, bucket and bucket.decode(), tar and tar.decode(), *rest)
        for id, bucket, tar, *rest in rows
    }


def apply_places(tx: Connection, holding_id: int, change: NldsFilesPlaced) -> None:
    for place in change.places:
        bucket, tar = _add_addresses(tx, place)
        known = by_ids(tx, place.files)
        new = [
            (id, holding_id, key_of(change.transaction), bucket, tar, None, None, None)
            for id in place.files
            if id not in known
        ]
        insert_rows(tx, nlds_files, new)
        changes = [
            {
                "file": id,
                "bucket": bucket,
                "tar": tar,
                "tar_offset": old.tar_offset if old.tar == place.tar else None,
            }
            for id, old in known.items()
        ]
        if changes:
            tx.execute(update(nlds_files).where(_THIS_FILE), changes)


def _add_addresses(tx: Connection, place: NldsPlace) -> tuple[int | None, int | None]:
    """A tar that is named for more files must be checked again, because the check finds their members."""
    for address, adler32 in ((place.bucket, None), (place.tar, place.adler32)):
        if address:
            tx.execute(delete(nlds_places).where(nlds_places.c.id == key_of(address)))
            row = {
                "id": key_of(address),
                "address": address.encode(),
                "adler32": adler32,
                "state": "unchecked",
            }
            tx.execute(insert(nlds_places), row)
    return key_of(place.bucket) if place.bucket else None, key_of(place.tar) if place.tar else None


def key_of(address: str) -> int:
    return int.from_bytes(hashlib.sha256(address.encode()).digest()[:8]) >> 1


def apply_reads(tx: Connection, change: NldsFilesRead) -> None:
    """The first checksum of a file stays, unless a tar that matches its Adler-32 shows that it was wrong."""
    if change.tar:
        state = "damaged" if change.is_damaged else "sound"
        tx.execute(
            update(nlds_places)
            .where(nlds_places.c.id == key_of(change.tar))
            .values(state=state, members=change.members)
        )
    known, first, rows = by_ids(tx, [read.file for read in change.files]), {}, []
    for read in (read for read in change.files if read.file in known):
        old, sha256 = known[read.file], bytes.fromhex(read.sha256)
        offset = read.tar_offset if change.tar else old.tar_offset
        if not old.sha256 or _is_overruled(old, change, sha256):
            first[read.file] = read.size, sha256
            rows.append({"file": old.id, "size": read.size, "sha256": sha256, "tar_offset": offset})
        elif change.tar:
            offset = offset if sha256 == old.sha256 else DISAGREES
            rows.append({"file": old.id, "size": old.size, "sha256": old.sha256, "tar_offset": offset})
    if rows:
        tx.execute(update(nlds_files).where(_THIS_FILE), rows)
    for holding_id, ids in by_holding(tx, first).items():
        for table in _TABLES:
            _set_checksums(tx, table, holding_id, {id: first[id] for id in ids})


def _is_overruled(old: NldsFile, change: NldsFilesRead, sha256: bytes) -> bool:
    return bool(change.tar) and old.adler32 is not None and old.sha256 not in (None, sha256)


def overruled_by(tx: Connection, change: NldsFilesRead) -> list[tuple[int, Entry]]:
    """Return each file whose checksum this change will correct, with the id of its holding."""
    new = {read.file: bytes.fromhex(read.sha256) for read in change.files}
    ids = [id for id, old in by_ids(tx, new).items() if _is_overruled(old, change, new[id])]
    return [
        (holding_id, entry)
        for holding_id, own in by_holding(tx, ids).items()
        for entry in _entries_with(tx, holding_id, own)
    ]


def by_holding(tx: Connection, ids: Collection[int]) -> dict[int, set[int]]:
    found = defaultdict(set)
    for batch in batched(ids, 900):
        query = select(nlds_files.c.holding_id, nlds_files.c.id).where(nlds_files.c.id.in_(batch))
        for holding_id, id in tx.execute(query):
            found[holding_id].add(id)
    return found


def _set_checksums(tx: Connection, table: Table, holding_id: int, read: dict[int, tuple[int, bytes]]) -> None:
    near = table.c.position.between(NLDS_OFFSET + min(read), NLDS_OFFSET + max(read))
    for rows in trash.listed(tx, table, holding_id, near):
        changes = []
        for row in rows:
            if (entry := from_row(b"/", row)).nlds_id in read:
                size, sha256 = read[entry.nlds_id]
                changes.append(trash.key_of(row) | {"size": size, "sha256": sha256})
                if size != entry.size:
                    _correct_totals(tx, holding_id, entry, size, is_deleted=table is not entries)
        if changes:
            tx.execute(update(table).where(trash.keyed(table)), changes)


def _correct_totals(tx: Connection, holding_id: int, entry: Entry, size: int, is_deleted: bool) -> None:
    totals.count_formats(tx, "nearline", [entry], -1)
    totals.count_formats(tx, "nearline", [replace(entry, size=size)])
    if not is_deleted:
        having = [versions.c.holding_id == holding_id, versions.c.number >= entry.since]
        having += [versions.c.number < entry.until] if entry.until else []
        tx.execute(update(versions).where(*having).values(size=versions.c.size + size - entry.size))


def entries_in_tar(tx: Connection, tar: str) -> Iterator[Entry]:
    """Yield the files that this tar has, and that are neither converted nor purged."""
    in_tar = select(nlds_files.c.id).where(nlds_files.c.tar == key_of(tar))
    for holding_id, ids in by_holding(tx, tx.scalars(in_tar).all()).items():
        yield from _entries_with(tx, holding_id, ids)


def _entries_with(tx: Connection, holding_id: int, ids: set[int]) -> Iterator[Entry]:
    for table in _TABLES:
        near = table.c.position.between(NLDS_OFFSET + min(ids), NLDS_OFFSET + max(ids))
        yield from (
            one for one in pack_contents.with_paths(tx, table, holding_id, near) if one.nlds_id in ids
        )


def no_longer_read(tx: Connection, holding_id: int, ids: Collection[int]) -> set[int]:
    """Return those of the holding's files that are converted or purged. No read needs their checksums."""
    own = by_holding(tx, ids).get(holding_id, set())
    return own - {one.nlds_id for one in _entries_with(tx, holding_id, own)} if own else own


def forget_reads(tx: Connection, ids: Collection[int]) -> None:
    if rows := [{"file": id, "size": None, "sha256": None, "tar_offset": None} for id in ids]:
        tx.execute(update(nlds_files).where(_THIS_FILE), rows)


def unnamed_members(tx: Connection, tar: str) -> int:
    """Return how many more files the tar's check has found than were imported from it."""
    members = tx.scalar(select(nlds_places.c.members).where(nlds_places.c.id == key_of(tar))) or 0
    return int(
        max(members - tx.execute(select(func.count()).where(nlds_files.c.tar == key_of(tar))).scalar_one(), 0)
    )


def original_paths(tx: Connection, files: Collection[Entry]) -> dict[int, bytes]:
    """Return the archived path by NLDS's id. An entry may carry the path to which it is being restored."""
    given, found = {file.nlds_id: file.path for file in files}, dict[int, bytes]()
    for holding_id, ids in by_holding(tx, given).items():
        at_given = lookup(tx, holding_id, None, (given[id] for id in ids)).values()
        found |= {one.nlds_id: one.path for one in at_given if one.nlds_id in ids}
        if others := ids - found.keys():
            found |= {one.nlds_id: one.path for one in _entries_with(tx, holding_id, others)}
    return found


def entries_in_pack(tx: Connection, number: int) -> list[Entry]:
    holding_id = tx.scalar(select(packs.c.holding_id).where(packs.c.number == number)) or 0
    return [
        entry
        for table in _TABLES
        for entry in pack_contents.with_paths(tx, table, holding_id, table.c.pack == number)
        if entry.is_in_nlds
    ]


def unconverted_ids(tx: Connection) -> Iterator[int]:
    for table in _TABLES:
        query = select(table.c.position - NLDS_OFFSET).where(table.c.position >= NLDS_OFFSET)
        yield from tx.scalars(query.execution_options(yield_per=5000))


def unconverted(tx: Connection, among: Among = None) -> Unconverted:
    """Deleted files count until they are purged."""
    files = size = read = 0
    for table in _TABLES if tx.scalar(select(nlds_files.c.id).limit(1)) is not None else ():
        query = (
            select(func.count(), func.sum(table.c.size), func.count(nlds_files.c.sha256))
            .join_from(table, nlds_files, nlds_files.c.id == table.c.position - NLDS_OFFSET)
            .where(table.c.position >= NLDS_OFFSET, *only(nlds_files.c.holding_id, among))
        )
        row = tx.execute(query).one()
        files, size, read = files + row[0], size + int(row[1] or 0), read + row[2]
    return Unconverted(files, size, files - read)


def addresses_of(tx: Connection, holding_id: int) -> list[str]:
    """Return the buckets and tars in which NLDS has, or had, files of the holding."""
    own = nlds_files.c.holding_id == holding_id
    ids = union(select(nlds_files.c.bucket).where(own), select(nlds_files.c.tar).where(own)).subquery()
    query = select(nlds_places.c.address).join(ids, ids.c.bucket == nlds_places.c.id)
    return sorted(address.decode() for address in tx.scalars(query))
