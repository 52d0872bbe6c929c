"""The base classes of roles: any role, a role that runs tasks, and a role that also schedules jobs."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING

from longhold.app.application import App
from longhold.catalog import Transaction, jobs, journal
from longhold.catalog.scope import Scope
from longhold.catalog.tasks import Due, Queued, Task
from longhold.deposit.ticket_cleanup import clean_up_ended
from longhold.errors import BrokerUnavailable, as_longhold_error
from longhold.jobs import circuit_breaker
from longhold.jobs.lease import Lease
from longhold.model import TICKET_KINDS, Job, process_of
from longhold.util.clock import has_elapsed, latest_present, now
from longhold.util.units import count

if TYPE_CHECKING:
    from longhold.broker.messaging import Consumer

_IDLE_SECONDS = 0.2
_MAX_ANNOUNCED_TASKS = 1000

# After a job that did not succeed, this many intervals pass before the next job is scheduled.
_BACK_OFF_INTERVALS = 10

log = logging.getLogger(__name__)
job_log = logging.getLogger("longhold.jobs")


class Role(ABC):
    def __init__(self, name: str, app: App, stop: threading.Event) -> None:
        self.name = name
        self.app = app
        self.stop = stop
        self.tasks_done = 0

    @property
    def current_task(self) -> Task | None:
        return None

    @abstractmethod
    def poll(self) -> float:
        """Do a little of the work that is due. Return the number of seconds to wait before the next call."""

    def run_due(self) -> None:
        """Do all the work that is due."""
        self.poll()

    def close(self) -> None:  # noqa: B027
        pass


class TaskRole(Role):
    """A role that runs tasks. The broker wakes it or, if there is no broker, it polls the task table."""

    def __init__(self, name: str, app: App, stop: threading.Event) -> None:
        super().__init__(name, app, stop)
        self.worker = app.new_worker(stop)
        self._scope = Queued(name)
        self._takes_over = name != "loader"  # The purger cleans up after a dead loader.
        self._next_sweep = 0.0
        if name in ("index", "transfer-put", "transfer-get", "auditor"):
            app.rights.start_fork_server()

    @property
    def current_task(self) -> Task | None:
        return self.worker.current_task

    def poll(self) -> float:
        if self.app.dispatch:
            return self._listen()
        bell = self.app.wakeups[self.name]
        bell.clear()
        if not self.report(self.worker.run_next(self._scope, self._takes_over)):
            bell.wait(min(_IDLE_SECONDS, self.app.settings.deposit.interval_seconds))
        return 0

    def run_due(self) -> None:
        while not self.stop.is_set() and self.report(self.worker.run_next(self._scope, self._takes_over)):
            pass

    def close(self) -> None:
        if "_consumer" in vars(self):
            self._consumer.link.close()

    def report(self, lease: Lease | None) -> bool:
        """Log the outcome of a task, and clean up if it ended a ticket. Return False if there was no task."""
        if lease is None:
            return False
        task = lease.task
        self.tasks_done += lease.completed
        if lease.completed and (task.step == "work" or (task.kind in TICKET_KINDS and task.step == "plan")):
            log.debug("job %s: task %s is done", task.job_id, task.id)
            return True
        job = self.app.queue.get(task.job_id)
        if task.kind in TICKET_KINDS:
            self._close_ticket(lease, job)
        name = f"{'ticket' if job.kind in TICKET_KINDS else job.kind} {job.id}"
        if lease.fault:
            level = logging.ERROR if job.state == "failed" else logging.WARNING
            log.log(
                level,
                "%s: %s: %s",
                name,
                job.state if job.ended else "will be tried again",
                as_longhold_error(lease.fault),
                exc_info=lease.fault,
            )
        elif job.ended:
            job_log.info("%s: %s", name, ": ".join(filter(None, (job.state, job.error or job.label))))
        elif job.waiting_for:
            job_log.info("%s: waits for %s", name, job.waiting_for)
        elif lease.completed and task.kind in ("put", "get"):
            log.info("%s: planned %s", name, count(job.tally.planned_files, "file"))
        return True

    def _close_ticket(self, lease: Lease, job: Job) -> None:
        app = self.app
        if lease.fault or (lease.completed and job.state == "fatal"):
            circuit_breaker.count_error(app.catalog, app.settings.breaker, job, process_of(lease.task.worker))
            app.pauses.mirror_if_possible()
        if job.ended:
            clean_up_ended(app.deposit, job.id)

    @cached_property
    def _consumer(self) -> "Consumer":
        from longhold.broker.messaging import Consumer

        return Consumer(self.app.settings, self.name)

    def _listen(self) -> float:
        """Run one task for each message. This is the next due task, which need not be the one named."""
        try:
            is_woken = self._consumer.take(_IDLE_SECONDS)
        except BrokerUnavailable as outage:
            logging.getLogger("longhold.broker").warning("%s; trying again", outage)
            return self._consumer.link.seconds_to_next_try
        if is_woken:
            self.report(self.worker.run_due(self._scope))
        if time.monotonic() >= self._next_sweep and not self.stop.is_set():
            self._next_sweep = time.monotonic() + self.app.settings.broker.sweep_seconds
            self._sweep(is_idle=not is_woken)
        return 0

    def _sweep(self, is_idle: bool) -> None:
        """Take over abandoned tasks, and announce tasks that are due although the broker's queue is empty.

        Such a task has lost its message, or was postponed and never had one.
        """
        if self._takes_over:
            self.worker.take_over(self._scope)
        if is_idle:
            with self.app.catalog.reading() as tx:
                due = self.app.queue.due(tx, self._scope, _MAX_ANNOUNCED_TASKS)
            if due:
                self.app.catalog.announce([Due(task.id, task.job_id, self.name, task.step) for task in due])


class PeriodicRole(TaskRole, ABC):
    """A role that runs tasks, and also queues jobs of its own at intervals."""

    def __init__(self, name: str, app: App, stop: threading.Event, user: str) -> None:
        super().__init__(name, app, stop)
        self._user = user
        self._next_schedule = 0.0

    @abstractmethod
    def schedule_jobs(self) -> None: ...

    def poll(self) -> float:
        if time.monotonic() >= self._next_schedule:
            self._next_schedule = time.monotonic() + self.app.settings.policy.interval_seconds
            self.schedule_jobs()
        return super().poll()

    def run_due(self) -> None:
        for _ in range(2):  # The second round schedules the jobs that follow from those of the first.
            self.schedule_jobs()
            super().run_due()

    def schedule(
        self, kind: str, name: str, request: object, may_follow: Callable[[Transaction, Job], bool]
    ) -> None:
        """Queue a job, unless the last one of this kind and name is running or `may_follow` rejects it."""
        app = self.app
        app.queue.notice_interrupted()
        with app.catalog.writing() as tx:
            for last in jobs.within(tx, Scope(), jobs.JobFilter([kind], name=name), None, 1, backwards=True):
                if not last.ended or not may_follow(tx, last):
                    return
            jobs.change(tx, app.queue.add(tx, kind, self._user, None, request, for_roles=True), name=name)

    def schedule_every(self, hours: float, kind: str, name: str, request: object) -> None:
        """Queue a job every `hours`, starting that long after the archive's first record. 0 means never."""
        period = timedelta(hours=hours)
        with self.app.catalog.reading() as tx:
            is_young = journal.has_begun_by(tx, latest_present()) and not journal.has_begun_by(
                tx, now() - period
            )
            if not hours or not journal.last_number(tx) or is_young:
                return
        self.schedule(kind, name, request, lambda _, last: has_elapsed(last.created, period))

    def may_run_again(self, _: Transaction, last: Job) -> bool:
        """Return whether the last job succeeded, or the back-off after its end is over."""
        back_off = timedelta(seconds=_BACK_OFF_INTERVALS * self.app.settings.policy.interval_seconds)
        return last.state == "done" or bool(last.ended and has_elapsed(last.ended, back_off))
