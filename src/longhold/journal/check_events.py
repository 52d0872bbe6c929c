"""Record the results of checks and repairs as PREMIS events, and list a holding's events."""

from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter

from longhold.catalog import Catalog, events
from longhold.catalog.events import CHECK, REPAIR, Checked
from longhold.errors import DiskFull, StoreError, StoreUnavailable
from longhold.format.records import EventsAdded
from longhold.jobs.lease import Lease
from longhold.journal import records
from longhold.model import Event
from longhold.repository import Repository
from longhold.util.iterate import batched
from longhold.util.units import count

_EVENTS = {
    "read": (CHECK, "success", "read back, and each SHA-256 matches"),
    "checksum": (CHECK, "success", "not recalled; the server's ADLER32 matches"),
    "size": (CHECK, "success", "not recalled; only the size was compared"),
    "damaged": (CHECK, "failure", "found with damaged files"),
    "broken": (CHECK, "failure", "found cut or damaged"),
    "unreadable": (CHECK, "failure", "could not be read in full"),
    "missing": (CHECK, "failure", "found missing"),
    "known": (CHECK, "warning", "found damaged still"),
    "rewritten": (REPAIR, "success", "written anew from the catalog"),
    "repaired": (REPAIR, "success", "written anew from a good copy"),
    "salvaged": (REPAIR, "warning", "written with the files that are still intact"),
    "merged": (REPAIR, "success", "made anew from the good files of each copy"),
}


def record_checks(repo: Repository, lease: Lease) -> None:
    """Commit the results that any job has noted, as one event for each holding, store and outcome."""
    with lease.transaction() as tx:
        for batch in batched(sorted(events.take_checks(tx), key=attrgetter("time")), 5000):
            records.commit(tx, EventsAdded([(checked.holding_id, _event(checked)) for checked in batch]))
    # A store that takes no writes can still be checked.
    with suppress(StoreError, StoreUnavailable, DiskFull):
        records.store_new_records(repo, repo.primary)
    records.store_in_other_stores(repo)


def _event(checked: Checked) -> Event:
    kind, outcome, what = _EVENTS[checked.method]
    things = count(checked.packs, "record" if checked.method == "rewritten" else "pack")
    return Event(kind, checked.time, outcome, f"{things} in '{checked.store}' {what}")


def events_of(
    catalog: Catalog, holding_id: int, after: events.Place | None = None, backwards: bool = False
) -> Iterator[events.NumberedEvent]:
    return catalog.paged(
        lambda tx, last: events.of_holding(tx, holding_id, last, backwards=backwards),
        after,
        attrgetter("place"),
        events.PAGE,
    )
