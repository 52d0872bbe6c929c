"""The role that makes copies, evicts and purges."""

import logging
from contextlib import suppress

from longhold.catalog import Transaction, jobs
from longhold.catalog.scope import Scope
from longhold.errors import LongholdError, StoreUnavailable
from longhold.lifecycle import purge
from longhold.model import Job
from longhold.repository import capacity
from longhold.roles.timed import Timed
from longhold.tiering import bundling, evict, migrate, replication
from longhold.tiering.recall import release_unneeded
from longhold.util.clock import now

log = logging.getLogger(__name__)


class Tiering(Timed):
    def look(self) -> None:
        if self.app.is_paused("ingest"):
            return
        repo = self.app.repo
        for name in filter(repo.takes_bundles, repo.policy.copies):
            try:
                replication.refuse_overdue(repo, name, bundling.confirm(repo, repo.stores[name]))
            except LongholdError as error:
                log.warning("%s", error)
        release_unneeded(repo)
        for name in repo.policy.copies:
            flush = False
            with suppress(StoreUnavailable):  # A cache that is down takes no new packs.
                flush = capacity.is_pressed_by(repo, name)
            if migrate.is_due(repo, name, flush):
                self.schedule("migrate", f"to {name}", migrate.MigrateRequest(flush, name), self.has_rested)
        if evict.is_due(repo):
            self.schedule("evict", "scheduled", evict.EvictRequest(), self._may_evict_again)
        if purge.is_due(repo):
            self.schedule_every(self.app.settings.deletion.purge_hours, "purge", "scheduled", {})

    def _may_evict_again(self, tx: Transaction, last: Job) -> bool:
        """One that fell short need not rest if copies have been made since."""
        newest = jobs.within(tx, Scope(), jobs.JobFilter(["migrate"], "done"), None, 1, backwards=True)
        return self.has_rested(tx, last) or any(
            one.ended and last.created < one.ended <= now() for one in newest
        )
