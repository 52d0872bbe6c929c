"""Move an archive's catalog to another database."""

from collections.abc import Callable

from longhold.catalog import Catalog, copying, jobs
from longhold.errors import CatalogError, Conflict


def copy_catalog(
    source: Catalog,
    target: Catalog,
    progress: Callable[[int], None] | None,
    if_in_use: str = "Give a database that has no catalog of longhold's.",
) -> int:
    """All or nothing, while every writer waits. Returns the number of rows."""
    rows = 0

    def advance(more: int) -> None:
        nonlocal rows
        rows += more
        if progress:
            progress(rows)

    with target.reading() as tx:  # Also keeps a catalog that is its own target from waiting for itself.
        is_empty = copying.is_empty(tx)
    if is_empty:
        with source.writing(patient=True) as old, target.writing(patient=True) as new:
            jobs.require_none_at_work(old)
            if copying.is_empty(new):
                if table := copying.copy_all(old, new, advance):
                    raise CatalogError(
                        f"{table} did not read back from {target.title}, so nothing was copied"
                    )
                return rows
    raise Conflict(f"{target.title} is in use already", if_in_use)
