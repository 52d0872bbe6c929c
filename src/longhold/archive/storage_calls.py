"""The calls of the Python API that check, copy and recall what is stored."""

from collections.abc import Iterator

from longhold.archive.core import Tags, tag_filter
from longhold.archive.holding_calls import HoldingCalls
from longhold.model import (
    CopySummary,
    Event,
    Holding,
    Job,
    Progress,
)
from longhold.model.reports import Report, StoreStatus
from longhold.nearline import arguments
from longhold.nearline.arguments import Paths
from longhold.nearline.working_folder import with_local_paths
from longhold.service import later_checks, storage
from longhold.service.operation import ById, NoArguments


class StorageCalls(HoldingCalls):
    def verify(
        self,
        label: str | None = None,
        *,
        repair: bool = False,
        recall: bool = False,
        only_due: bool = False,
        max_bytes: int | None = None,
        max_seconds: float | None = None,
        progress: Progress | None = None,
    ) -> Job:
        """Read copies back. The job is "partial" if anything stays damaged, and its findings say what.

        With a budget or with `only_due`, it begins with the copies that have gone longest without a check.
        """
        request = storage.Verify(self._id_or_all(label), repair, recall, only_due, max_bytes, max_seconds)
        return self.run_job(storage.verify, request, progress)

    def events(self, label: str) -> Iterator[Event]:
        """List a holding's preservation events from its ingest on, oldest first."""
        return iter(self.call(storage.list_events, storage.ListEvents(self.holding(label).id)))

    def report(self, label: str | None = None, *, tags: Tags | None = None) -> Report:
        """Return the preservation report for the archive, for one holding, or for those with some tags."""
        if label is None and not tags:
            return self.call(storage.get_report, NoArguments())
        return self.call(
            storage.report_on_holdings, storage.ReportOnHoldings(self._id_or_all(label), tag_filter(tags))
        )

    def identify(self, label: str, *, queue: bool = False, progress: Progress | None = None) -> Job:
        """Identify and check the formats of the files in all versions of a holding."""
        return self.run_job(later_checks.identify, ById(self.holding(label).id), progress, queue)

    def scan(self, label: str, *, queue: bool = False, progress: Progress | None = None) -> Job:
        """Scan the files in all versions of a holding for viruses. The findings name infected files."""
        return self.run_job(later_checks.scan, ById(self.holding(label).id), progress, queue)

    def copies(self, holding: str | Holding | None = None) -> CopySummary:
        """Count the copies of a holding in each store, or those of the whole archive."""
        if holding_id := holding.id if isinstance(holding, Holding) else self._id_or_all(holding):
            return self.call(storage.get_copies, ById(holding_id))
        return self.call(storage.get_all_copies, NoArguments())

    def stores(self) -> list[StoreStatus]:
        """List the stores, each with its state and what it lacks."""
        return self.call(storage.list_stores, NoArguments()).stores

    def migrate(self, *, progress: Progress | None = None) -> Job:
        """Make the copies that the policy asks for. Bundles go to tape even if they are not full."""
        return self.run_job(storage.migrate, NoArguments(), progress)

    def evict(
        self, label: str | None = None, *, everything: bool = False, progress: Progress | None = None
    ) -> Job:
        """Free the caches down to the low watermark, or evict one holding, or `everything` that may go."""
        return self.run_job(storage.evict, storage.Evict(self._id_or_all(label), everything), progress)

    def stage(
        self,
        label: str,
        paths: Paths = (),
        *,
        version: int | None = None,
        queue: bool = False,
        progress: Progress | None = None,
    ) -> Job:
        """Recall a holding from tape, or the `paths` and patterns in it, so that a get need not wait."""
        archived = self.archived(label, version)
        request = storage.Stage(
            archived.holding.id, with_local_paths(archived, arguments.encoded(paths)), version
        )
        return self.run_job(storage.stage, request, progress, queue)

    def pin(self, label: str, pinned: bool = True) -> None:
        """A pinned holding is not evicted from a cache."""
        self.call(storage.pin if pinned else storage.unpin, ById(self.holding(label).id))
