"""The roles that schedule and run the archive's maintenance."""

import logging
from contextlib import suppress
from datetime import timedelta

from longhold.catalog import Transaction, jobs, packs
from longhold.catalog.scope import Scope
from longhold.errors import LongholdError, StoreUnavailable
from longhold.integrity.scrub_schedule import VerifyRequest
from longhold.lifecycle import purge
from longhold.model import Job
from longhold.nlds import convert
from longhold.repository import capacity
from longhold.roles.base import PeriodicRole
from longhold.tiering import bundling, evict, migrate, replication
from longhold.tiering.recall import release_unneeded
from longhold.util.clock import has_elapsed, now

log = logging.getLogger(__name__)


class TieringRole(PeriodicRole):
    """The `archive-put` role, which migrates, evicts and purges."""

    def schedule_jobs(self) -> None:
        if self.app.is_paused("ingest"):
            return
        repo = self.app.repo
        for name in filter(repo.takes_bundles, repo.policy.copies):
            try:
                replication.refuse_overdue(repo, name, bundling.confirm_on_tape(repo, repo.stores[name]))
            except LongholdError as error:
                log.warning("%s", error)
        release_unneeded(repo)
        for name in repo.policy.copies:
            flush = False
            with suppress(StoreUnavailable):  # A cache that is down takes no new packs.
                flush = capacity.is_cache_waiting_for(repo, name)
            if migrate.is_due(repo, name, flush):
                self.schedule(
                    "migrate", f"to {name}", migrate.MigrateRequest(flush, name), self.may_run_again
                )
        if evict.is_due(repo):
            self.schedule("evict", "scheduled", evict.EvictRequest(), self._may_evict_again)
        if purge.is_due(repo):
            self.schedule_every(self.app.settings.deletion.purge_hours, "purge", "scheduled", {})
        if (rate := self.app.settings.nlds.convert_bytes_per_hour) and convert.is_due(repo):
            request, hour = convert.ConvertRequest(rate), timedelta(hours=1)
            self.schedule("convert", "scheduled", request, lambda _, last: has_elapsed(last.created, hour))

    def _may_evict_again(self, tx: Transaction, last: Job) -> bool:
        """Return whether to evict again. After an incomplete eviction, a migration ends the back-off."""
        newest = jobs.within(tx, Scope(), jobs.JobFilter(["migrate"], "done"), None, 1, backwards=True)
        return self.may_run_again(tx, last) or any(
            migration.ended and last.created < migration.ended <= now() for migration in newest
        )


class AuditorRole(PeriodicRole):
    """The `auditor` role, which verifies and repairs copies, and backs up the catalog."""

    def schedule_jobs(self) -> None:
        settings = self.app.current_settings()
        audit, repo = settings.audit, self.app.repo
        connected = repo.connected(repo.policy.stores)
        with self.app.catalog.reading() as tx:
            has_damage = packs.any_to_repair(tx, connected)
        if has_damage and audit.repair:
            self.schedule(
                "verify", "repair", VerifyRequest(None, True, only_damaged=True), self.may_run_again
            )
        request = VerifyRequest(
            None, audit.repair, only_due=True, max_bytes=audit.max_bytes, max_seconds=60 * audit.max_minutes
        )
        self.schedule_every(audit.every_hours, "verify", "audit", request)
        self.schedule_every(settings.backup.every_hours, "backup", "scheduled", {})
