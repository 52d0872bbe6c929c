"""A process's heartbeat. Each beat also restores what a board that was lost should show."""

import os
import secrets
import socket
import threading
from collections import Counter
from contextlib import suppress

from longhold.catalog.columns import now
from longhold.errors import LongholdError
from longhold.model import Heartbeat
from longhold.roles.base import Role
from longhold.wiring import Parts

_MAX_SECONDS = 5


class Pulse(Role):
    def __init__(self, parts: Parts, roles: list[Role]) -> None:
        super().__init__("heartbeat", parts, threading.Event())
        self._roles = roles
        self._seconds = min(_MAX_SECONDS, parts.settings.jobs.lease_seconds / 4)
        self._process = secrets.token_hex(8)
        self._started = now()
        self._counted: Counter[Role] = Counter()

    def turn(self) -> float:
        workers = self.parts.workers
        workers.beat(self._process, list(map(self._beat_of, self._roles)), 4 * self._seconds)
        self._count()
        workers.waiting(cache_seconds=self._seconds)
        self.parts.pauses.mirror()
        return self._seconds

    def close(self) -> None:
        with suppress(LongholdError):
            self.parts.workers.leave(self._process)
            self._count()

    def _count(self) -> None:
        for role in self._roles:
            if more := role.tasks_done - self._counted[role]:
                self.parts.workers.count_done(role.name, more)
                self._counted[role] += more

    def _beat_of(self, role: Role) -> Heartbeat:
        task = role.in_hand
        doing = (task.job_id, task.step) if task else (None, None)
        return Heartbeat(role.name, socket.gethostname(), os.getpid(), self._started, *doing)
