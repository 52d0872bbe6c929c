"""The formats of stored files, and how far later virus scans have come."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace
from sqlalchemy import Connection, func, select, update

from longhold.catalog import folders, schema, totals, trash
from longhold.catalog.entries import extras_of, from_row, lookup_names
from longhold.catalog.schema import entries, holdings
from longhold.catalog.sql_helpers import Among, only
from longhold.format.records import FormatsIdentified
from longhold.model import Door, Entry
from longhold.util.names import split, unquote


def apply(tx: Connection, holding_id: int, change: FormatsIdentified) -> None:
    formats = {(unquote(path), since): puid for path, since, puid in change.formats}
    names: dict[bytes, set[bytes]] = defaultdict(set)
    for folder, name in (split(path) for path, _ in formats):
        names[folder].add(name)
    ids = folders.ids(tx, holding_id, names)
    old = [
        one
        for one in lookup_names(tx, None, ids, names)
        if one.has_content and (one.path, one.since) in formats
    ]
    new = [replace(one, format=formats[one.path, one.since]) for one in old]
    keys = ((ids[folder], name, one.since) for one in new for folder, name in [split(one.path)])
    rows = [trash.key_of(key) | {"extras": extras_of(one)} for key, one in zip(keys, new, strict=True)]
    if rows:
        tx.execute(update(entries).where(trash.keyed(entries)), rows)
    door = tx.execute(select(holdings.c.door).where(holdings.c.id == holding_id)).scalar_one()
    totals.count_formats(tx, door, old, -1)
    totals.count_formats(tx, door, new)


def counted(tx: Connection, among: Among) -> list[totals.FormatCount]:
    """Count the files of all versions of some holdings. The whole archive has running totals instead."""
    sums: dict[tuple[Door, str], tuple[int, int]] = defaultdict(lambda: (0, 0))
    for holding_id, door in tx.execute(
        select(holdings.c.id, holdings.c.door).where(*only(holdings.c.id, among))
    ).all():
        for page in _files_of(tx, holding_id):
            for name, (files, size) in totals.formats_in(page).items():
                sums[door, name] = sums[door, name][0] + files, sums[door, name][1] + size
    found = (totals.FormatCount(*key, *amounts) for key, amounts in sums.items())
    return sorted(found, key=lambda one: (-one.files, one.door, one.format))


def _files_of(tx: Connection, holding_id: int) -> Iterator[list[Entry]]:
    pages = chain.from_iterable(trash.listed(tx, table, holding_id) for table in (entries, schema.trash))
    return ([from_row(b"/", row) for row in rows] for rows in pages)


def clean_version(tx: Connection, holding_id: int) -> int:
    return int(tx.scalar(select(holdings.c.clean_version).where(holdings.c.id == holding_id)) or 0)


def put_files_found_clean(tx: Connection, among: Among) -> int:
    """Count the files that were put, and that a later virus scan has covered."""
    query = select(holdings.c.id, holdings.c.clean_version).where(
        holdings.c.door == "nearline", holdings.c.clean_version > 0, *only(holdings.c.id, among)
    )
    return sum(
        tx.execute(
            select(func.count()).where(
                trash.of_holding(table, holding_id), table.c.kind == "file", table.c.since <= version
            )
        ).scalar_one()
        for holding_id, version in tx.execute(query).all()
        for table in (entries, schema.trash)
    )


def labels_with_viruses(tx: Connection, among: Among) -> list[str]:
    """Return the holdings in which the last scan has found an infected file."""
    query = select(holdings.c.label).where(holdings.c.infected > 0, *only(holdings.c.id, among))
    return list(tx.scalars(query.order_by(holdings.c.label)))
