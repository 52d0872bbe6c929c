"""The `stats` role, and the thread that sends mail."""

import logging
import threading
from contextlib import suppress

from longhold.errors import LongholdError, MailUnavailable
from longhold.jobs.leadership import Leadership
from longhold.monitor import post
from longhold.monitor.watch import Watch
from longhold.roles.base import Role
from longhold.wiring import Parts

log = logging.getLogger(__name__)


class Watching(Role):
    def __init__(self, parts: Parts, stop: threading.Event) -> None:
        super().__init__("stats", parts, stop)
        self._leadership = Leadership(parts.queue, self.name)
        self._watch: Watch | None = None

    def turn(self) -> float:
        station = self.parts.station
        if self._watch and self._watch.vault is not station.vault:
            self._watch = None  # The stores or the policy have changed.
        # What it saw in an earlier term says nothing of the time between.
        self._watch = (self._watch or Watch(station)) if self._leadership.seek() else None
        if self._watch:
            self._watch.cycle()
        return self.parts.settings.stats.interval_seconds

    def close(self) -> None:
        with suppress(LongholdError):
            self._leadership.step_down()


class Mailing(Role):
    def __init__(self, parts: Parts, stop: threading.Event) -> None:
        super().__init__("mail", parts, stop)

    def turn(self) -> float:
        catalog, settings = self.parts.catalog, self.parts.settings
        post.tell_followers(catalog, settings)
        try:
            while not self.stop.is_set() and post.send_next(catalog, settings):
                pass
        except MailUnavailable as outage:
            log.warning("%s; the mail waits", outage)
            return settings.mail.retry_seconds
        return min(settings.stats.interval_seconds, 5)
