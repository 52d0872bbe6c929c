"""Read the audit log."""

from collections.abc import Iterator

from longhold.catalog import Catalog, audit
from longhold.model import AuditLine
from longhold.names import is_text

_PAGE = 500


def audit_lines(catalog: Catalog, wanted: audit.Wanted, before: int | None = None) -> Iterator[AuditLine]:
    """Newest first."""
    while all(one is None or is_text(one) for one in (wanted.actor, wanted.event)):
        with catalog.reading() as tx:
            page = audit.page(tx, before, _PAGE, wanted)
        yield from page
        if len(page) < _PAGE:
            return
        before = page[-1].id
