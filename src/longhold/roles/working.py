"""The roles that run tasks: woken by the broker or, where there is none, looking at the task table."""

import logging
import threading
import time
from functools import cached_property
from typing import TYPE_CHECKING

from longhold.app.application import App
from longhold.catalog.tasks import Due, Queued, Task
from longhold.deposit.ticket_cleanup import clean_up_ended
from longhold.errors import BrokerUnavailable, for_people
from longhold.jobs import circuit_breaker
from longhold.jobs.lease import Lease
from longhold.model import TICKET_KINDS, Job, process_of
from longhold.roles.base import Role
from longhold.util.names import count

if TYPE_CHECKING:
    from longhold.broker.consumer import Consumer

_IDLE_SECONDS = 0.2
_MOST_IN_A_SWEEP = 1000

log = logging.getLogger(__name__)
job_log = logging.getLogger("longhold.jobs")


class Working(Role):
    def __init__(self, name: str, app: App, stop: threading.Event) -> None:
        super().__init__(name, app, stop)
        self.worker = app.new_worker(stop)
        self._scope = Queued(name)
        self._takes_over = name != "loader"  # A dead loader is the purger's to clear up after.
        self._next_sweep = 0.0
        if name in ("index", "transfer-put", "transfer-get", "auditor"):
            app.rights.get_ready()

    @property
    def in_hand(self) -> Task | None:
        return self.worker.in_hand

    def turn(self) -> float:
        if self.app.dispatch:
            return self._listen()
        bell = self.app.bells[self.name]
        bell.clear()
        if not self.report(self.worker.run_next(self._scope, self._takes_over)):
            bell.wait(min(_IDLE_SECONDS, self.app.settings.deposit.interval_seconds))
        return 0

    def catch_up(self) -> None:
        while not self.stop.is_set() and self.report(self.worker.run_next(self._scope, self._takes_over)):
            pass

    def close(self) -> None:
        if "_consumer" in vars(self):
            self._consumer.link.close()

    def report(self, lease: Lease | None) -> bool:
        """Settle and log what a task has led to. False if there was no task."""
        if lease is None:
            return False
        task = lease.task
        self.tasks_done += lease.completed
        if lease.completed and task.step == "work":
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
                job.state if job.ended else "to be tried again",
                for_people(lease.fault),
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
        clean_up_ended(app.door, job.id)

    @cached_property
    def _consumer(self) -> "Consumer":
        from longhold.broker.consumer import Consumer

        return Consumer(self.app.settings, self.name)

    def _listen(self) -> float:
        """A message is worth one task: the one whose turn it is, which need not be the one that it names."""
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
        """What is due while the queue is empty has lost its message, or has waited and never had one."""
        if self._takes_over:
            self.worker.take_over(self._scope)
        if is_idle:
            with self.app.catalog.reading() as tx:
                due = self.app.queue.due(tx, self._scope, _MOST_IN_A_SWEEP)
            if due:
                self.app.catalog.announce([Due(one.id, one.job_id, self.name, one.step) for one in due])
