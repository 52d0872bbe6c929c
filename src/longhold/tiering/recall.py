"""A job's recall task: ask tape for the packs that the job needs, wait for them, and refill the cache."""

import logging
from collections import defaultdict
from datetime import datetime, timedelta
from itertools import chain

from longhold.catalog import Transaction, jobs, packs, recalls, tasks
from longhold.catalog.recalls import Need
from longhold.errors import (
    LongholdError,
    ObjectMissing,
    StoreError,
    StoreUnavailable,
    TapeTimeout,
)
from longhold.jobs.lease import Lease, Wait
from longhold.model import Tally
from longhold.packio import copy_states
from longhold.packio.availability import recall_key
from longhold.packio.copier import CacheBusy, refill_cache
from longhold.packio.recall_requests import ASK_AGAIN_AFTER, forgetting_on_error
from longhold.repository import Repository
from longhold.stores.base import Store
from longhold.tiering.tape_wait import TAPE, may_be_offline
from longhold.util.clock import latest_present, now

_SOON_SECONDS = 0.3
# No user is waiting to read what these jobs recall, so it does not go into the cache.
_MAINTENANCE_JOBS = ("migrate", "verify", "purge")

log = logging.getLogger(__name__)


class RecallingJob:
    """The base class of the kinds of job that may need a recall task."""

    def __init__(self, repo: Repository) -> None:
        self._repo = repo

    def recall(self, lease: Lease) -> None:
        _Recall(self._repo, lease).run()


def release_unneeded(repo: Repository) -> None:
    """Let recalled objects that no job needs go offline again.

    A failure is only logged, because tape servers also free their buffers by themselves.
    """
    if not may_be_offline(repo):
        return
    by_store = defaultdict(list)
    with repo.catalog.writing() as tx:
        for name, key in recalls.unneeded_recalls(tx):
            recalls.forget_recall(tx, name, key)
            by_store[name].append(key)
    for name in by_store.keys() & repo.stores.keys():
        try:
            repo.stores[name].release(by_store[name])
        except LongholdError as error:
            log.warning("%s", error)


def release_packs(repo: Repository, lease: Lease, number: int | None = None) -> None:
    """Record that the job has finished with this pack, or with all its packs, and release them."""
    if may_be_offline(repo):
        with lease.transaction() as tx:
            recalls.clear(tx, lease.job_id, number)
        release_unneeded(repo)


