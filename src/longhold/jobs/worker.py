"""Claim tasks and run them, with retries and waiting."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Protocol

from longhold.catalog import Transaction, jobs, recalls, tasks
from longhold.errors import CatalogUnavailable, LongholdError, TryAgain, as_longhold_error
from longhold.jobs.lease import Lease, LeaseLost, LeaseRenewer, Stopping, Wait
from longhold.jobs.pauses import blocking_task
from longhold.jobs.queue import JobQueue
from longhold.model import TICKET_KINDS, JobState, Tally, process_of, role_of
from longhold.util.clock import now
from longhold.util.units import count

_CLAIM_ATTEMPTS = 3

log = logging.getLogger(__name__)


class Handler(Protocol):
    """The code of one kind of job. Each step is a method, and may be cut short and run again."""

    def plan(self, lease: Lease) -> None: ...

    def finish(self, lease: Lease) -> None: ...


class Worker:
    def __init__(
        self,
        queue: JobQueue,
        handler_of: Callable[[str], Handler],
        sweep: Callable[[], None],
        stop: threading.Event,
    ) -> None:
        """`sweep` removes what abandoned tasks left in the stores.

        Setting `stop` requeues the current task.
        """
        self.current_task: tasks.Task | None = None
        self._stop = stop
        self._renewer = LeaseRenewer()
        self._queue = queue
        self._catalog = queue.catalog
        self._handler_of = handler_of
        self._sweep = sweep

    def run_next(self, scope: tasks.Scope, take_over: bool = True) -> Lease | None:
        """Run the next due task, if there is one. With `take_over`, first requeue dead workers' tasks."""
        if take_over:
            self.take_over(scope)
        with self._catalog.reading() as tx:
            if not self._queue.due(tx, scope):
                return None
        return self.run_due(scope)

    def run_due(self, scope: tasks.Scope) -> Lease | None:
        """Claim and run the next due task. This may take the write lock, so call it only if one is likely."""
        if lease := self._claim(scope):
            self.current_task = lease.task
            try:
                self._run(lease)
            finally:
                self.current_task = None
        return lease

    def take_over(self, scope: tasks.Scope) -> None:
        """Requeue the tasks of dead workers. This counts as a failed attempt for each task."""
        with self._catalog.reading() as tx:
            if not self._queue.overdue(tx, scope):
                return
        with self._catalog.writing() as tx:
            for task in (abandoned := self._queue.abandoned(tx, scope)):
                reason = (
                    f"a worker ({process_of(task.worker)}) died or stopped answering during the step "
                    f"'{task.step}'"
                )
                self._fail(tx, task, TryAgain(reason), at_once=True)
                if task.role:
                    log.warning("job %s: %s", task.job_id, reason)
        if abandoned:
            self._sweep()

    def _run(self, lease: Lease) -> None:
        task = lease.task
        try:
            with self._renewer.renewing(lease):
                getattr(self._handler_of(task.kind), task.step)(lease)
                if not lease.completed:
                    lease.complete(Tally())
            return
        except Stopping:
            with self._catalog.writing() as tx:
                self._postpone(tx, task, "a worker, because the previous one was shut down", 0, task.failures)
        except LeaseLost:
            log.debug("lost the lease of task %s", task.id)
        except Wait as wait:
            with self._catalog.writing() as tx:
                if task.role:
                    tasks.move_to_end(tx, task)
                self._postpone(tx, task, str(wait), wait.seconds, 0 if wait.is_progress else task.failures)
        except Exception as error:
            log.debug("task %s failed", task.id, exc_info=True)
            lease.fault = error
            with self._catalog.writing() as tx:
                self._fail(tx, task, as_longhold_error(error))
        self._sweep()

    def _claim(self, scope: tasks.Scope) -> Lease | None:
        if self._catalog.supports_autocommit:
            # Claiming a `work` task changes only the task's row, so it need not wait for the write lock.
            with suppress(CatalogUnavailable), self._catalog.autocommit() as tx:
                for _ in range(_CLAIM_ATTEMPTS):
                    if not (found := self._queue.first_due(tx, scope)):
                        return None
                    if found[0].step != "work" or blocking_task(tx, found[0]):
                        break
                    if lease := self._lease_on(tx, *found):
                        return lease
        with self._catalog.writing(durable=False) as tx:  # Whatever the task commits makes its claim durable.
            while found := self._queue.first_due(tx, scope):
                if self._queue.postpone_if_paused(tx, found[0]):
                    continue
                if lease := self._lease_on(tx, *found):
                    if lease.task.step == "plan":
                        # A `plan` task that runs again discards the results of its earlier attempt.
                        tasks.remove_all(tx, lease.job_id, but=lease.task.id)
                        jobs.clear_results(tx, lease.job_id)
                        recalls.clear(tx, lease.job_id)
                    jobs.change(tx, lease.job_id, state="running")
                    return lease
        return None

    def _lease_on(self, tx: Transaction, task: tasks.Task, payload: bytes) -> Lease | None:
        seconds = self._queue.settings.jobs.lease_seconds
        claimed = tasks.claim(tx, task, self._queue.presence.name, now() + timedelta(seconds=seconds))
        return Lease(self._catalog, claimed, payload, seconds, self._stop) if claimed else None

    def _fail(self, tx: Transaction, task: tasks.Task, error: LongholdError, at_once: bool = False) -> None:
        if not tasks.is_held(tx, task):
            return
        failed: JobState = "error" if task.kind in TICKET_KINDS else "failed"
        max_retries, delays = self._queue.settings.retries_of(role_of(task.kind, task.step))
        if not (isinstance(error, TryAgain) and error.is_worth_retrying):
            jobs.end(tx, task.job_id, failed, error)
        elif task.failures >= max_retries:
            tries = count(task.failures + 1, "try", "tries")
            place = f", the last on {process_of(task.worker)}" if task.role and not at_once else ""
            jobs.end(tx, task.job_id, failed, type(error)(f"longhold gave up after {tries}{place}: {error}"))
        else:
            delay = 0 if at_once else delays[min(task.failures, len(delays) - 1)]
            jobs.add_step(tx, task.job_id, "retrying", str(error))
            self._postpone(tx, task, f"the next try, because {error}", delay, task.failures + 1)

    def _postpone(
        self, tx: Transaction, task: tasks.Task, reason: str, seconds: float, failures: int
    ) -> None:
        due = now() + min(timedelta(seconds=seconds), self._queue.longest_delay)
        if tasks.postpone(tx, task, due, reason, failures):
            jobs.change(tx, task.job_id, seen=due)


class GuardedHandler:
    """A handler whose tasks call `check` when they begin, and again before each of their transactions.

    `check` stops the task by raising `Wait` or an error.
    """

    def __init__(self, handler: Handler, check: Callable[[Lease], None]) -> None:
        self._handler = handler
        self._check = check

    def plan(self, lease: Lease) -> None:
        self._check(lease)
        lease.precondition = partial(self._check, lease)
        getattr(self._handler, lease.task.step)(lease)

    work = recall = finish = plan
