"""The `stats` role, and the thread that sends mail."""

import logging
import threading
from contextlib import suppress

from longhold.app.application import App
from longhold.errors import LongholdError, MailUnavailable
from longhold.jobs.leadership import Leadership
from longhold.monitoring.health_cycle import HealthCycle
from longhold.notifications import outbox
from longhold.roles.base import Role

log = logging.getLogger(__name__)


class Watching(Role):
    def __init__(self, app: App, stop: threading.Event) -> None:
        super().__init__("stats", app, stop)
        self._leadership = Leadership(app.queue, self.name)
        self._watch: HealthCycle | None = None

    def turn(self) -> float:
        monitor = self.app.monitor
        if self._watch and self._watch.repo is not monitor.repo:
            self._watch = None  # The stores or the policy have changed.
        # What it saw in an earlier term says nothing of the time between.
        self._watch = (self._watch or HealthCycle(monitor)) if self._leadership.seek() else None
        if self._watch:
            self._watch.cycle()
        return self.app.settings.stats.interval_seconds

    def close(self) -> None:
        with suppress(LongholdError):
            self._leadership.step_down()


class Mailing(Role):
    def __init__(self, app: App, stop: threading.Event) -> None:
        super().__init__("mail", app, stop)

    def turn(self) -> float:
        catalog, settings = self.app.catalog, self.app.settings
        outbox.tell_followers(catalog, settings)
        try:
            while not self.stop.is_set() and outbox.send_next(catalog, settings):
                pass
        except MailUnavailable as outage:
            log.warning("%s; the mail waits", outage)
            return settings.mail.retry_seconds
        return min(settings.stats.interval_seconds, 5)
