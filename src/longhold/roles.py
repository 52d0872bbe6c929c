"""The long-running roles. Each is a function that does what is due, and runs in a thread of its own."""

import logging
import threading
from collections.abc import Callable, Iterable

from longhold.catalog import tasks
from longhold.deposit import downloads, recovery
from longhold.deposit.scheduler import Scheduler
from longhold.deposit.settling import settle_ended
from longhold.errors import LongholdError, UsageError
from longhold.names import show
from longhold.wiring import Parts

log = logging.getLogger(__name__)

ROLES = ("scheduler", "loader", "retriever", "purger")

_LOADERS_TASKS = tasks.Queued("deposit", ("plan", "finish"))
_RETRIEVERS_TASKS = tasks.Queued("retrieve", ("plan", "finish"))
_IDLE_SECONDS = 0.2


class Roles:
    def __init__(
        self, parts: Parts, names: Iterable[str], user: str, group: str, stop: threading.Event
    ) -> None:
        self._names = list(names)
        if unknown := next((name for name in self._names if name not in ROLES), None):
            raise UsageError(f"there is no role '{show(unknown)}'", f"The roles are: {', '.join(ROLES)}.")
        self._parts = parts
        self._stop = stop
        self._worker = parts.new_worker(stop)
        self._interval = parts.settings.deposit.interval_seconds
        self._scheduler = Scheduler(parts.door, user, group)

    def run(self) -> None:
        """Until `stop` is set, or Ctrl-C. Work in hand then goes back to the queue."""
        threads = [threading.Thread(target=self._keep_up, args=(name,), name=name) for name in self._names]
        try:
            for thread in threads:
                thread.start()
            self._stop.wait()
        finally:
            self._stop.set()
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join()

    def run_once(self) -> None:
        """Do all that is due, and return."""
        for name in sorted(set(self._names), key=("purger", *ROLES).index):
            if name == "scheduler":
                # An upload is complete if it stays as it is between two looks.
                if self._scheduler.tick():
                    self._stop.wait(self._parts.settings.deposit.quiet_seconds)
                    self._scheduler.tick()
            else:
                while not self._stop.is_set() and not self._turn(name):
                    pass
        if "purger" in self._names:
            self._turn("purger")

    def _keep_up(self, name: str) -> None:
        pause = 0.0
        while not self._stop.wait(pause):
            try:
                pause = self._turn(name)
            except Exception as error:
                log.error("%s: %s", name, error, exc_info=not isinstance(error, LongholdError | OSError))
                pause = max(self._interval, self._parts.settings.deposit.hold_seconds)

    def _turn(self, name: str) -> float:
        """Returns how long to rest."""
        turns: dict[str, Callable[[], float]] = {
            "scheduler": self._schedule,
            "loader": lambda: self._work(_LOADERS_TASKS, take_over=False),
            "retriever": lambda: self._work(_RETRIEVERS_TASKS, take_over=True),
            "purger": self._purge,
        }
        return turns[name]()

    def _schedule(self) -> float:
        self._scheduler.tick()
        return self._interval

    def _work(self, scope: tasks.Queued, take_over: bool) -> float:
        job_id = self._worker.run_next(scope, take_over)
        if job_id is None:
            return min(_IDLE_SECONDS, self._interval)
        settle_ended(self._parts.door, job_id)
        job = self._parts.queue.get(job_id)
        if job.ended or job.waiting_for:
            state = f"waits for {job.waiting_for}" if job.waiting_for else job.state
            what = "ticket" if job.kind == "deposit" else "retrieval"
            log.info("%s %s: %s", what, job_id, ": ".join(filter(None, (state, job.error or job.label))))
        return 0

    def _purge(self) -> float:
        parts = self._parts
        recovery.notice_dead_loaders(parts.door)
        while not self._stop.is_set() and not self._work(recovery.PURGERS_TASKS, take_over=False):
            pass
        parts.recover()
        settle_ended(parts.door)
        downloads.purge(parts.settings.download)
        return self._interval
