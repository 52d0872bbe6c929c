"""The objects that all parts of deposit share."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from longhold.catalog import tickets
from longhold.config.settings import Settings
from longhold.deposit.workarea import WorkArea
from longhold.fs.walk import ArchivePaths
from longhold.jobs.lease import Lease, Wait
from longhold.jobs.queue import JobQueue
from longhold.lifecycle.labels import asset_lock, label_lock
from longhold.repository import Repository

_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class DepositContext:
    repo: Repository
    queue: JobQueue
    settings: Settings
    own: ArchivePaths
    work: WorkArea

    @contextmanager
    def work_folder(self, lease: Lease) -> Iterator[Path]:
        """Lock and yield the ticket's work folder. Wait if the purger is clearing it."""
        while True:
            with self.work.locked(lease.job_id) as folder:
                if folder:
                    yield folder
                    return
            _pause(lease)

    def lock_asset(self, lease: Lease, owner: str, identifier: str) -> None:
        """Take the asset's lock.

        Returning the task to the queue wastes the work done so far, so this keeps waiting while the job that
        holds the lock is active.
        """
        lock, rival = asset_lock(identifier), label_lock(owner, identifier)
        while True:
            try:
                return self.queue.take_lock(lease, lock, "is writing to this holding", rival)
            except Wait as wait:
                if self.queue.is_lock_idle(lock) or self.queue.is_lock_idle(rival):
                    raise Wait(str(wait), self.settings.deposit.hold_seconds) from None
            _pause(lease)

    def wait_for_earlier_uploads(self, lease: Lease, identifier: str, is_update: bool) -> None:
        """Raise `Wait` if an earlier upload has the same identifier.

        A metadata update also waits for earlier uploads whose identifier is not known yet.
        """
        with self.repo.catalog.reading() as tx:
            earlier = tickets.earlier_upload(tx, lease.job_id, identifier, or_unknown=is_update)
        if earlier:
            reason = f"job {earlier}, whose package was uploaded earlier and may belong to the same holding"
            raise Wait(reason, self.settings.deposit.hold_seconds)


def _pause(lease: Lease) -> None:
    lease.advance()
    time.sleep(_POLL_SECONDS)
