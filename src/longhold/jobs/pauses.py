"""Pause and resume ingest and retrieval.

The catalog holds the pauses. They are mirrored to the key-value cache, under the keys that koala uses.
"""

import logging

from longhold.catalog import Catalog, Transaction, audit, kv_cache, role_state, tasks
from longhold.config.maintenance import OutageSettings
from longhold.errors import Paused, RedisUnavailable, UsageError
from longhold.jobs.kv_cache import KeyValueCache
from longhold.model import BREAKER, MANUAL, STORAGE_DOWN, Actor, Pause
from longhold.notifications import alerts
from longhold.util.clock import now
from longhold.util.names import show

ROLES = {"ingest": "loader", "retrieval": "retriever"}
_MEANINGS = {"ingest": "adding and changing data", "retrieval": "reading data from the archive"}
_PRIORITY = {STORAGE_DOWN: 0, BREAKER: 1, MANUAL: 2}
BREAKER_ALERT = "circuit-breaker"
# The key prefix of the circuit breaker's error counts. Resuming ingest clears them.
ERROR_COUNTS = "longhold:loader-errors:"

# The kinds of job that a manual pause blocks. Automatic pauses block only the loader role.
_BLOCKED_KINDS = {
    "ingest": (
        "put",
        "deposit",
        "migrate",
        "evict",
        "purge",
        "verify",
        "identify",
        "scan",
        "import",
        "convert",
    ),
    "retrieval": ("get", "retrieve", "stage", "diff", "verify", "identify", "scan"),
}
# These still run as commands, because an operator may have paused the archive in order to run them.
_ALLOWED_AS_COMMANDS = ("migrate", "evict", "purge", "verify", "import", "convert")
_PAUSED_KEYS = {"ingest": "apps:scheduler:paused", "retrieval": "apps:retriever:paused"}
_READY_KEY = "ready_for_ingest"

log = logging.getLogger(__name__)


def is_automatic(reason: str) -> bool:
    return reason.startswith("auto:")


def ends_by_itself(pause: Pause | None, settings: OutageSettings) -> bool:
    return bool(pause and is_automatic(pause.reason) and settings.auto_resume)


def in_force(tx: Transaction, what: str) -> Pause | None:
    return role_state.pauses_by_role(tx).get(_role(what))


def start(tx: Transaction, what: str, reason: str) -> bool:
    """Start a pause and return True, unless a pause with the same or a higher priority is in force."""
    if (old := in_force(tx, what)) and _PRIORITY[reason] <= _PRIORITY[old.reason]:
        return False
    role_state.add_pause(tx, _role(what), Pause(what, reason, now()))
    return True


def release(tx: Transaction, what: str) -> None:
    """End the pause, and wake the tasks that wait for it."""
    role_state.remove_pause(tx, _role(what))
    tasks.wake_all(tx, waiting_for(what))


def manually_paused(tx: Transaction) -> list[str]:
    """Return what an operator has paused: "ingest", "retrieval", both or neither."""
    return sorted(pause.what for pause in role_state.pauses_by_role(tx).values() if pause.reason == MANUAL)


def blocking_job(tx: Transaction, kind: str, is_command: bool) -> list[str]:
    """Return the manual pauses that block a job of this kind."""
    if is_command and kind in _ALLOWED_AS_COMMANDS:
        return []
    return [what for what in manually_paused(tx) if kind in _BLOCKED_KINDS[what]]


def blocking_task(tx: Transaction, task: tasks.Task) -> str | None:
    """Return what the task has to wait for, or None if no pause blocks it.

    A pause does not block the last steps of a deposit or a retrieval.
    """
    if task.kind in ("deposit", "retrieve") and task.step in ("finish", "recover"):
        return None
    return next(map(waiting_for, blocking_job(tx, task.kind, is_command=not task.role)), None)


def waiting_for(what: str) -> str:
    return f"an operator to resume {what}, which is paused"


def refuse_if_paused(catalog: Catalog, what: str) -> None:
    """Raise if an operator has paused `what`. This is for work that is not a job, and so cannot wait."""
    with catalog.reading() as tx:
        if what in manually_paused(tx):
            raise Paused(
                f"an operator has paused {what} ({_MEANINGS[what]})", "Try again when the pause has ended."
            )


class Pauses:
    def __init__(self, catalog: Catalog, kv_cache: KeyValueCache) -> None:
        self._catalog = catalog
        self._kv_cache = kv_cache

    def all(self) -> list[Pause]:
        with self._catalog.reading() as tx:
            return sorted(role_state.pauses_by_role(tx).values(), key=lambda pause: pause.what)

    def pause(self, what: str, actor: Actor) -> Pause:
        with self._catalog.writing() as tx:
            start(tx, what, MANUAL)
            audit.add(tx, actor, "paused", what)
            pause = in_force(tx, what)
        self.mirror_if_possible()
        assert pause
        return pause

    def resume(self, what: str, actor: Actor) -> Pause | None:
        """End the pause and return it. Return None if there was no pause."""
        with self._catalog.writing() as tx:
            if pause := in_force(tx, what):
                release(tx, what)
                audit.add(tx, actor, "resumed", what, f"reason: {pause.reason}")
                if what == "ingest":
                    alerts.end(tx, BREAKER_ALERT, f"{actor.name} has resumed ingest.")
                for name in kv_cache.starting_with(tx, ERROR_COUNTS) if what == "ingest" else ():
                    kv_cache.remove(tx, name)
        self.mirror_if_possible()
        return pause

    def mirror(self) -> None:
        """Write the current pauses to the key-value cache."""
        reasons = {pause.what: pause.reason.encode() for pause in self.all()}
        wanted: dict[str, bytes | None] = {_READY_KEY: b"False" if "ingest" in reasons else b"True"}
        for what, flag in _PAUSED_KEYS.items():
            wanted |= {f"{flag}:reason": reasons.get(what), flag: b"1" if what in reasons else None}
        for key, value in wanted.items():
            if self._kv_cache.get(key) != value:
                self._kv_cache.put(key, value) if value else self._kv_cache.remove(key)

    def mirror_if_possible(self) -> None:
        try:
            self.mirror()
        except RedisUnavailable as outage:
            log.warning("%s; the workers will copy the pause to Redis when it is back", outage)


def _role(what: str) -> str:
    if what not in ROLES:
        raise UsageError(f"'{show(what)}' cannot be paused", "Choose ingest or retrieval.")
    return ROLES[what]
