"""What readers do with the warning that the catalog is behind a store."""

from collections.abc import Iterator
from contextlib import contextmanager

from longhold.errors import CatalogMismatch, NotFound
from longhold.model import Finding


def refuse_if_stale(warnings: list[Finding]) -> None:
    """Raise if the catalog is behind a store.

    For readers of the newest version that cannot show a warning.
    """
    for warning in warnings:
        hint = "Until then, name the version that you want to read."
        raise CatalogMismatch(f"the newest version is not known, as {warning.reason.rstrip('.')}", hint)


@contextmanager
def explaining_absence(warnings: list[Finding]) -> Iterator[list[Finding]]:
    """Add the warning to a `NotFound`, since a store may have the holding or path that the catalog lacks."""
    try:
        yield warnings
    except NotFound as error:
        if warnings:
            raise NotFound(str(error).rstrip("."), f"However, {warnings[0].reason}") from None
        raise
