"""Choose where a filtered list starts, which SQLite cannot tell by itself."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Select, func, select

_FEW = 1000


def rarest(tx: Connection, filters: Sequence[Select[Any]]) -> list[Select[Any]]:
    """The filter with the fewest rows, if those are few. Else a page fills sooner by going down the list."""
    counts = [tx.scalar(select(func.count()).select_from(one.limit(_FEW).subquery())) or 0 for one in filters]
    return [filters[counts.index(min(counts))]] if counts and min(counts) < _FEW else []
