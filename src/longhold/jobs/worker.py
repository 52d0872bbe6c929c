"""Claim tasks and run them, with retries and waiting."""

import logging
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Protocol

from longhold.catalog import Transaction, jobs, tasks
from longhold.catalog.columns import now
from longhold.errors import LongholdError, TryAgain
from longhold.jobs.lease import Lease, LeaseLost, Wait
from longhold.jobs.queue import JobQueue
from longhold.model import Tally
from longhold.names import count

log = logging.getLogger(__name__)


class Handler(Protocol):
    """The code of one kind of job. Each step may be cut short and run again."""

    def plan(self, lease: Lease) -> None: ...

    def work(self, lease: Lease) -> None: ...

    def finish(self, lease: Lease) -> None: ...


class Worker:
    def __init__(self, queue: JobQueue, handlers: Mapping[str, Handler], sweep: Callable[[], None]) -> None:
        """`sweep` removes from the stores what abandoned tasks left there."""
        self._queue = queue
        self._catalog = queue.catalog
        self._settings = queue.settings
        self._handlers = handlers
        self._sweep = sweep

    def run_next(self, job_id: int) -> bool:
        """Run one of the job's tasks. False if none is due."""
        lease = self._claim(job_id)
        if lease is None:
            return False
        task = lease.task
        try:
            with lease.kept():
                getattr(self._handlers[task.kind], task.step)(lease)
                if not lease.completed:
                    lease.complete(Tally())
            return True
        except LeaseLost:
            log.debug("lost the lease of task %s", task.id)
        except Wait as wait:
            with self._catalog.writing() as tx:
                self._postpone(tx, task, str(wait), wait.seconds, task.failures)
            return True
        except Exception as error:
            log.debug("task %s failed", task.id, exc_info=True)
            with self._catalog.writing() as tx:
                self._fail(tx, task, _for_people(error))
        self._sweep()
        return True

    def _claim(self, job_id: int) -> Lease | None:
        with self._catalog.reading() as tx:
            if not tasks.next_due(tx, job_id) and not self._abandoned(tx, job_id):
                return None
        with self._catalog.writing() as tx:
            for lost in self._abandoned(tx, job_id):
                self._fail(tx, lost, TryAgain("a worker died or stopped answering"), at_once=True)
            task = tasks.next_due(tx, job_id)
            if task is None:
                return None
            if task.step == "plan":
                # A plan that runs again starts from nothing.
                tasks.remove_others(tx, task)
                jobs.clear_results(tx, job_id)
            jobs.change(tx, job_id, state="running")
            seconds = self._settings.lease_seconds
            task = tasks.claim(tx, task, self._queue.presence.name, now() + timedelta(seconds=seconds))
            return Lease(self._catalog, task, tasks.payload_of(tx, task), seconds)

    def _abandoned(self, tx: Transaction, job_id: int) -> list[tasks.Task]:
        is_alive = self._queue.presence.is_alive
        return [
            task for task in tasks.claimed(tx, job_id) if task.due < now() or is_alive(task.worker) is False
        ]

    def _fail(self, tx: Transaction, task: tasks.Task, error: LongholdError, at_once: bool = False) -> None:
        if not tasks.is_held(tx, task):
            return
        if not isinstance(error, TryAgain):
            jobs.end(tx, task.job_id, "failed", error)
        elif task.failures >= self._settings.max_retries:
            tries = count(task.failures + 1, "try", "tries")
            jobs.end(tx, task.job_id, "failed", type(error)(f"gave up after {tries}: {error}"))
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
