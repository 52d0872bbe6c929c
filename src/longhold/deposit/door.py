"""What the parts of the deposit door share."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from longhold.care.vault import Vault
from longhold.config.settings import Settings
from longhold.deposit.workarea import WorkArea
from longhold.jobs.lease import Lease
from longhold.jobs.queue import JobQueue
from longhold.trees.walk import OwnPlaces

_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Door:
    vault: Vault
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
            pause(lease)


def pause(lease: Lease) -> None:
    lease.advance()
    time.sleep(_POLL_SECONDS)
