"""Check, repair and rebuild, and see how well all is kept."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path
from typing import Self

from longhold.archive.base import Base
from longhold.archive.read_only import read_only_app
from longhold.catalog import jobs
from longhold.errors import CatalogDamaged, NotFound, UsageError
from longhold.integrity.scrub_schedule import VerifyRequest
from longhold.journal import check_events
from longhold.model import Event, Finding, Job, Progress, Tally, reports
from longhold.monitoring import preservation
from longhold.packio.sweep import sweep
from longhold.recovery import backup
from longhold.recovery.rebuild import rebuild
from longhold.recovery.replay import Rebuilt
from longhold.util.names import show


class CareCalls(Base):
    _is_read_only = False
    _unread: Sequence[Finding] = ()  # What the rebuild of a temporary catalog could not read.

    @contextmanager
    def read_only(self) -> Iterator[Self]:
        """Yield this archive for a `verify` that changes neither the stores nor the catalog.

        The job and its findings are in a temporary copy of the catalog, so read them inside the block.
        """
        with read_only_app(self._app) as (app, unread):
            view = copy(self)
            view._use(app)
            view._is_read_only, view._unread = True, unread
            yield view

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

        With a budget, or `only_due`, it takes first those that have gone longest without a check.
        """
        if not all(
            limit is None or 0 < limit < top for limit, top in ((max_bytes, 2**63), (max_seconds, 10**9))
        ):
            raise UsageError("a budget must be above 0, and within reason")
        if self._is_read_only and (repair or recall):
            raise UsageError("a read-only check cannot repair, and cannot recall from tape")
        if not self._is_read_only:
            self._app.check_has_content()
            self._app.recover()
        holding_id = None if label is None else self._holding_at(label, None)[0].id
        request = VerifyRequest(
            holding_id, repair, recall, only_due, False, max_bytes, max_seconds, self._is_read_only
        )
        job_id = self._queue.submit("verify", self.user, label, request)
        if self._unread:
            with self._catalog.writing() as tx:
                jobs.report(tx, job_id, Tally(), self._unread)
        return self._app.run(job_id, progress)

    def events(self, label: str) -> Iterator[Event]:
        """Checks, repairs and deletions, oldest first. Those of an ingest are in its package."""
        return (
            one.event for one in check_events.events_of(self._catalog, self._holding_at(label, None)[0].id)
        )

    def report(self) -> reports.Report:
        self._app.check_readable()
        return preservation.report(self._repo, self.settings.audit)

    def rebuild(self, *, force: bool = False, progress: Callable[[Rebuilt], None] | None = None) -> Rebuilt:
        """Make the catalog anew from the stores; with `force`, even if it knows more than they do."""
        with suppress(CatalogDamaged):
            self._queue.notice_interrupted()
            sweep(self._repo)
        return rebuild(self._repo, force, progress)

    def backup_catalog(self, *, progress: Progress | None = None) -> Job:
        """Into a new file in `backup.path`, which the job's step "saved" names."""
        self._app.check_has_content()
        return self._app.run(self._queue.submit("backup", self.user, None, {}), progress)

    def restore_catalog(
        self, file: str | os.PathLike[str] | None = None, *, progress: Callable[[int], None] | None = None
    ) -> Path:
        """Fill an empty catalog from a backup, by default the newest. `rebuild` must follow."""
        folder = Path(self.settings.backup.path or "")
        if not (found := [Path(file)] if file else backup.backups_in(folder)):
            raise NotFound(f"there is no backup in {show(str(folder))}", "`longhold rebuild` needs none.")
        backup.restore(found[-1], self._catalog, progress)
        return found[-1]
