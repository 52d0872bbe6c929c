"""Elect one process to perform a role that must not run twice. The other processes stand by."""

from datetime import timedelta

from longhold.catalog import role_state
from longhold.jobs.queue import JobQueue
from longhold.util.clock import now


class Leadership:
    def __init__(self, queue: JobQueue, role: str) -> None:
        self.is_held: bool | None = None  # None before the first attempt to acquire it.
        self._catalog, self._presence = queue.catalog, queue.presence
        self._term = timedelta(seconds=queue.settings.jobs.lease_seconds)
        self._has_passed = queue.has_passed
        self._role = role

    def acquire(self) -> bool:
        """Acquire the leadership if it is free, or renew it. Return whether this process is the leader."""
        with self._catalog.reading() as tx:
            leader = role_state.leader_of(tx, self._role)
        is_held = leader is not None and leader[0] == self._presence.name
        if (
            leader is None
            or self._has_passed(leader[1] - self._term / 2 * is_held)
            or self._presence.is_alive(leader[0]) is False
        ):
            with self._catalog.writing() as tx:
                if is_held := role_state.leader_of(tx, self._role) == leader:
                    role_state.appoint_leader(tx, self._role, self._presence.name, now() + self._term)
        self.is_held = is_held
        return is_held

    def step_down(self) -> None:
        """Give up the leadership, so that a standby process need not wait for it to expire."""
        if self.is_held:
            with self._catalog.writing() as tx:
                if (leader := role_state.leader_of(tx, self._role)) and leader[0] == self._presence.name:
                    role_state.appoint_leader(tx, self._role, leader[0], now() - timedelta(days=1))
