"""Let a task declare the packs that it will read, and wait for those that are on tape."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from longhold.catalog import Transaction, jobs, packs, recalls, tasks, tiers
from longhold.catalog.packs import StoredPack
from longhold.errors import StoreUnavailable, TapeTimeout
from longhold.jobs.lease import Lease, Wait
from longhold.packio.availability import is_offline, recall_key
from longhold.packio.offline import OnNldsTape, OnTape
from longhold.repository import Repository
from longhold.util.clock import now
from longhold.util.iterate import batched

TAPE = "tape"
# A server that takes a recalled pack offline again this many times is treated as down.
_MAX_ROUNDS = 5
# The recall task wakes a waiting reader. The reader polls only in case it has missed that.
_POLLS_ASLEEP = 6


def may_be_offline(repo: Repository) -> bool:
    return any(store.has_tape or store.may_archive for store in repo.stores.values())


def declare_needed(repo: Repository, lease: Lease, numbers: Collection[int]) -> None:
    """Declare that the job will read these packs. None of them is evicted until the job ends."""
    numbers = [number for number in numbers if number > 0]  # The others stand for files in NLDS.
    for batch in batched(numbers, 500) if repo.is_tiered else ():
        with lease.transaction() as tx:
            recalls.add(tx, lease.job_id, batch, "offline" if repo.has_tape else "online")
            recalls.mark_online(tx, lease.job_id, repo.connected(repo.online))
            tiers.touch(tx, batch)
    if any(repo.stores[name].may_archive for name in repo.online):
        _note_archived(repo, lease, numbers)


def _note_archived(repo: Repository, lease: Lease, numbers: Collection[int]) -> None:
    """Find the packs whose online copies have all been archived, so that they are recalled together."""
    for number in numbers:
        lease.advance()
        stored, copies = repo.locate(number)
        good = [copy.store for copy in copies if copy.state == "good" and copy.store in repo.online]
        try:
            if not (stored and good and all(_is_archived(repo, name, stored) for name in good)):
                continue
        except StoreUnavailable:
            if lease.task.kind == "stage":  # It reads nothing later, and must not say that all is online.
                raise
            return
        with lease.transaction() as tx:
            recalls.add(tx, lease.job_id, [number], "offline")
            recalls.change(
                tx, lease.job_id, number, state="offline", rounds=1, **_source(tx, number, good[0])
            )


def _is_archived(repo: Repository, name: str, stored: StoredPack) -> bool:
    store = repo.stores[name]
    return not store.has_tape and is_offline(store, stored.pack)


def _archived_in(repo: Repository, number: int) -> str | None:
    """Return an online store whose server has archived this pack."""
    stored, copies = repo.locate(number)
    for copy in copies:
        with suppress(StoreUnavailable):
            if stored and _is_archived(repo, copy.store, stored):
                return copy.store
    return None


def start_recall(tx: Transaction, job_id: int) -> None:
    """Add one task that recalls all the offline packs that the job needs."""
    if recalls.any_offline(tx, job_id) and not tasks.has_step(tx, job_id, "recall"):
        tasks.add(tx, job_id, "recall")
        jobs.enter_step(tx, job_id, "recalling")


def wait_for_tape(repo: Repository, lease: Lease, number: int | None = None) -> None:
    """Raise `Wait`, which frees the worker, while this pack or any pack of the job is offline."""
    if not may_be_offline(repo):
        return
    with repo.catalog.reading() as tx:
        if not recalls.any_offline(tx, lease.job_id, number):
            return
        has_begun = tasks.has_step(tx, lease.job_id, "recall")
    if not has_begun:
        with lease.transaction() as tx:
            start_recall(tx, lease.job_id)
    raise Wait(TAPE, _POLLS_ASLEEP * repo.policy.poll_seconds)


@contextmanager
def awaiting_tape(repo: Repository, lease: Lease) -> Iterator[None]:
    """If a pack turns out to be offline in the block, recall it and run the task again later."""
    try:
        yield
    except OnNldsTape as offline:
        hours = repo.policy.tape_timeout_hours
        with lease.transaction() as tx:
            since = jobs.waiting_since(tx, lease.job_id, "recalling")
            if is_overdue := since < now() - timedelta(hours=hours):
                recalls.forget_all(tx, recalls.NLDS_TAPE)  # A retry asks again.
        if is_overdue:
            raise TapeTimeout(f"{offline}, but that has not happened within {hours:g} hours") from offline
        raise Wait(TAPE, repo.policy.poll_seconds, is_progress=True) from offline
    except OnTape as offline:
        sources = {number: offline.store or _archived_in(repo, number) for number in offline.packs}
        with lease.transaction() as tx:
            recalls.add(tx, lease.job_id, offline.packs, "ready")
            for need in filter(None, (recalls.get(tx, lease.job_id, number) for number in offline.packs)):
                if need.rounds >= _MAX_ROUNDS and need.state != "offline":
                    raise StoreUnavailable(
                        f"the data went offline again after each of {_MAX_ROUNDS} recalls from tape: "
                        f"{offline}"
                    ) from offline
                if need.state != "offline":
                    again = {"state": "offline", "rounds": need.rounds + 1, "since": now()}
                    recalls.change(
                        tx, lease.job_id, need.pack, **again, **_source(tx, need.pack, sources[need.pack])
                    )
            start_recall(tx, lease.job_id)
        raise Wait(TAPE, _POLLS_ASLEEP * repo.policy.poll_seconds) from offline


def _source(tx: Transaction, number: int, store: str | None) -> dict[str, str | None]:
    stored = packs.by_number(tx, number)
    return {
        "store": store,
        "object_key": recall_key(tx, store, stored.pack) if store and stored else None,
    }
