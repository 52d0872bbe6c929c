"""Read back the ledgers and index bundles of a tape store, on which a rebuild from tape depends."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec import Struct

from longhold.catalog import tape
from longhold.config.maintenance import ScrubSettings
from longhold.errors import ObjectMissing, Offline, StoreError
from longhold.integrity.scrub_schedule import VerifyRequest
from longhold.jobs.lease import Lease, Wait
from longhold.model import Finding, Tally
from longhold.repository import Repository
from longhold.stores.base import Store
from longhold.tiering import bundling
from longhold.tiering.tape_wait import TAPE
from longhold.util.clock import has_elapsed, is_in_future, now
from longhold.util.iterate import batched

_MAX_PER_TASK, _MAX_PER_SCHEDULED_RUN = 200, 1000


class LedgerBatch(Struct):
    store: str
    keys: list[str]
    recalled: list[str]


def plan_ledger_checks(
    repo: Repository, settings: ScrubSettings, request: VerifyRequest, name: str
) -> Iterator[LedgerBatch]:
    """Yield the batches of objects that this verify will read, and recall those that are offline."""
    if request.holding_id or request.only_damaged or (request.is_in_part and not request.only_due):
        return
    store, chosen = repo.stores[name], bundling.metadata_objects(repo, name)
    if request.only_due:
        due = (found for found in chosen if has_elapsed(found.written, timedelta(days=settings.recall_days)))
        in_order = sorted(due, key=lambda found: (not is_in_future(found.written), found.written))
        chosen = in_order[: _MAX_PER_SCHEDULED_RUN * bool(settings.recall_bytes)]
    for keys in batched((found.object_key for found in chosen), _MAX_PER_TASK):
        offline = [key for key in keys if _is_offline(store, key)]
        if request.recall or request.only_due:
            store.recall(offline)
            yield LedgerBatch(name, list(keys), offline)
        else:
            yield LedgerBatch(name, [key for key in keys if key not in offline], [])


def read_ledgers(repo: Repository, lease: Lease, ledgers: LedgerBatch, began: datetime, repair: bool) -> None:
    """Check a batch against its checksums. Raise `Wait` while any of its objects is being recalled."""
    store, hours, offline = repo.stores[ledgers.store], repo.policy.tape_timeout_hours, []
    for key in ledgers.keys:
        lease.advance()
        with repo.catalog.reading() as tx:
            known = tape.get(tx, store.name, key)
        if not known or known.is_stale or began <= known.written <= now():
            continue
        try:
            if _is_offline(store, key):
                raise Offline(key)
            is_whole = store.holds_bytes(key, known.size, known.adler32)
        except Offline:
            offline.append(key)
            continue
        except StoreError:
            is_whole = False
        if is_whole:
            with lease.transaction() as tx:
                tape.note_read(tx, store.name, key, now())
        else:
            lease.report(Tally(), [loss(store.name, key, repair)])
            bundling.note_loss(repo, store.name, key)
    late = [key for key in offline if key in ledgers.recalled]
    if late and now() < began + timedelta(hours=hours):
        raise Wait(TAPE, repo.policy.poll_seconds, is_progress=True)
    store.release(ledgers.recalled)
    reasons = (
        "a tar file that is needed to rebuild the catalog could not be checked, because the store "
        f"'{store.name}' did not recall it from tape within {hours:g} hours ({key})"
        for key in late
    )
    lease.complete(Tally(), [Finding("failed", "not-recalled", None, reason) for reason in reasons])


def loss(store: str, key: str, repair: bool) -> Finding:
    what = (
        f"a tar file that is needed to rebuild the catalog is damaged or missing in the store '{store}' "
        f"({key})"
    )
    if repair:
        return Finding("note", "bad-record", None, f"{what}. Its content will be written to the store again")
    return Finding(
        "failed", "bad-record", None, f"{what}. To replace it, update the copies (`longhold migrate`)"
    )


def _is_offline(store: Store, key: str) -> bool:
    try:
        return not store.is_ready(key)
    except ObjectMissing:
        return False
