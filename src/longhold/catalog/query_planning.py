"""Choose the index from which a filtered list starts, because SQLite's planner cannot."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Select, func, select

_FEW = 1000


def rarest(tx: Connection, filters: Sequence[Select[Any]]) -> list[Select[Any]]:
    """Return the filter with the fewest rows as a list of one, or an empty list if all have many rows.

    With many matching rows, a page fills faster if the query walks the table in order.
    """
    counts = [
        tx.scalar(select(func.count()).select_from(query.limit(_FEW).subquery())) or 0 for query in filters
    ]
    return [filters[counts.index(min(counts))]] if counts and min(counts) < _FEW else []
