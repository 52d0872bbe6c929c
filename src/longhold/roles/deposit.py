"""The `scheduler` role, which finds uploaded packages, and the `purger` role, which cleans up.

Both run at intervals, and have no queue in the broker.
"""

import threading
from contextlib import suppress

from longhold.app.application import App
from longhold.deposit import downloads, http_upload, recovery
from longhold.deposit.scheduler import Scheduler
from longhold.deposit.ticket_cleanup import clean_up_ended
from longhold.errors import LongholdError
from longhold.roles.base import Role, TaskRole


class SchedulerRole(Role):
    def __init__(self, app: App, stop: threading.Event, user: str, group: str) -> None:
        super().__init__("scheduler", app, stop)
        self._scheduler = Scheduler(app.deposit, user, group)

    def poll(self) -> float:
        self._scheduler.tick()
        return self.app.settings.deposit.interval_seconds

    def run_due(self) -> None:
        # An upload counts as complete if it is unchanged between two scans.
        if self._scheduler.tick():
            self.stop.wait(self.app.settings.deposit.quiet_seconds)
            self._scheduler.tick()

    def close(self) -> None:
        with suppress(LongholdError):
            self._scheduler.leadership.step_down()


class PurgerRole(TaskRole):
    def __init__(self, app: App, stop: threading.Event) -> None:
        super().__init__("purger", app, stop)

    def poll(self) -> float:
        app = self.app
        recovery.revoke_dead_loaders(app.deposit)
        for scope in recovery.PURGER_TASKS:
            while not self.stop.is_set() and self.report(self.worker.run_next(scope, take_over=False)):
                pass
        app.recover()
        clean_up_ended(app.deposit)
        http_upload.sweep(app.deposit)
        downloads.note_removed(app.catalog, downloads.purge(app.settings.download))
        return app.settings.deposit.interval_seconds

    def run_due(self) -> None:
        self.poll()
