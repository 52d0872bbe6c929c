"""What has been deleted from a holding, for readers that a deletion may overlap.

Deletions are ordered by the numbers of their records, so no clock is involved.
"""

from collections.abc import Iterator

import msgspec
from sqlalchemy import ColumnElement, Connection, func, select, true

from longhold.catalog.entries import Reading
from longhold.catalog.schema import deletions
from longhold.model import Deletion

_PAGE = 20  # Each may list 2 MiB of paths.


def last_deletion(tx: Connection, holding_id: int | None) -> int:
    """In one holding, or in any."""
    return tx.scalar(select(func.max(deletions.c.id)).where(_of(holding_id))) or 0


def deletions_after(reading: Reading, holding_id: int | None, after: int) -> Iterator[Deletion]:
    """Also those that have been undone or purged."""
    query = (
        select(deletions.c.id, deletions.c.body).where(_of(holding_id)).order_by(deletions.c.id).limit(_PAGE)
    )
    while True:
        with reading() as tx:
            rows = tx.execute(query.where(deletions.c.id > after)).all()
        yield from (msgspec.msgpack.decode(row.body, type=Deletion) for row in rows)
        if len(rows) < _PAGE:
            return
        after = rows[-1].id


def _of(holding_id: int | None) -> ColumnElement[bool]:
    return true() if holding_id is None else deletions.c.holding_id == holding_id
