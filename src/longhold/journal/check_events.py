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

# In each text, {} stands for words such as "2 packs (tar files) in the store 'disk'".
_EVENTS = {
    "read": (CHECK, "success", "the check read {}, and every SHA-256 checksum matched"),
    "checksum": (
        CHECK,
        "success",
        "the check confirmed the server's ADLER32 checksum for {}, without a recall from tape",
    ),
    "size": (CHECK, "success", "the check compared only the size of {}, without a recall from tape"),
    "damaged": (CHECK, "failure", "the check found damaged files in {}"),
    "broken": (CHECK, "failure", "the check found {} to be incomplete or damaged"),
    "unreadable": (CHECK, "failure", "the check could not completely read {}"),
    "missing": (CHECK, "failure", "the check could not find {}"),
    "known": (CHECK, "warning", "the check found {} to be still damaged"),
    "rewritten": (REPAIR, "success", "the repair rewrote {} from the catalog"),
    "repaired": (REPAIR, "success", "the repair replaced {} with a good copy"),
    "salvaged": (REPAIR, "warning", "the repair wrote {} with the files that are still intact"),
    "merged": (REPAIR, "success", "the repair rebuilt {} from the intact files of all copies"),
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
    if checked.method == "rewritten":
        things = count(checked.packs, "change record")
    else:
        things = count(checked.packs, "pack (tar file)", "packs (tar files)")
    return Event(kind, checked.time, outcome, what.format(f"{things} in the store '{checked.store}'"))


def events_of(
    catalog: Catalog, holding_id: int, after: events.Place | None = None, backwards: bool = False
) -> Iterator[events.NumberedEvent]:
    return catalog.paged(
        lambda tx, last: events.of_holding(tx, holding_id, last, backwards=backwards),
        after,
        attrgetter("place"),
        events.PAGE,
    )
