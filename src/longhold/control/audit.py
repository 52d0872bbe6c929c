"""Read the audit log."""

from collections.abc import Iterator
from operator import attrgetter

from longhold.catalog import Catalog, audit
from longhold.model import AuditLine
from longhold.names import is_text

_PAGE = 500


def audit_lines(catalog: Catalog, wanted: audit.Wanted, before: int | None = None) -> Iterator[AuditLine]:
    """Newest first."""
    if not all(one is None or is_text(one) for one in (wanted.actor, wanted.event)):
        return iter(())
    return catalog.paged(
        lambda tx, last: audit.page(tx, last, _PAGE, wanted), before, attrgetter("id"), _PAGE
    )
