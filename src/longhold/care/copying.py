"""Bring packs and records to a permanent store, in whichever form it keeps them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta

from longhold.care import bundling, gathering, identity, journal
from longhold.care.inspection import counted, files_of, inspect_copy, verify_copy
from longhold.care.reading import OnTape
from longhold.care.storing import sweep
from longhold.care.twins import refuse_twins
from longhold.care.vault import Vault
from longhold.catalog import jobs, packs, reservations, tape
from longhold.catalog.columns import now
from longhold.catalog.journal import stored_up_to
from longhold.catalog.packs import StoredPack
from longhold.errors import Damaged, ObjectExists, Offline, StoreUnavailable, TapeTimeout, TryAgain
from longhold.jobs.lease import Lease, Wait
from longhold.model import Finding
from longhold.pack.layout import pack_key
from longhold.stores.base import Store


def loads_for(
    vault: Vault, store: str, flush: bool, holding_id: int | None = None
) -> Iterator[list[StoredPack]]:
    """The packs that the store lacks, oldest first, as they are to be written together."""
    if vault.takes_bundles(store):
        return gathering.bundles_for(vault, store, flush, holding_id)
    return ([stored] for stored in vault.packs(holding_id, not_in_store=store))


def copy(vault: Vault, lease: Lease, name: str, load: Sequence[StoredPack]) -> list[Finding]:
    """Returns one finding for each pack that was not copied."""
    target = vault.stores[name]
    if vault.takes_bundles(name):
        return [_no_copy(stored, name) for stored in bundling.write_bundle(vault, lease, target, load)]
    return [finding for stored in load if (finding := _copy_pack(vault, lease, stored, target))]


def bring_records(vault: Vault, lease: Lease, name: str, flush: bool) -> list[tape.Shelved]:
    """Returns what still waits in a tape server's buffer."""
    store = vault.stores[name]
    if not vault.takes_bundles(name):
        journal.store_owed(vault, store)
        return []
    bundling.confirm(vault, store)
    if flush or is_ledger_due(vault, name):
        bundling.write_ledger(vault, lease, store)
    return bundling.confirm(vault, store)


def is_ledger_due(vault: Vault, name: str) -> bool:
    """When a record has waited long enough, or a pack on tape cannot be found without it."""
    with vault.catalog.reading() as tx:
        if not bundling.owes_ledger(tx, name):
            return False
        last = stored_up_to(tx, name) or 0
        if tape.has_packs_after(tx, name, last):
            return True
    return gathering.is_due(vault, last + 1)


def refuse_overdue(vault: Vault, name: str, buffered: Sequence[tape.Shelved]) -> None:
    hours = vault.policy.tape_timeout_hours
    late = [one.object_key for one in buffered if one.written < now() - timedelta(hours=hours)]
    for key in late:
        bundling.give_up(vault, name, key)
    if late:
        problem = f"the store '{name}' has not brought {late[0]} to tape in {hours:g} hours"
        raise TapeTimeout(problem, "It is sent again.")


def await_copies(vault: Vault, lease: Lease) -> None:
    """Return once each store of `policy.wait_for` has all of the job's holding."""
    if not (names := [name for name in vault.policy.wait_for if name != vault.primary.name]):
        return
    with lease.transaction() as tx:
        job = jobs.get(tx, lease.job_id)
        jobs.enter_step(tx, lease.job_id, "copying")
    assert job
    assert job.holding
    for name in names:
        identity.prepare(vault, vault.stores[name])
        for load in loads_for(vault, name, True, job.holding):
            for finding in copy(vault, lease, name, load):
                raise Damaged(finding.reason)
        buffered = bring_records(vault, lease, name, flush=True)
        with vault.catalog.reading() as tx:
            if packs.are_all_in(tx, job.holding, name, stored_up_to(tx, name) or 0):
                continue
        refuse_overdue(vault, name, buffered)
        raise Wait(f"the store '{name}' to bring it to tape", vault.policy.poll_seconds, is_progress=True)


def _copy_pack(vault: Vault, lease: Lease, stored: StoredPack, target: Store) -> Finding | None:
    outage: StoreUnavailable | None = None
    for source in (vault.stores[c.store] for c in vault.locate(stored.number)[1] if c.store != target.name):
        try:
            if verify_copy(vault, stored, source, lambda _: lease.advance()).state == "good":
                return _copy_from(vault, lease, stored, source, target)
        except Offline as error:
            outage = OnTape(str(error), [stored.number])
        except StoreUnavailable as error:
            outage = outage or error
    if outage:
        raise outage
    return _no_copy(stored, target.name)


def _copy_from(
    vault: Vault, lease: Lease, stored: StoredPack, source: Store, target: Store
) -> Finding | None:
    pack, key = stored.pack, pack_key(stored.pack.id)
    files = files_of(vault, stored, source)
    is_ours = False
    sweep(vault)
    with vault.catalog.reading() as tx:
        if reservations.is_reserved(tx, target.name, key):
            raise TryAgain(f"{key} is yet to be swept from the store '{target.name}'")
    with suppress(ObjectExists):  # From a run that was cut short: it is checked like a new one.
        target.write(key, counted(source.read(key), lambda size: lease.advance(size=size)), pack.size)
        is_ours = True
    if not is_ours and (unasked := refuse_twins(vault, lease, target, [source])):
        raise StoreUnavailable(unasked[source.name])
    made = inspect_copy(target, pack, files, lambda _: lease.advance())
    reason = f"{key} did not read back whole from the store '{target.name}'"
    if made.state != "good" and is_ours:
        lease.confirm()
        target.delete(key)
        raise TryAgain(reason)
    with lease.transaction() as tx:
        packs.set_copy(tx, stored.number, made, verified=now())
    if made.state == "good":
        return None
    return Finding("failed", "bad-copy", None, f"{reason}; remove that file and migrate again to replace it")


def _no_copy(stored: StoredPack, name: str) -> Finding:
    advice = "`longhold doctor` and `verify` say why; a put to a new label stores afresh those still on disk"
    reason = f"pack {stored.pack.id} has no whole copy to bring to '{name}'; {advice}"
    return Finding("failed", "no-copy", None, reason)
