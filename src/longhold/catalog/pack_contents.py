"""What the catalog knows of a pack's contents, for when no copy of the pack has a readable index."""

from collections.abc import Iterator
from contextlib import nullcontext

from sqlalchemy import ColumnElement, Connection, Table, select

from longhold.catalog import entries, schema, trash
from longhold.catalog.entries import from_row
from longhold.catalog.packs import StoredPack
from longhold.model import Entry
from longhold.util.names import lineage

# A deleted entry may still be undeleted, so it counts until it is purged.
_TABLES = (schema.entries, schema.trash)


def files_in(tx: Connection, stored: StoredPack) -> dict[int, Entry]:
    """Return one entry for each piece of content in the pack that is still wanted, by its offset."""
    return {
        entry.offset: entry
        for table in _TABLES
        for entry in with_paths(
            tx,
            table,
            stored.holding_id,
            (table.c.pack == stored.number) | (table.c.content_pack == stored.number),
        )
        if entry.has_content and entry.location[0] == stored.number and not entry.is_in_nlds
    }


def index_of(tx: Connection, stored: StoredPack) -> list[Entry]:
    """Return index lines that have the same effect in a rebuild as the pack's own index would have."""
    listed = {
        entry.path: entry
        for table in _TABLES
        for entry in with_paths(tx, table, stored.holding_id, table.c.pack == stored.number)
    }
    content = {entry.offset: entry for entry in listed.values() if entry.is_packed}
    for offset, link in files_in(tx, stored).items():
        # Only references lead to this content now. Its line needs a path that no entry has.
        unused_path = b"/longhold-linked-%s-%d" % (stored.pack.id.encode(), offset)
        content.setdefault(
            offset, Entry(unused_path, "deleted", link.size, sha256=link.sha256, offset=offset)
        )
    others = (entry for entry in listed.values() if not entry.is_packed)
    return [*_ended(tx, stored), *(content[offset] for offset in sorted(content)), *others]


def _ended(tx: Connection, stored: StoredPack) -> Iterator[Entry]:
    """Yield a `gone` line for each path that the pack's version has ended.

    The catalog does not know which pack of the version ended a path, but to end a path twice does no harm.
    """
    version = tx.scalar(select(schema.packs.c.version).where(schema.packs.c.number == stored.number))
    ended = {
        entry.path
        for table in _TABLES
        for entry in with_paths(tx, table, stored.holding_id, table.c.until == version)
    }
    deleted = with_paths(tx, schema.trash, stored.holding_id, schema.trash.c.since == version)
    ended.difference_update(path for entry in deleted for path in lineage(entry.path))
    for path in sorted(ended):
        if not entries.exists(lambda: nullcontext(tx), stored.holding_id, version, path):
            yield Entry(path, "gone")


def with_paths(
    tx: Connection, table: Table, holding_id: int, condition: ColumnElement[bool]
) -> Iterator[Entry]:
    folders = schema.folders
    for rows in trash.listed(tx, table, holding_id, condition):
        named = select(folders.c.id, folders.c.path).where(folders.c.id.in_({row[0] for row in rows}))
        paths = dict(tx.execute(named).all())
        yield from (from_row(paths[row[0]], row) for row in rows)
