"""Check, repair and rebuild, and see how well all is kept."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from longhold.archive.base import Base
from longhold.care import backup, history, preservation
from longhold.care.rebuild import rebuild
from longhold.care.replay import Rebuilt
from longhold.care.rota import VerifyRequest
from longhold.care.storing import sweep
from longhold.errors import CatalogDamaged, NotFound, UsageError
from longhold.jobs.crew import Progress
from longhold.model import Event, Job
from longhold.names import show


class CareCalls(Base):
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
        holding_id = None if label is None else self._holding_at(label, None)[0].id
        self._parts.check_has_content()
        self._parts.recover()
        request = VerifyRequest(holding_id, repair, recall, only_due, False, max_bytes, max_seconds)
        return self._parts.run(self._queue.submit("verify", self.user, label, request), progress)

    def events(self, label: str) -> Iterator[Event]:
        """Checks, repairs and deletions, oldest first. Those of an ingest are in its package."""
        return (one.event for one in history.happenings(self._catalog, self._holding_at(label, None)[0].id))

    def report(self) -> preservation.Report:
        self._parts.check_readable()
        return preservation.report(self._vault, self.settings.audit)

    def rebuild(self, *, force: bool = False, progress: Callable[[Rebuilt], None] | None = None) -> Rebuilt:
        """Make the catalog anew from the stores; with `force`, even if it knows more than they do."""
        with suppress(CatalogDamaged):
            self._queue.notice_interrupted()
            sweep(self._vault)
        return rebuild(self._vault, force, progress)

    def backup_catalog(self, *, progress: Progress | None = None) -> Job:
        """Into a new file in `backup.path`, which the job's step "saved" names."""
        self._parts.check_has_content()
        return self._parts.run(self._queue.submit("backup", self.user, None, {}), progress)

    def restore_catalog(
        self, file: str | os.PathLike[str] | None = None, *, progress: Callable[[int], None] | None = None
    ) -> Path:
        """Fill an empty catalog from a backup, by default the newest. `rebuild` must follow."""
        folder = Path(self.settings.backup.path or "")
        if not (found := [Path(file)] if file else backup.backups_in(folder)):
            raise NotFound(f"there is no backup in {show(str(folder))}", "`longhold rebuild` needs none.")
        backup.restore(found[-1], self._catalog, progress)
        return found[-1]
