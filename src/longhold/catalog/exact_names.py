"""Look for an exact name in a holding's versions and trash, to tell a literal name from a pattern."""

from collections.abc import Collection, Iterator

from sqlalchemy import select

from longhold.catalog import entries, schema
from longhold.catalog import folders as folder_table
from longhold.catalog.entries import Reading
from longhold.catalog.schema import folders
from longhold.util.names import as_folder, split


def with_last_name(reading: Reading, holding_id: int, name: bytes) -> Iterator[bytes]:
    """Yield the paths of files and folders that end in this name, in any version or in the trash.

    The result may include other paths.
    """
    for table in (schema.entries, schema.trash):
        query = select(folders.c.id, folders.c.path).where(folders.c.holding_id == holding_id)
        query = query.join(table, table.c.folder_id == folders.c.id).where(table.c.name == name)
        after = 0
        while True:
            with reading() as tx:
                rows = tx.execute(
                    query.where(folders.c.id > after).order_by(folders.c.id).limit(entries.PAGE)
                ).all()
            yield from (row.path + name for row in rows)
            if len(rows) < entries.PAGE:
                break
            after = rows[-1].id
    # Files that were put one by one have no entry for their directory.
    yield from (path for path in _folders(reading, holding_id) if split(path)[1] == name)


def _folders(reading: Reading, holding_id: int) -> Iterator[bytes]:
    query = select(folders.c.sort_key, folders.c.path).where(folders.c.holding_id == holding_id)
    query, after = query.order_by(folders.c.sort_key).limit(entries.PAGE), b"/"
    while True:
        with reading() as tx:
            rows = tx.execute(query.where(folders.c.sort_key > after)).all()
        yield from (row.path[:-1] for row in rows)
        if len(rows) < entries.PAGE:
            return
        after = rows[-1].sort_key


def known_among(reading: Reading, holding_id: int, paths: Collection[bytes]) -> set[bytes]:
    """Return those paths that exist in any version or in the trash, or that ever had anything under them."""
    with reading() as tx:
        known = set(entries.lookup(tx, holding_id, None, paths))
        ids = folder_table.ids(
            tx, holding_id, {key for path in paths for key in (as_folder(path), split(path)[0])}
        )
        trash = schema.trash
        for path in set(paths) - known:
            folder, name = split(path)
            if as_folder(path) in ids or (
                folder in ids
                and tx.scalar(
                    select(trash.c.since)
                    .where(trash.c.folder_id == ids[folder], trash.c.name == name)
                    .limit(1)
                )
            ):
                known.add(path)
    return known
