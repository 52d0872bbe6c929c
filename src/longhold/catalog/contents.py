"""An index of each holding's content, with which a put finds content that it need not store again.

Most holdings are written only once, so the index is built when it is first asked for. New packs then extend
it. Any change that removes or moves content drops the holding's index, and the next put builds it again.
"""

from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import Connection, bindparam, delete, insert, select

from longhold.catalog import trash
from longhold.catalog.entries import from_row
from longhold.catalog.schema import content_keys, contents, entries
from longhold.catalog.sql_helpers import insert_rows
from longhold.format.checksums import content_key
from longhold.model import NLDS_OFFSET, Entry
from longhold.util.iterate import batched
from longhold.util.spill import Spill

_IS_INDEXED = -1  # A key that no content has. A holding has it if and only if its index exists.
_KNOWN_KEYS = select(content_keys.c.content_key).where(
    content_keys.c.holding_id == bindparam("holding"),
    content_keys.c.content_key.in_(bindparam("keys", expanding=True)),
)
_WITH_DIGESTS = select(contents.c.sha256, contents.c.pack, contents.c.position, contents.c.size).where(
    contents.c.holding_id == bindparam("holding"), contents.c.sha256.in_(bindparam("digests", expanding=True))
)


def is_indexed(tx: Connection, holding_id: int) -> bool:
    return bool(known_keys(tx, holding_id, [_IS_INDEXED]))


def build(tx: Connection, holding_id: int) -> None:
    """Index the content of all versions. Content that only deleted entries have is left out."""
    if is_indexed(tx, holding_id):
        return
    with Spill() as distinct:
        for rows in trash.listed(
            tx, entries, holding_id, entries.c.size > 0, entries.c.position < NLDS_OFFSET
        ):
            files = [from_row(b"/", row) for row in rows]
            _add_keys(tx, holding_id, files)
            distinct.update(
                ((file.sha256 or b"") + b"%d %d %d" % (*file.location, file.size), b"") for file in files
            )
        for keys in batched((key for key, _ in distinct.items()), 5000):
            insert_rows(tx, contents, [(holding_id, key[:32], *map(int, key[32:].split())) for key in keys])
    tx.execute(insert(content_keys), {"holding_id": holding_id, "content_key": _IS_INDEXED})


def extend(tx: Connection, holding_id: int, pack: int, listed: Sequence[Entry]) -> None:
    if is_indexed(tx, holding_id):
        files = [entry for entry in listed if entry.is_packed and entry.size]
        _add_keys(tx, holding_id, files)
        rows = sorted((holding_id, file.sha256, pack, file.offset, file.size) for file in files)
        insert_rows(tx, contents, rows)


def drop(tx: Connection, holding_id: int) -> None:
    for table in (contents, content_keys):
        tx.execute(delete(table).where(table.c.holding_id == holding_id))


def known_keys(tx: Connection, holding_id: int, keys: Iterable[int]) -> set[int]:
    batches = ({"holding": holding_id, "keys": batch} for batch in batched(keys, 1000))
    return {key for parameters in batches for key in tx.scalars(_KNOWN_KEYS, parameters)}


def with_digests(tx: Connection, holding_id: int, digests: Collection[bytes]) -> list[Entry]:
    """Return a file without a name for each place that has one of these digests, the newest pack first."""
    batches = ({"holding": holding_id, "digests": batch} for batch in batched(digests, 1000))
    found = (
        Entry(b"", "file", size, sha256=sha256, offset=offset, pack=pack)
        for parameters in batches
        for sha256, pack, offset, size in tx.execute(_WITH_DIGESTS, parameters)
    )
    return sorted(found, key=lambda file: (-file.pack, file.offset))


def _add_keys(tx: Connection, holding_id: int, files: Iterable[Entry]) -> None:
    keys = {content_key(file.size, file.sample) for file in files}
    insert_rows(
        tx, content_keys, [(holding_id, key) for key in sorted(keys - known_keys(tx, holding_id, keys))]
    )
