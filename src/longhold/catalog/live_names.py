"""Which paths a holding still has, in any version or in a deletion that can be undone."""

from collections.abc import Collection

from sqlalchemy import Connection, delete, exists, select

from longhold.catalog import folders, schema
from longhold.util.iterate import batched
from longhold.util.names import as_folder, split

_TABLES = (schema.entries, schema.trash)


def live_among(tx: Connection, holding_id: int, paths: Collection[bytes]) -> set[bytes]:
    """Return the paths at or under which there is an entry. The root always counts."""
    names: dict[bytes, list[bytes]] = {}
    for folder, name in map(split, paths):
        names.setdefault(folder, []).append(name)
    ids = folders.ids(tx, holding_id, {*names, *map(as_folder, paths)})
    live = {path for path in paths if path == b"/" or as_folder(path) in ids}
    for folder in names.keys() & ids.keys():
        for table in _TABLES:
            query = select(table.c.name).where(table.c.folder_id == ids[folder]).distinct()
            for batch in batched(names[folder], 1000):
                live.update(folder + name for name in tx.scalars(query.where(table.c.name.in_(batch))))
    return live


def remove_empty_folders(tx: Connection, holding_id: int) -> None:
    """Remove the rows of the folders under which there is no entry any more."""
    table = schema.folders
    has_entry, has_deleted = (exists().where(rows.c.folder_id == table.c.id) for rows in _TABLES)
    query = select(table.c.id, table.c.path, has_entry | has_deleted).where(table.c.holding_id == holding_id)
    rows = tx.execute(query).all()
    needed = folders.with_ancestors([path for _, path, is_used in rows if is_used])
    for ids in batched((folder_id for folder_id, path, _ in rows if path not in needed), 1000):
        tx.execute(delete(table).where(table.c.id.in_(ids)))
