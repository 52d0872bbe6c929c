"""Copy packs and records to a permanent store, singly or in bundles and ledgers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta

from longhold.catalog import jobs, packs, tape
from longhold.catalog.journal import stored_up_to
from longhold.catalog.packs import StoredPack
from longhold.errors import Damaged, StoreError, StoreUnavailable, TapeTimeout
from longhold.format.bundle import bundle_id_of
from longhold.jobs.lease import Lease, Wait
from longhold.journal import identity, records
from longhold.model import Finding
from longhold.packio.availability import has_full_size
from longhold.packio.content import damaged_in_all
from longhold.packio.copier import PackCopier
from longhold.repository import Repository
from longhold.repository.holding_names import name_files, name_holding
from longhold.stores.base import Store
from longhold.tiering import bundle_planner, bundling
from longhold.util.clock import has_elapsed


def batches_for(
    repo: Repository, store: str, flush: bool, holding_id: int | None = None
) -> Iterator[list[StoredPack]]:
    """Return the packs that the store lacks, oldest first, in the batches that are written together."""
    if repo.takes_bundles(store):
        return bundle_planner.bundles_for(repo, store, flush, holding_id)
    return ([stored] for stored in repo.packs(holding_id, not_in_store=store))


def copy(repo: Repository, lease: Lease, name: str, batch: Sequence[StoredPack]) -> list[Finding]:
    """Copy a batch of packs. Return a finding for each pack of which the store still has no good copy."""
    target = repo.stores[name]
    if repo.takes_bundles(name):
        left = bundling.write_bundle(repo, lease, target, batch)
        for stored in left:
            PackCopier(repo, lease, stored, target).salvage()
    else:
        left = [stored for stored in batch if not PackCopier(repo, lease, stored, target).copy()]
    return [_no_whole_copy(repo, stored, name) for stored in left]


def copy_all(repo: Repository, lease: Lease, name: str, wanted: Iterable[StoredPack]) -> list[Finding]:
    return [
        finding
        for batch in bundle_planner.split_into_bundles(repo, wanted)
        for finding in copy(repo, lease, name, batch)
    ]


def send_records(repo: Repository, lease: Lease, name: str, flush: bool) -> list[tape.TapeObject]:
    """Send the records that the store lacks. Return the objects that still wait in a tape server's buffer."""
    store = repo.stores[name]
    if not repo.takes_bundles(name):
        records.store_new_records(repo, store)
        return []
    bundling.confirm_on_tape(repo, store)
    if flush or is_ledger_due(repo, name):
        bundling.write_ledger(repo, lease, store)
    return bundling.confirm_on_tape(repo, store)


def is_ledger_due(repo: Repository, name: str) -> bool:
    """Return whether a record has waited long enough, or a pack on tape cannot be found without it."""
    with repo.catalog.reading() as tx:
        if not bundling.owes_ledger(tx, name):
            return False
        last = stored_up_to(tx, name) or 0
        if tape.has_packs_after(tx, name, last):
            return True
    return bundle_planner.is_due(repo, last + 1)


def refuse_overdue(repo: Repository, name: str, buffered: Sequence[tape.TapeObject]) -> None:
    """Raise if any object has waited too long for tape. It is sent again, unless it holds a last copy."""
    hours = repo.policy.tape_timeout_hours
    late = [
        waiting.object_key for waiting in buffered if has_elapsed(waiting.written, timedelta(hours=hours))
    ]
    kept = [key for key in late if _holds_last_copy(repo, name, key)]
    for key in set(late).difference(kept):
        bundling.give_up(repo, name, key)
    if late:
        problem = f"the store '{name}' did not write {(kept or late)[0]} to tape within {hours:g} hours"
        advice = (
            "The file stays in the tape server's buffer, because no other store has a good copy of its "
            "data. Check the tape server."
        )
        raise TapeTimeout(problem, advice if kept else "longhold will send its data to the store again.")


def _holds_last_copy(repo: Repository, name: str, key: str) -> bool:
    """Return whether this bundle holds a pack that could not be sent again from another store."""
    with repo.catalog.reading() as tx:
        numbers = tape.packs_in(tx, name, bundle_id_of(key))
    for number in numbers:
        stored, copies = repo.locate(number)
        good = [repo.stores[copy.store] for copy in copies if copy.state == "good" and copy.store != name]
        if stored and not any(_has_whole_pack(store, stored) for store in good):
            return True
    return False


def _has_whole_pack(store: Store, stored: StoredPack) -> bool:
    with suppress(StoreError, StoreUnavailable):
        return has_full_size(store, stored.pack)
    return False


def await_copies(repo: Repository, lease: Lease) -> None:
    """Copy the job's holding to each store of `policy.wait_for`. Raise `Wait` until it is on tape there."""
    if not (names := [name for name in repo.policy.wait_for if name != repo.primary.name]):
        return
    with lease.transaction() as tx:
        job = jobs.get(tx, lease.job_id)
        jobs.enter_step(tx, lease.job_id, "copying")
    assert job
    for name in names if job.holding else ():  # It may have been deleted since its commit.
        assert job.holding
        identity.prepare(repo, repo.stores[name])
        for batch in batches_for(repo, name, True, job.holding):
            for finding in copy(repo, lease, name, batch):
                raise Damaged(finding.reason)
        buffered = send_records(repo, lease, name, flush=True)
        with repo.catalog.reading() as tx:
            if packs.are_all_in(tx, job.holding, name, stored_up_to(tx, name) or 0):
                continue
            has_losses = packs.beyond_repair(tx, job.holding)[0]
        if has_losses:
            raise Damaged(
                f"{name_holding(repo, job.holding)} cannot be copied in full to the store '{name}', because "
                "some of its data is damaged in every store",
                "Verify the holding to see which files are lost (`longhold verify`).",
            )
        refuse_overdue(repo, name, buffered)
        raise Wait(
            f"the store '{name}' to write the data to tape", repo.policy.poll_seconds, is_progress=True
        )


def _no_whole_copy(repo: Repository, stored: StoredPack, name: str) -> Finding:
    present = [known for known in repo.locate(stored.number)[1] if known.state != "missing"]
    has_rest = any(known.store == name for known in present)
    lost = damaged_in_all(present)
    outcome = "only the intact files were copied" if has_rest else "the data was not copied"
    reason = (
        f"no store has a good copy of {name_files(repo, stored, lost)} (pack {stored.pack.id}), so "
        f"{outcome} to the store '{name}'. Run a repair, which also lists any files that are lost "
        "(`longhold verify --repair`)"
    )
    return Finding("failed", "no-copy", None, reason)
