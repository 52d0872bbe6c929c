"""The preservation events on the tab Events of a holding's page."""

from typing import Any

from longhold.journal.holding_events import all_events
from longhold.service.operation import Ordinal, Serial
from longhold.web.paging import decode_cursor
from longhold.web.ui.holding_page import HoldingPage
from longhold.web.ui.pages import paged


def events_page(shown: HoldingPage) -> dict[str, Any]:
    """Return a page of events, newest first. Its cursor is `before`, because the tab's jobs use `after`."""
    cursor = shown.request.query_params.get("before")
    before = decode_cursor(cursor, tuple[Serial, Ordinal]) if cursor else None
    found = all_events(shown.context.catalog, shown.holding, before, backwards=True)
    return paged(found, lambda one: one.place)
