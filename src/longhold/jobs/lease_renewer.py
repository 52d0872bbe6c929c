"""The thread that renews a worker's lease while the worker is busy with its task."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from longhold.jobs.lease import Lease


class LeaseRenewer:
    """One thread serves task after task, and ends when it finds none."""

    def __init__(self) -> None:
        self._lease: Lease | None = None
        self._is_running = False
        self._changing = threading.Lock()

    @contextmanager
    def keeping(self, lease: Lease) -> Iterator[None]:
        with self._changing:
            self._lease = lease
            if not self._is_running:
                threading.Thread(target=self._keep, args=(lease,), name="longhold-lease", daemon=True).start()
                self._is_running = True
        try:
            yield
        finally:
            self._lease = None
        with self._changing:  # A tick may be under way. Ctrl-C does not wait for it.
            pass

    def _keep(self, lease: Lease | None) -> None:
        while lease:
            time.sleep(lease.tick_seconds)
            with self._changing:
                self._is_running = False
                if lease := self._lease:
                    lease.tick()
                    self._is_running = True
