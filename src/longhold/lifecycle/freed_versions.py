"""Remember the versions whose files a user has deleted from disk with `free`, so that a prune keeps them."""

from collections.abc import Callable
from operator import attrgetter

from msgspec.structs import replace

from longhold.catalog import Catalog, Transaction, events
from longhold.format.records import EventsAdded
from longhold.journal import records
from longhold.model import Event
from longhold.util.clock import now

# Stored records have these texts, so they must never change.
_TYPE, _DETAIL = "deletion of originals", "the owner may have deleted from disk the files of version "


def note_freed(tx: Transaction, holding_id: int, version: int) -> None:
    records.commit(tx, EventsAdded([(holding_id, Event(_TYPE, now(), "success", f"{_DETAIL}{version}"))]))


def renumbered(event: Event, new_number: Callable[[int], int]) -> Event:
    """Return the event for a merged history, in which its version may have another number."""
    if event.type != _TYPE:
        return event
    return replace(event, detail=f"{_DETAIL}{new_number(int(event.detail.removeprefix(_DETAIL)))}")


def freed_versions(catalog: Catalog, holding_id: int) -> set[int]:
    found = catalog.paged(
        lambda tx, last: events.of_holding(tx, holding_id, last), None, attrgetter("place"), events.PAGE
    )
    return {int(one.event.detail.removeprefix(_DETAIL)) for one in found if one.event.type == _TYPE}
