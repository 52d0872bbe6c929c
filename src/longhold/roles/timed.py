"""A role that runs tasks, and queues jobs of its own by the clock."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import timedelta

from longhold.app.application import App
from longhold.catalog import Transaction, jobs, journal
from longhold.catalog.scope import Scope
from longhold.model import Job
from longhold.roles.working import Working
from longhold.util.clock import has_elapsed, latest_present, now

# After a job that fell short, so many intervals pass before the next.
_BACK_OFF = 10


class Timed(Working, ABC):
    def __init__(self, name: str, app: App, stop: threading.Event, user: str) -> None:
        super().__init__(name, app, stop)
        self._user = user
        self._next_look = 0.0

    @abstractmethod
    def look(self) -> None: ...

    def turn(self) -> float:
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + self.app.settings.policy.interval_seconds
            self.look()
        return super().turn()

    def catch_up(self) -> None:
        for _ in ("its jobs", "and those that follow from them"):
            self.look()
            super().catch_up()

    def schedule(
        self, kind: str, name: str, request: object, may_follow: Callable[[Transaction, Job], bool]
    ) -> None:
        """Unless the last job of this kind and name is still running, or may not be followed yet."""
        app = self.app
        app.queue.notice_interrupted()
        with app.catalog.writing() as tx:
            for last in jobs.within(tx, Scope(), jobs.JobFilter([kind], name=name), None, 1, backwards=True):
                if not last.ended or not may_follow(tx, last):
                    return
            jobs.change(tx, app.queue.add(tx, kind, self._user, None, request, for_roles=True), name=name)

    def schedule_every(self, hours: float, kind: str, name: str, request: object) -> None:
        """The first comes so long after the archive's first record. With no hours, there is none."""
        period = timedelta(hours=hours)
        with self.app.catalog.reading() as tx:
            is_young = journal.has_begun_by(tx, latest_present()) and not journal.has_begun_by(
                tx, now() - period
            )
            if not hours or not journal.last_number(tx) or is_young:
                return
        self.schedule(kind, name, request, lambda _, last: has_elapsed(last.created, period))

    def has_rested(self, _: Transaction, last: Job) -> bool:
        rest = timedelta(seconds=_BACK_OFF * self.app.settings.policy.interval_seconds)
        return last.state == "done" or bool(last.ended and has_elapsed(last.ended, rest))
