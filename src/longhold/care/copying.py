"""Bring packs and records to a permanent store, in whichever form it keeps them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta

from longhold.care import bundling, gathering, identity, journal
from longhold.care.inspection import counted, files_of, inspect_copy, require_online, verify_copy
from longhold.care.reading import OnTape
from longhold.care.storing import sweep
from longhold.care.twins import refuse_twins
from longhold.care.vault import Vault
from longhold.catalog import Transaction, events, jobs, packs, reservations, tape
from longhold.catalog.columns import now
from longhold.catalog.journal import stored_up_to
from longhold.catalog.packs import Copy, StoredPack
from longhold.errors import Damaged, ObjectExists, Offline, StoreUnavailable, TapeTimeout, TryAgain
from longhold.jobs.lease import Lease, Wait
from longhold.model import BAD_STATES, CopyState, Finding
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


def copy_all(vault: Vault, lease: Lease, name: str, wanted: Iterable[StoredPack]) -> list[Finding]:
    return [one for load in gathering.filled(vault, wanted) for one in copy(vault, lease, name, load)]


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
    for name in names if job.holding else ():  # It may have been deleted since its commit.
        assert job.holding
        identity.prepare(vault, vault.stores[name])
        for load in loads_for(vault, name, True, job.holding):
            for finding in copy(vault, lease, name, load):
                raise Damaged(finding.reason)
        buffered = bring_records(vault, lease, name, flush=True)
        with vault.catalog.reading() as tx:
            if packs.are_all_in(tx, job.holding, name, stored_up_to(tx, name) or 0):
                continue
            if packs.beyond_repair(tx, job.holding)[0]:
                raise Damaged(f"a damaged pack of this holding cannot be brought to '{name}'")
        refuse_overdue(vault, name, buffered)
        raise Wait(f"the store '{name}' to bring it to tape", vault.policy.poll_seconds, is_progress=True)


def _copy_pack(vault: Vault, lease: Lease, stored: StoredPack, target: Store) -> Finding | None:
    outage: StoreUnavailable | None = None
    for source in (vault.stores[c.store] for c in vault.locate(stored.number)[1] if c.store != target.name):
        try:
            require_online(stored, source)
            if verify_copy(vault, stored, source, lambda _: lease.advance()).state == "good":
                _copy_from(vault, lease, stored, source, target)
                return None
        except Offline as error:
            outage = (
                outage if isinstance(outage, OnTape) else OnTape(str(error), [stored.number], source.name)
            )
        except StoreUnavailable as error:
            outage = outage or error
    if outage:
        raise outage
    return _no_copy(stored, target.name)


def _copy_from(vault: Vault, lease: Lease, stored: StoredPack, source: Store, target: Store) -> None:
    """`source` has just been read whole. Whatever else the target has under this key is replaced."""
    pack, key = stored.pack, pack_key(stored.pack.id)
    files = files_of(vault, stored, source)

    def write() -> bool:
        with suppress(ObjectExists):
            target.write(key, counted(source.read(key), lambda size: lease.advance(size=size)), pack.size)
            return True
        return False

    def reads_back() -> bool:
        return inspect_copy(target, pack, files, lambda _: lease.advance()).state == "good"

    sweep(vault)
    with vault.catalog.reading() as tx:
        _refuse_reserved(tx, target, key)
        was_bad = _state_of(tx, stored, target) in BAD_STATES
    is_ours = write()
    if not is_ours and (unasked := refuse_twins(vault, lease, target, [source])):
        raise StoreUnavailable(unasked[source.name])
    # One that a run left when it was cut short is checked like a new one.
    if is_replaced := not is_ours and (was_bad or not reads_back()):
        if not _take_down(vault, lease, stored, target):
            return
        write()
    if (is_ours or is_replaced) and not reads_back():
        lease.confirm()
        target.delete(key)
        raise TryAgain(f"{key} did not read back whole from the store '{target.name}'")
    with lease.transaction() as tx:
        packs.set_copy(tx, stored.number, Copy(target.name, "good"), verified=now())
        if is_replaced:
            reservations.remove(tx, target.name, key)
        if was_bad or is_replaced:
            events.note_check(tx, stored.holding_id, target.name, "repaired")


def _take_down(vault: Vault, lease: Lease, stored: StoredPack, target: Store) -> bool:
    """Its key is reserved, so that no two jobs replace it at once. False if another has done so."""
    key = pack_key(stored.pack.id)
    with lease.transaction() as tx:
        if _state_of(tx, stored, target) == "good":
            return False
        _refuse_reserved(tx, target, key)
        reservations.add(tx, target.name, key, lease.task.token)
        packs.set_copy(tx, stored.number, Copy(target.name, "missing"))
    target.delete(key)
    return True


def _state_of(tx: Transaction, stored: StoredPack, store: Store) -> CopyState | None:
    return next((one.state for one in packs.copies_of(tx, stored.number) if one.store == store.name), None)


def _refuse_reserved(tx: Transaction, target: Store, key: str) -> None:
    if reservations.is_reserved(tx, target.name, key):
        raise TryAgain(f"{key} is yet to be swept from the store '{target.name}'")


def _no_copy(stored: StoredPack, name: str) -> Finding:
    advice = "`longhold verify --repair` mends it, or names the files that are lost"
    reason = f"pack {stored.pack.id} has no whole copy to bring to '{name}'; {advice}"
    return Finding("failed", "no-copy", None, reason)
