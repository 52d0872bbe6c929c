"""The role that makes copies, evicts and purges."""

import logging
from contextlib import suppress

from longhold.care import bundling, copying, evict, migrate, purge, room
from longhold.care.recall import release_unneeded
from longhold.catalog import Transaction, jobs
from longhold.catalog.columns import now
from longhold.catalog.scope import Scope
from longhold.errors import LongholdError, StoreUnavailable
from longhold.model import Job
from longhold.roles.timed import Timed

log = logging.getLogger(__name__)


class Tiering(Timed):
    def look(self) -> None:
        if self.parts.is_paused("ingest"):
            return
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
                self.schedule("migrate", f"to {name}", migrate.MigrateRequest(flush, name), self.has_rested)
        if evict.is_due(vault):
            self.schedule("evict", "scheduled", evict.EvictRequest(), self._may_evict_again)
        if purge.is_due(vault):
            self.schedule_every(self.parts.settings.deletion.purge_hours, "purge", "scheduled", {})

    def _may_evict_again(self, tx: Transaction, last: Job) -> bool:
        """One that fell short need not rest if copies have been made since."""
        newest = jobs.within(tx, Scope(), jobs.Wanted(["migrate"], "done"), None, 1, backwards=True)
        return self.has_rested(tx, last) or any(
            one.ended and last.created < one.ended <= now() for one in newest
        )
