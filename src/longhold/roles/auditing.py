"""The role that audits and repairs the copies, and backs the catalog up."""

from longhold.catalog import packs
from longhold.integrity.scrub_schedule import VerifyRequest
from longhold.roles.timed import Timed


class Auditing(Timed):
    def look(self) -> None:
        settings = self.app.current_settings()
        audit = settings.audit
        with self.app.catalog.reading() as tx:
            has_damage = packs.any_to_repair(tx, settings.policy.stores)
        if has_damage and audit.repair:
            self.schedule("verify", "repair", VerifyRequest(None, True, only_damaged=True), self.has_rested)
        budget = audit.max_bytes, 60 * audit.max_minutes
        request = VerifyRequest(None, audit.repair, only_due=True, max_bytes=budget[0], max_seconds=budget[1])
        self.schedule_every(audit.every_hours, "verify", "audit", request)
        self.schedule_every(settings.backup.every_hours, "backup", "scheduled", {})
