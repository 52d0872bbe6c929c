"""Claim tasks and run them, with retries and waiting."""

import logging
import threading
from collections.abc import Callable
from datetime import timedelta
from typing import Protocol

from longhold.catalog import Transaction, jobs, tasks
from longhold.catalog.columns import now
from longhold.errors import LongholdError, TryAgain
from longhold.jobs.lease import Lease, LeaseLost, Stopping, Wait
from longhold.jobs.queue import JobQueue
from longhold.model import TICKET_KINDS, JobState, Tally
from longhold.names import count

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
        """`sweep` removes from the stores what abandoned tasks left there. `stop` makes a task go back."""
        self._stop = stop
        self._queue = queue
        self._catalog = queue.catalog
        self._settings = queue.settings
        self._handler_of = handler_of
        self._sweep = sweep

    def run_next(self, scope: tasks.Scope, take_over: bool = True) -> int | None:
        """Run one task, and return its job's id. With `take_over`, those of dead workers are tried again."""
        if lease := self._claim(scope, take_over):
            self._run(lease)
        return lease.job_id if lease else None

    def _run(self, lease: Lease) -> None:
        task = lease.task
        try:
            with lease.kept():
                getattr(self._handler_of(task.kind), task.step)(lease)
                if not lease.completed:
                    lease.complete(Tally())
            return
        except Stopping:
            with self._catalog.writing() as tx:
                self._postpone(tx, task, "a worker, as the last one was shut down", 0, task.failures)
        except LeaseLost:
            log.debug("lost the lease of task %s", task.id)
        except Wait as wait:
            with self._catalog.writing() as tx:
                self._postpone(tx, task, str(wait), wait.seconds, task.failures)
        except Exception as error:
            log.debug("task %s failed", task.id, exc_info=True)
            with self._catalog.writing() as tx:
                self._fail(tx, task, _for_people(error))
        self._sweep()

    def _claim(self, scope: tasks.Scope, take_over: bool) -> Lease | None:
        with self._catalog.reading() as tx:
            if not tasks.next_due(tx, scope) and not (take_over and self._queue.abandoned(tx, scope)):
                return None
        with self._catalog.writing() as tx:
            for lost in self._queue.abandoned(tx, scope) if take_over else ():
                self._fail(tx, lost, TryAgain("a worker died or stopped answering"), at_once=True)
            task = tasks.next_due(tx, scope)
            if task is None:
                return None
            if task.step == "plan":
                # A plan that runs again starts from nothing.
                tasks.remove_others(tx, task)
                jobs.clear_results(tx, task.job_id)
            jobs.change(tx, task.job_id, state="running")
            seconds = self._settings.lease_seconds
            task = tasks.claim(tx, task, self._queue.presence.name, now() + timedelta(seconds=seconds))
            return Lease(self._catalog, task, tasks.payload_of(tx, task), seconds, self._stop)

    def _fail(self, tx: Transaction, task: tasks.Task, error: LongholdError, at_once: bool = False) -> None:
        if not tasks.is_held(tx, task):
            return
        failed: JobState = "error" if task.kind in TICKET_KINDS else "failed"
        if not isinstance(error, TryAgain):
            jobs.end(tx, task.job_id, failed, error)
        elif task.failures >= self._settings.max_retries:
            tries = count(task.failures + 1, "try", "tries")
            jobs.end(tx, task.job_id, failed, type(error)(f"gave up after {tries}: {error}"))
        else:
            delays = self._settings.retry_delays
            delay = 0 if at_once else delays[min(task.failures, len(delays) - 1)]
            jobs.add_step(tx, task.job_id, "retrying", str(error))
            self._postpone(tx, task, f"another try, as {error}", delay, task.failures + 1)

    def _postpone(
        self, tx: Transaction, task: tasks.Task, reason: str, seconds: float, failures: int
    ) -> None:
        due = now() + timedelta(seconds=seconds)
        tasks.postpone(tx, task, due, reason, failures)
        jobs.change(tx, task.job_id, seen=due)


def _for_people(error: Exception) -> LongholdError:
    if isinstance(error, LongholdError):
        return error
    return LongholdError(f"unexpected fault: {error!r}", "Set LONGHOLD_DEBUG=1 to see where it happened.")
