"""The two roles of the deposit door that go by the clock, and have no queue."""

import threading
from contextlib import suppress

from longhold.deposit import downloads, intake, recovery
from longhold.deposit.scheduler import Scheduler
from longhold.deposit.settling import settle_ended
from longhold.errors import LongholdError
from longhold.roles.base import Role
from longhold.roles.working import Working
from longhold.wiring import Parts


class Scheduling(Role):
    def __init__(self, parts: Parts, stop: threading.Event, user: str, group: str) -> None:
        super().__init__("scheduler", parts, stop)
        self._scheduler = Scheduler(parts.door, user, group)

    def turn(self) -> float:
        self._scheduler.tick()
        return self.parts.settings.deposit.interval_seconds

    def catch_up(self) -> None:
        # An upload is complete if it stays as it is between two looks.
        if self._scheduler.tick():
            self.stop.wait(self.parts.settings.deposit.quiet_seconds)
            self._scheduler.tick()

    def close(self) -> None:
        with suppress(LongholdError):
            self._scheduler.leadership.step_down()


class Purging(Working):
    def __init__(self, parts: Parts, stop: threading.Event) -> None:
        super().__init__("purger", parts, stop)

    def turn(self) -> float:
        parts = self.parts
        recovery.notice_dead_loaders(parts.door)
        for scope in recovery.PURGERS_TASKS:
            while not self.stop.is_set() and self.report(self.worker.run_next(scope, take_over=False)):
                pass
        parts.recover()
        settle_ended(parts.door)
        intake.sweep(parts.door)
        downloads.note_removed(parts.catalog, downloads.purge(parts.settings.download))
        return parts.settings.deposit.interval_seconds

    def catch_up(self) -> None:
        self.turn()
