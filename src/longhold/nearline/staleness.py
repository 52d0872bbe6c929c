"""What readers do with the warning that the catalog is behind a store."""

from collections.abc import Iterator
from contextlib import contextmanager

from longhold.errors import CatalogMismatch, NotFound
from longhold.model import Finding


def refuse_if_stale(warnings: list[Finding]) -> None:
    """For a reader that asks for the newest version, and gets nothing but bytes."""
    for warning in warnings:
        hint = "Until then, name the version that you want to read."
        raise CatalogMismatch(f"the newest version is not known, as {warning.reason.rstrip('.')}", hint)


@contextmanager
def explaining_absence(warnings: list[Finding]) -> Iterator[list[Finding]]:
    """A store may well have the holding or path that a stale catalog lacks."""
    try:
        yield warnings
    except NotFound as error:
        if warnings:
            raise NotFound(str(error).rstrip("."), f"However, {warnings[0].reason}") from None
        raise
