"""The role that makes copies and evicts, by the clock."""

import logging
import threading
import time
from contextlib import suppress
from datetime import timedelta

from longhold.care import bundling, copying, evict, migrate, room
from longhold.care.recall import release_unneeded
from longhold.catalog import Transaction, jobs
from longhold.catalog.columns import now
from longhold.catalog.scope import Scope
from longhold.errors import LongholdError, StoreUnavailable
from longhold.model import Job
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
            flush = False
            with suppress(StoreUnavailable):  # A cache that is down takes no new packs.
                flush = room.is_pressed_by(vault, name)
            if migrate.is_due(vault, name, flush):
                self._schedule("migrate", name, migrate.MigrateRequest(flush, name))
        if evict.is_due(vault):
            self._schedule("evict", None, evict.EvictRequest())

    def _schedule(self, kind: str, label: str | None, request: object) -> None:
        parts = self.parts
        rest = timedelta(seconds=_BACK_OFF * parts.settings.policy.interval_seconds)
        parts.queue.notice_interrupted()
        with parts.catalog.writing() as tx:
            for last in jobs.within(tx, Scope(), jobs.Wanted([kind], label=label), None, 1, backwards=True):
                if not last.ended or (
                    last.state != "done" and last.ended > now() - rest and not self._has_news(tx, last)
                ):
                    return
            parts.queue.add(tx, kind, self._user, label, request, for_roles=True)

    def _has_news(self, tx: Transaction, last: Job) -> bool:
        """An evict that fell short need not rest if copies have been made since."""
        newest = jobs.within(tx, Scope(), jobs.Wanted(["migrate"], "done"), None, 1, backwards=True)
        return last.kind == "evict" and any(one.ended and one.ended > last.created for one in newest)
