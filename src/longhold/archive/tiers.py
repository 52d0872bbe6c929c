"""Move copies between stores, and see where they are."""

from longhold.archive.base import Base
from longhold.errors import UsageError
from longhold.model import CopySummary, Holding, Job, Progress
from longhold.nearline import arguments
from longhold.nearline.arguments import Paths
from longhold.nearline.stage import StageRequest
from longhold.tiering import copy_summary
from longhold.tiering.evict import EvictRequest
from longhold.tiering.migrate import MigrateRequest


class TierCalls(Base):
    def migrate(self, *, progress: Progress | None = None) -> Job:
        """Make the copies that the policy asks for. Bundles go to tape however small they are."""
        self._app.check_has_content()
        self._app.recover()
        return self._app.run(self._queue.submit("migrate", self.user, None, MigrateRequest()), progress)

    def evict(
        self, label: str | None = None, *, everything: bool = False, progress: Progress | None = None
    ) -> Job:
        """Free the caches down to the low watermark; or of one holding, or of `everything` that may go."""
        request = EvictRequest(None if label is None else self._holding_at(label, None)[0].id, everything)
        if not (self.settings.policy.cache or self.settings.policy.drain):
            raise UsageError(
                "there is nothing to evict from", "Only policy.cache and policy.drain are evicted."
            )
        self._app.check_has_content()
        self._app.recover()
        return self._app.run(self._queue.submit("evict", self.user, label, request), progress)

    def stage(
        self,
        label: str,
        paths: Paths = (),
        *,
        version: int | None = None,
        queue: bool = False,
        progress: Progress | None = None,
    ) -> Job:
        """Recall a holding, or the `paths` and patterns in it, so that a get need not wait."""
        holding, shown = self._holding_at(label, version)
        request = StageRequest(holding.id, shown.number, list(arguments.encoded(paths)), not queue)
        self._app.recover()
        self._check_broker(queue)
        return self._start(self._queue.submit("stage", self.user, label, request, (), queue), queue, progress)

    def pin(self, label: str, pinned: bool = True) -> None:
        """A pinned holding is not evicted from a cache."""
        copy_summary.pin(self._repo, self._actor, self._holding_at(label, None)[0], pinned)

    def copies(self, holding: str | Holding | None = None) -> CopySummary:
        """Where a holding's copies are, or those of the whole archive."""
        if isinstance(holding, str):
            holding = self._holding_at(holding, None)[0]
        return copy_summary.summarize(self._repo, holding.id if holding else None)
