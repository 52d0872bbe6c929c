"""What the parts of the deposit door share."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from longhold.catalog import tickets
from longhold.config.settings import Settings
from longhold.deposit.workarea import WorkArea
from longhold.fs.walk import OwnPlaces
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
    own: OwnPlaces
    work: WorkArea

    @contextmanager
    def work_folder(self, lease: Lease) -> Iterator[Path]:
        """Waits while the purger is clearing it."""
        while True:
            with self.work.locked(lease.job_id) as folder:
                if folder:
                    yield folder
                    return
            _pause(lease)

    def take_turn(self, lease: Lease, owner: str, identifier: str) -> None:
        """Giving the task back wastes the work so far, so it stays while the job before it is at work."""
        lock, rival = asset_lock(identifier), label_lock(owner, identifier)
        while True:
            try:
                return self.queue.take_lock(lease, lock, "is writing to this asset", rival)
            except Wait as wait:
                if self.queue.is_lock_idle(lock) or self.queue.is_lock_idle(rival):
                    raise Wait(str(wait), self.settings.deposit.hold_seconds) from None
            _pause(lease)

    def let_earlier_uploads_pass(self, lease: Lease, identifier: str, is_update: bool) -> None:
        """A metadata update also waits for the uploads whose identifier is not known yet."""
        with self.repo.catalog.reading() as tx:
            earlier = tickets.earlier_upload(tx, lease.job_id, identifier, or_unknown=is_update)
        if earlier:
            reason = f"ticket {earlier}, which came first and may be for the same asset"
            raise Wait(reason, self.settings.deposit.hold_seconds)


def _pause(lease: Lease) -> None:
    lease.advance()
    time.sleep(_POLL_SECONDS)
