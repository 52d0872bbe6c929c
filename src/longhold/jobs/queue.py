"""Submit, list, cancel and retry jobs, and notice when a job's process has died."""

import hashlib
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from operator import itemgetter

import msgspec

from longhold.catalog import Catalog, Transaction, audit, forks, jobs, role_state, tasks
from longhold.config.settings import Settings
from longhold.errors import Conflict, NotFound
from longhold.jobs.lease import Lease, Wait
from longhold.jobs.pauses import ROLES as PAUSABLE
from longhold.jobs.pauses import blocking_job, blocking_task
from longhold.jobs.presence import Presence
from longhold.model import (
    ACTIVE_STATES,
    BY_CLIENT,
    JOB_KINDS,
    RESUMABLE_STATES,
    TICKET_KINDS,
    Actor,
    Finding,
    Job,
    Step,
)
from longhold.util.clock import now

_LOCK_POLL_SECONDS = 0.3
_PAUSE_POLL = timedelta(seconds=10)  # The end of a pause also wakes the tasks.
_LONGEST_WAIT_SECONDS = 1800
_GRACE_PERIOD_REASON = "a worker that has stopped answering"


class JobQueue:
    def __init__(self, catalog: Catalog, presence: Presence, settings: Settings) -> None:
        self.catalog = catalog
        self.presence = presence
        self.settings = settings
        delays = [delay for role in (None, *settings.roles) for delay in settings.retries_of(role)[1]]
        # No task is postponed and no lease is granted for longer than this.
        self.longest_delay = timedelta(
            seconds=max(_LONGEST_WAIT_SECONDS, settings.jobs.lease_seconds, *delays)
        )
        # A time that lies further ahead than this was set by a wrong clock, and counts as past.
        self._horizon = 2 * self.longest_delay

    def has_passed(self, time: datetime) -> bool:
        """Return whether a lease or a delay that ends at `time` is over."""
        return not now() <= time <= now() + self._horizon

    def submit(
        self,
        kind: str,
        owner: str,
        label: str | None,
        request: object,
        pages: Iterable[bytes] = (),
        for_roles: bool = False,
    ) -> int:
        """Queue a job and return its id. If a job with the same request was cut short, resume that job."""
        body, fingerprint = encode_request(kind, owner, request)
        with self.catalog.writing() as tx:
            earlier = jobs.newest_like(tx, fingerprint)
            if earlier and earlier.state in RESUMABLE_STATES:
                return self._queue(tx, earlier.id, "resumed", for_roles)
            job_id = jobs.add(tx, kind, owner, label, body, fingerprint)
            if JOB_KINDS[kind].is_audited:
                audit.add(tx, Actor(owner), kind, label or "", f"job {job_id}")
            jobs.add_pages(tx, job_id, pages)
            return self._queue(tx, job_id, "queued", for_roles)

    def add(
        self, tx: Transaction, kind: str, owner: str, label: str | None, request: object, for_roles: bool
    ) -> int:
        return self._queue(
            tx, jobs.add(tx, kind, owner, label, *encode_request(kind, owner, request)), "queued", for_roles
        )

    def requeue(self, job_id: int, for_roles: bool, actor: Actor) -> None:
        with self.catalog.writing() as tx:
            job = _require(tx, job_id)
            if job.state in ACTIVE_STATES:
                raise Conflict(f"job {job_id} is still running, so it cannot be retried")
            if job.state == "done":
                raise Conflict(f"job {job_id} is done, so there is nothing to retry")
            refuse_if_by_client(job)
            if not jobs.request_of(tx, job_id):
                raise Conflict(
                    f"job {job_id} cannot be retried, because it was refused before it started, a purge "
                    "has erased its request, or it is older than the setting jobs.keep_days allows",
                    "Make the request again.",
                )
            if job.error_code == forks.RENUMBERED:
                raise Conflict(f"job {job_id} cannot be retried: {job.error}", "Make the request again.")
            self._queue(tx, job_id, "resumed", for_roles)
            audit.add(tx, actor, "job_retried", f"job {job_id}")

    def _queue(self, tx: Transaction, job_id: int, step: str, for_roles: bool) -> int:
        """Queue the job's `plan` task, for the roles' workers if `for_roles`, or else for this process."""
        jobs.clear_results(tx, job_id)
        jobs.change(tx, job_id, state="queued", runner=None if for_roles else self.presence.name)
        jobs.add_step(tx, job_id, step)
        tasks.add(tx, job_id, "plan")
        return job_id

    def _unpaused_scope(self, tx: Transaction, scope: tasks.Scope) -> tasks.Scope:
        """Narrow the scope of a paused role to the tasks that finish jobs which it has already begun."""
        if isinstance(scope, int) or scope.role not in PAUSABLE.values():
            return scope
        return scope._replace(closing_only=True) if scope.role in role_state.pauses_by_role(tx) else scope

    def due(self, tx: Transaction, scope: tasks.Scope, limit: int = 1) -> list[tasks.Task]:
        return tasks.due(tx, self._unpaused_scope(tx, scope), self._horizon, limit)

    def first_due(self, tx: Transaction, scope: tasks.Scope) -> tuple[tasks.Task, bytes] | None:
        return tasks.first_due(tx, self._unpaused_scope(tx, scope), self._horizon)

    def postpone_if_paused(self, tx: Transaction, task: tasks.Task) -> bool:
        """Postpone a due task if a pause blocks it, and return whether it was postponed."""
        if reason := blocking_task(tx, task):
            tasks.postpone_step(tx, task, until := now() + _PAUSE_POLL, reason)
            if not task.role:  # Other machines must not conclude that the waiting command has died.
                jobs.change(tx, task.job_id, seen=until)
        return bool(reason)

    def cancel(self, job_id: int, actor: Actor) -> None:
        self.get(job_id)
        with self.catalog.writing() as tx:
            job = _require(tx, job_id)
            if job.state not in (*ACTIVE_STATES, "interrupted"):
                raise Conflict(f"job {job_id} has already ended ({job.state})")
            if job.kind in TICKET_KINDS and tasks.has_step(tx, job_id, "finish"):
                raise Conflict(f"ticket {job_id} cannot be cancelled, because its package is already stored")
            jobs.end(tx, job_id, "cancelled")
            audit.add(tx, actor, "job_cancelled", f"job {job_id}")

    def interrupt(self, job_id: int) -> None:
        with self.catalog.writing() as tx:
            if _require(tx, job_id).state in ACTIVE_STATES:
                jobs.end(tx, job_id, "interrupted")

    def take_lock(self, lease: Lease, name: str, activity: str, rival: str | None = None) -> None:
        """Take the named lock until the job ends.

        Raise `Wait` while another job holds the lock, or while a job of the same owner holds the lock
        `rival`.
        """
        self.notice_interrupted()
        with lease.transaction(durable=False) as tx:
            # No worker claims the put of a remote client, so the check for a pause has to be made here.
            if lease.task.kind == "put" and (reason := blocking_task(tx, lease.task)):
                raise Wait(reason, _LOCK_POLL_SECONDS)
            holder = jobs.lock_holder(tx, name)
            if not holder and rival:
                holder = jobs.lock_holder(tx, rival, jobs.owner_of(tx, lease.job_id))
            if holder and holder != lease.job_id:
                if lease.task.role or not self._is_idle_scheduled_job(tx, holder):
                    raise Wait(f"job {holder}, which {activity}", _LOCK_POLL_SECONDS)
                jobs.end(tx, holder, "interrupted")
            jobs.change(tx, lease.job_id, lock_name=name)

    def _is_idle_scheduled_job(self, tx: Transaction, job_id: int) -> bool:
        """Return whether this is a scheduled job whose workers are gone or paused.

        A command that does the same work may interrupt such a job instead of waiting for it.
        """
        job = _require(tx, job_id)
        is_idle = self._is_silent(jobs.last_seen(tx, job_id)) or bool(blocking_job(tx, job.kind, False))
        return (
            jobs.is_scheduled(tx, job_id)
            and is_idle
            and len(tasks.claimed(tx, job_id)) == len(self.overdue(tx, job_id))
        )

    def is_lock_idle(self, name: str) -> bool:
        """Return whether the lock is held by a job on which no live worker is working."""
        with self.catalog.reading() as tx:
            holder = jobs.lock_holder(tx, name)
            return holder is not None and len(tasks.claimed(tx, holder)) <= len(self.overdue(tx, holder))

    def has_claimed_task(self, job_id: int) -> bool:
        """Return whether a worker has claimed a task of the job."""
        with self.catalog.reading() as tx:
            return bool(tasks.claimed(tx, job_id))

    def notice_interrupted(self) -> None:
        """Mark jobs whose process has died as interrupted, which frees their locks and reserved keys."""
        with self.catalog.reading() as tx:
            if not any(map(self._has_died, jobs.runners(tx))):
                return
        with self.catalog.writing() as tx:
            for runner in filter(self._has_died, jobs.runners(tx)):
                # A command on another machine gets the same grace period as a worker.
                is_dead = self.presence.is_alive(runner.name) is False
                if is_dead or len(self.abandoned(tx, runner.job_id)) == len(tasks.claimed(tx, runner.job_id)):
                    jobs.end(tx, runner.job_id, "interrupted")

    def overdue(self, tx: Transaction, scope: tasks.Scope) -> list[tasks.Task]:
        """Return the tasks whose worker has died, or whose lease has expired."""
        is_alive = self.presence.is_alive
        return [
            task
            for task in tasks.claimed(tx, scope)
            if self.has_passed(task.due) or is_alive(task.worker) is False
        ]

    def abandoned(self, tx: Transaction, scope: tasks.Scope) -> list[tasks.Task]:
        """Return the overdue tasks that may be taken over. `tx` must be a write transaction.

        A worker cannot renew its lease during a catalog outage or during another process's long commit. So a
        worker that may still be alive first gets a grace period of half a lease.
        """
        found = []
        for task in self.overdue(tx, scope):
            if task.waiting_for == _GRACE_PERIOD_REASON or self.presence.is_alive(task.worker) is False:
                found.append(task)
            else:
                grace = timedelta(seconds=self.settings.jobs.lease_seconds / 2)
                tasks.renew(tx, task, now() + grace, waiting_for=_GRACE_PERIOD_REASON)
        return found

    def _has_died(self, runner: jobs.Runner) -> bool:
        alive = self.presence.is_alive(runner.name)
        return self._is_silent(runner.seen) if alive is None else not alive

    def _is_silent(self, seen: datetime) -> bool:
        return self.has_passed(seen + timedelta(seconds=self.settings.jobs.lease_seconds))

    def get(self, job_id: int) -> Job:
        with self.catalog.reading() as tx:
            return _require(tx, job_id)

    def steps(self, job_id: int) -> list[Step]:
        with self.catalog.reading() as tx:
            return jobs.steps_of(tx, _require(tx, job_id).id)

    def findings(self, job_id: int) -> Iterator[Finding]:
        return (finding for _, finding in self.numbered_findings(job_id))

    def numbered_findings(self, job_id: int, after: int = 0) -> Iterator[tuple[int, Finding]]:
        return self.catalog.paged(
            lambda tx, last: jobs.findings_page(tx, job_id, last), after, itemgetter(0), jobs.PAGE
        )


def refuse_if_by_client(job: Job) -> None:
    if job.origin == BY_CLIENT and job.state != "done":
        raise Conflict(
            f"job {job.id} was run from another computer, so the server cannot retry it",
            "Run the same command again on that computer.",
        )


def encode_request(kind: str, owner: str, request: object) -> tuple[bytes, str]:
    body = msgspec.msgpack.encode(request)
    return body, hashlib.sha256(msgspec.msgpack.encode((kind, owner, body))).hexdigest()


def _require(tx: Transaction, job_id: int) -> Job:
    if 0 < job_id < 2**63 and (job := jobs.get(tx, job_id)):
        return job
    raise NotFound(
        f"there is no job {job_id}",
        "Look up its number in the list of jobs (`longhold status`). Old jobs are removed from that list.",
    )
