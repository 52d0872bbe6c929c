"""The `stats` role, and the threads that send heartbeats and email."""

import logging
import os
import secrets
import socket
import threading
import time
from collections import Counter
from contextlib import suppress

from longhold.app.application import App
from longhold.config.settings import PolicySettings
from longhold.errors import LongholdError, MailUnavailable
from longhold.jobs.leadership import Leadership
from longhold.model import Heartbeat
from longhold.monitoring.health_cycle import HealthCycle
from longhold.notifications import outbox
from longhold.roles.base import Role
from longhold.util.clock import now

_MAX_BEAT_SECONDS = 5
# Evictions wait until this process has announced a new policy, so it checks for changes more often than it
# sends heartbeats.
_SETTINGS_SECONDS = 0.5
_WITHOUT_POLICY = {"scheduler", "logger"}

log = logging.getLogger(__name__)


class StatsRole(Role):
    def __init__(self, app: App, stop: threading.Event) -> None:
        super().__init__("stats", app, stop)
        self._leadership = Leadership(app.queue, self.name)
        self._health: HealthCycle | None = None

    def poll(self) -> float:
        monitor = self.app.monitor
        if self._health and self._health.repo is not monitor.repo:
            self._health = None  # The stores or the policy have changed.
        # Earlier health checks are discarded when the leadership is lost, because they may become outdated.
        self._health = (self._health or HealthCycle(monitor)) if self._leadership.acquire() else None
        if self._health:
            self._health.cycle()
        return self.app.settings.stats.interval_seconds

    def close(self) -> None:
        with suppress(LongholdError):
            self._leadership.step_down()


class MailRole(Role):
    def __init__(self, app: App, stop: threading.Event) -> None:
        super().__init__("mail", app, stop)

    def poll(self) -> float:
        catalog, settings = self.app.catalog, self.app.settings
        outbox.notify_followers(catalog, settings)
        try:
            while not self.stop.is_set() and outbox.send_next(catalog, settings):
                pass
        except MailUnavailable as outage:
            log.warning("mail could not be sent and will be tried again: %s", outage)
            return settings.mail.retry_seconds
        return min(settings.stats.interval_seconds, 5)


class HeartbeatRole(Role):
    """Publishes the process's heartbeat and policy.

    Each beat also restores values that the cache has lost.
    """

    def __init__(self, app: App, roles: list[Role]) -> None:
        super().__init__("heartbeat", app, threading.Event())
        self._roles = roles
        self._seconds = min(_MAX_BEAT_SECONDS, app.settings.jobs.lease_seconds / 4)
        self._process = secrets.token_hex(8)
        self._started = now()
        self._counted: Counter[Role] = Counter()
        self._has_policy = not {role.name for role in roles} <= _WITHOUT_POLICY
        self._announced: tuple[PolicySettings, str | None] = app.settings.policy, None
        self._announced_since = now()
        self._next_beat = 0.0

    def poll(self) -> float:
        state = self.app.repo.policy, self.app.settings_fault
        if state != self._announced or time.monotonic() >= self._next_beat:
            self._announce(*state)
            self._beat()
            self._next_beat = time.monotonic() + self._seconds
        return min(self._seconds, _SETTINGS_SECONDS)

    def _announce(self, policy: PolicySettings, fault: str | None) -> None:
        policies = self.app.policies
        if policy != self._announced[0]:
            policies.forget_command()
        since = self._announced_since if (policy, fault) == self._announced else now()
        if self._has_policy:
            policies.announce(self._process, policy, fault, since, 4 * self._seconds)
        self._announced, self._announced_since = (policy, fault), since

    def _beat(self) -> None:
        workers = self.app.workers
        workers.beat(self._process, list(map(self._beat_of, self._roles)), 4 * self._seconds)
        self._publish_task_counts()
        workers.waiting(cache_seconds=self._seconds)
        self.app.pauses.mirror()

    def close(self) -> None:
        with suppress(LongholdError):
            self.app.policies.withdraw(self._process)
            self.app.workers.remove(self._process)
            self._publish_task_counts()

    def _publish_task_counts(self) -> None:
        for role in self._roles:
            if more := role.tasks_done - self._counted[role]:
                self.app.workers.count_done(role.name, more)
                self._counted[role] += more

    def _beat_of(self, role: Role) -> Heartbeat:
        task = role.current_task
        doing = (task.job_id, task.step) if task else (None, None)
        return Heartbeat(role.name, socket.gethostname(), os.getpid(), self._started, *doing)
