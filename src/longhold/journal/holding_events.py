"""All the preservation events of a holding: how each version came in, and what has happened since."""

import heapq
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from longhold.catalog import Catalog, Transaction, holdings, journal, packages, provenance
from longhold.catalog.events import NumberedEvent, Place
from longhold.journal.check_events import events_of
from longhold.model import Event, Holding
from longhold.util.units import count

_INGESTION = "ingestion"


class HoldingEvent(NamedTuple):
    place: Place  # The events of an ingest count as part of the record that began the version.
    event: Event
    version: int | None = None  # The version that came in, for an event of an ingest.


def all_events(
    catalog: Catalog, holding: Holding, after: Place | None = None, backwards: bool = False
) -> Iterator[HoldingEvent]:
    """Yield the events in the order of their records, from the one that follows `after`."""
    later = (HoldingEvent(one.place, one.event) for one in events_of(catalog, holding.id, after, backwards))
    ingests = _ingest_events(catalog, holding, after, backwards)
    return heapq.merge(ingests, later, key=attrgetter("place"), reverse=backwards)


def user_behind(catalog: Catalog, holding: Holding, found: HoldingEvent) -> str | None:
    """Return the user who caused the event, if that is known."""
    with catalog.reading() as tx:
        if found.version is None:
            return provenance.actor_of(tx, NumberedEvent(found.place, holding.id, found.event))
        if found.event.type == _INGESTION:
            return provenance.maker_of(tx, holding.uid, found.version, found.place[0])
    return None


def _ingest_events(
    catalog: Catalog, holding: Holding, after: Place | None, backwards: bool
) -> Iterator[HoldingEvent]:
    def follows(place: Place) -> bool:
        return not after or (place < after if backwards else place > after)

    step = -1 if backwards else 1
    with catalog.reading() as tx:
        begun = provenance.first_records(tx, holding.id)
    for record, number in begun[::step]:
        if follows((record, 0)) or (after and record == after[0]):
            with catalog.reading() as tx:
                events = _events_of_version(tx, holding, number, record)
            for position, event in list(enumerate(events))[::step]:
                if follows(place := (record, position)):
                    yield HoldingEvent(
                        place, replace(event, detail=f"version {number}: {event.detail}"), number
                    )


def _events_of_version(tx: Transaction, holding: Holding, number: int, record: int) -> list[Event]:
    if (package := packages.of_version(tx, holding.id, number)) and package.events:
        return package.events
    if not (version := holdings.version(tx, holding.id, number)):
        time = journal.record(tx, record).time
        return [Event(_INGESTION, time, "success", "archived this version, which has since been deleted")]
    if not version.finished:
        return [Event(_INGESTION, version.created, "warning", "archived only a part of this version")]
    has = f"{count(version.files, 'file')} ({count(version.size, 'byte')})"
    return [Event(_INGESTION, version.created, "success", f"archived this version, which has {has}")]