class _Recall:
    def __init__(self, repo: Repository, lease: Lease) -> None:
        self._repo = repo
        self._lease = lease
        self._job = lease.job_id
        self._poll_seconds = repo.policy.poll_seconds
        self._failed: dict[Need, str] = {}  # The recalls that the server has given up, with its reasons.

    def run(self) -> None:
        ready, fault = [], None
        for name, by_object in self._assign().items():
            store = self._repo.stores[name]
            try:
                ready += self._request_recalls(store, by_object)
            except (StoreUnavailable, TapeTimeout) as error:
                for need in chain.from_iterable(by_object.values()):
                    if not self._try_next_store(need):
                        fault = error
        for need in ready:
            self._deliver(need)
        if ready:
            release_unneeded(self._repo)
            with self._lease.transaction() as tx:
                tasks.wake(tx, self._job, TAPE)
        if fault:
            raise fault
        self._raise_if_only_failures_remain()
        with self._lease.completing(Tally()) as tx:
            if recalls.any_offline(tx, self._job):
                raise Wait(TAPE, self._poll_seconds, is_progress=True)
            jobs.enter_step(tx, self._job, "recalled")
            tasks.wake(tx, self._job, TAPE)
        release_unneeded(self._repo)

    def _raise_if_only_failures_remain(self) -> None:
        """Raise for failed recalls, but only after the job has read the packs that are on other tapes."""
        if not self._failed:
            return
        with self._lease.transaction() as tx:
            offline = {need.pack for need in recalls.of_job(tx, self._job, "offline")}
            if offline != {need.pack for need in self._failed} or recalls.has_active_reader(
                tx, self._job, TAPE
            ):
                return
            for need in self._failed:
                recalls.forget_recall(tx, str(need.store), str(need.object_key))
        problem = next(iter(self._failed.values()))
        raise StoreError(
            problem, f"When the fault has been fixed, retry the job (`longhold retry {self._job}`)."
        )

    def _assign(self) -> dict[str, dict[str, list[Need]]]:
        """Choose a store for each offline pack, and return the needs by store and object.

        This is one transaction, so that no object is released in between.
        """
        wanted: dict[str, dict[str, list[Need]]] = defaultdict(lambda: defaultdict(list))
        with self._lease.transaction() as tx:
            jobs.enter_step(tx, self._job, "recalling")
            recalls.mark_online(tx, self._job, self._repo.connected(self._repo.online))
            for need in recalls.of_job(tx, self._job, "offline"):
                if need.store not in self._repo.stores:
                    store, stored = (
                        self._next_store(tx, need.pack, need.passed),
                        packs.by_number(tx, need.pack),
                    )
                    if not store or not stored:  # The task that reads the pack will report the loss.
                        recalls.change(tx, self._job, need.pack, state="ready")
                        continue
                    key = recall_key(tx, store, stored.pack)
                    recalls.change(tx, self._job, need.pack, store=store, object_key=key)
                    need = need._replace(store=store, object_key=key)
                wanted[str(need.store)][str(need.object_key)].append(need)
        return wanted

    def _next_store(self, tx: Transaction, number: int, passed: str) -> str | None:
        copies = (copy for copy in self._repo.ranked(packs.copies_of(tx, number)) if copy.state != "missing")
        stores = [self._repo.stores[copy.store] for copy in copies if copy.store not in passed.split()]
        tapes = [store.name for store in stores if store.has_tape]
        return next(iter(tapes or [store.name for store in stores if store.may_archive]), None)

    def _request_recalls(self, store: Store, by_object: dict[str, list[Need]]) -> list[Need]:
        """Request the recall of the objects that are offline, and return the needs that can be read now."""
        ready, offline, hours = [], [], self._repo.policy.tape_timeout_hours
        for key, needs in by_object.items():
            self._lease.advance()
            try:
                if store.is_ready(key):
                    ready += needs
                    continue
            except ObjectMissing:
                self._note_missing(store, needs)
                continue
            if min(need.since for need in needs) < now() - timedelta(hours=hours):
                with self._lease.transaction() as tx:
                    for asked in by_object:
                        recalls.forget_recall(tx, store.name, asked)
                problem = f"the store '{store.name}' did not recall {key} from tape within {hours:g} hours"
                raise TapeTimeout(
                    problem, f"To request the recall again, retry the job (`longhold retry {self._job}`)."
                )
            offline.append(key)
        with self._lease.transaction() as tx:
            ours = [
                key
                for key in offline
                if recalls.claim_recall(tx, store.name, key, _stale(by_object[key]), latest_present())
            ]
        with forgetting_on_error(self._repo, store.name, ours):
            if ours:
                store.recall(ours)
        # For an object that has only just been asked for, the server may still give an earlier error.
        for key, reason in store.failed_recalls(sorted(set(offline) - set(ours))).items():
            for need in by_object[key]:
                if not self._try_next_store(need):
                    self._failed[need] = (
                        f"the store '{store.name}' could not recall {key} from tape: {reason}"
                    )
        return ready

    def _note_missing(self, store: Store, needs: list[Need]) -> None:
        self._poll_seconds = 0
        with self._lease.transaction() as tx:
            for need in needs:
                copy_states.note_missing(tx, need.pack, store.name)
                recalls.change(tx, self._job, need.pack, store=None, since=now())

    def _try_next_store(self, need: Need) -> bool:
        """Move the need to another tape store, and return whether one has the pack."""
        passed = f"{need.passed} {need.store}"
        with self._lease.transaction() as tx:
            if not self._next_store(tx, need.pack, passed):
                return False
            recalls.change(tx, self._job, need.pack, store=None, passed=passed, since=now())
        self._poll_seconds = 0
        return True

    def _deliver(self, need: Need) -> None:
        """Mark a recalled pack as readable, after copying it to the cache if that is wanted and possible."""
        repo, stored = self._repo, self._repo.locate(need.pack)[0]
        assert stored
        assert need.store
        is_online = False
        if repo.policy.cache and self._lease.task.kind not in _MAINTENANCE_JOBS:
            try:
                is_online = refill_cache(repo, self._lease, stored, repo.stores[need.store])
            except CacheBusy:
                self._poll_seconds = min(self._poll_seconds, _SOON_SECONDS)
                return
            except LongholdError as error:
                log.warning(
                    "The pack %s is read directly from the tape store, because it could not be copied to "
                    "the cache: %s",
                    stored.pack.id,
                    error,
                )
        with self._lease.transaction() as tx:
            recalls.change(tx, self._job, need.pack, state="online" if is_online else "ready")


def _stale(waiting: list[Need]) -> datetime:
    """Return the time before which a request counts as forgotten.

    A store leaves out the objects whose recall is under way. Not every server can tell which those are, so
    the interval grows with the wait.
    """
    waited = now() - min(need.since for need in waiting)
    return now() - max(ASK_AGAIN_AFTER, waited / 4)
