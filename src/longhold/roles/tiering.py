"""The role that makes copies and evicts, by the clock."""

import logging
import threading
import time
from datetime import timedelta

from longhold.care import bundling, copying, evict, migrate
from longhold.care.recall import release_unneeded
from longhold.catalog import jobs
from longhold.catalog.columns import now
from longhold.catalog.scope import Scope
from longhold.errors import LongholdError
from longhold.roles.working import Working
from longhold.wiring import Parts

# After a job that fell short, so many intervals pass before the next.
_BACK_OFF = 10

log = logging.getLogger(__name__)


class Tiering(Working):
    def __init__(self, parts: Parts, stop: threading.Event, user: str) -> None:
        super().__init__("archive-put", parts, stop)
        self._user = user
        self._next_look = 0.0

    def turn(self) -> float:
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + self.parts.settings.policy.interval_seconds
            self._look()
        return super().turn()

    def catch_up(self) -> None:
        for _ in ("copies", "then room"):
            self._look()
            super().catch_up()

    def _look(self) -> None:
        vault = self.parts.vault
        for name in filter(vault.takes_bundles, vault.policy.copies):
            try:
                copying.refuse_overdue(vault, name, bundling.confirm(vault, vault.stores[name]))
            except LongholdError as error:
                log.warning("%s", error)
        release_unneeded(vault)
        for name in vault.policy.copies:
            if migrate.is_due(vault, name):
                self._schedule("migrate", name, migrate.MigrateRequest(flush=False, store=name))
        if evict.is_due(vault):
            self._schedule("evict", None, evict.EvictRequest())

    def _schedule(self, kind: str, label: str | None, request: object) -> None:
        parts = self.parts
        rest = timedelta(seconds=_BACK_OFF * parts.settings.policy.interval_seconds)
        parts.queue.notice_interrupted()
        with parts.catalog.writing() as tx:
            for last in jobs.within(tx, Scope(), jobs.Wanted([kind], label=label), None, 1, backwards=True):
                if not last.ended or (last.state != "done" and last.ended > now() - rest):
                    return
            parts.queue.add(tx, kind, self._user, label, request, for_roles=True)
