"""A process's heartbeat. Each beat also restores what a board that was lost should show."""

import os
import secrets
import socket
import threading
import time
from collections import Counter
from contextlib import suppress

from longhold.app.application import App
from longhold.config.settings import PolicySettings
from longhold.errors import LongholdError
from longhold.model import Heartbeat
from longhold.roles.base import Role
from longhold.util.clock import now

_MAX_SECONDS = 5
# An eviction waits until this process has announced a new policy, so a change is looked for more often.
_SETTINGS_SECONDS = 0.5
_WITHOUT_POLICY = {"scheduler", "logger"}


class HeartbeatThread(Role):
    def __init__(self, app: App, roles: list[Role]) -> None:
        super().__init__("heartbeat", app, threading.Event())
        self._roles = roles
        self._seconds = min(_MAX_SECONDS, app.settings.jobs.lease_seconds / 4)
        self._process = secrets.token_hex(8)
        self._started = now()
        self._counted: Counter[Role] = Counter()
        self._has_policy = not {role.name for role in roles} <= _WITHOUT_POLICY
        self._announced: tuple[PolicySettings, str | None] = app.settings.policy, None
        self._announced_since = now()
        self._next_beat = 0.0

    def turn(self) -> float:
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
        self._count()
        workers.waiting(cache_seconds=self._seconds)
        self.app.pauses.mirror()

    def close(self) -> None:
        with suppress(LongholdError):
            self.app.policies.withdraw(self._process)
            self.app.workers.leave(self._process)
            self._count()

    def _count(self) -> None:
        for role in self._roles:
            if more := role.tasks_done - self._counted[role]:
                self.app.workers.count_done(role.name, more)
                self._counted[role] += more

    def _beat_of(self, role: Role) -> Heartbeat:
        task = role.in_hand
        doing = (task.job_id, task.step) if task else (None, None)
        return Heartbeat(role.name, socket.gethostname(), os.getpid(), self._started, *doing)
