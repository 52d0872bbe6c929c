"""A worker's time-limited claim on one task, and the thread that renews the claim.

The `Lease` is the only part of the job system that a task's code uses.
"""

import hashlib
import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

import msgspec

from longhold.catalog import Catalog, Transaction, jobs, tasks
from longhold.errors import LongholdError
from longhold.model import TICKET_KINDS, Finding, Tally
from longhold.util.clock import now

T = TypeVar("T")

# How often progress is published. A command shows a progress bar, so it publishes more often than the workers
# of a cluster, of which there may be many.
_TICK_SECONDS, _ROLES_TICK_SECONDS = 0.3, 1

log = logging.getLogger(__name__)


class LeaseLost(Exception):
    """The job was cancelled or has failed, or another worker has taken the task over."""


class Stopping(BaseException):
    """The worker's process is shutting down, so the task goes back to the queue."""


class Wait(Exception):
    """A task raises this to free its worker and run again later. It does not count as a failure."""

    def __init__(self, reason: str, seconds: float, is_progress: bool = False) -> None:
        """Set `is_progress` to reset the task's failure count, so that failures do not add up over hours."""
        super().__init__(reason)
        self.is_progress = is_progress
        self.seconds = seconds


def lock_name(*parts: str) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(parts)).hexdigest()


class Lease:
    def __init__(
        self, catalog: Catalog, task: tasks.Task, payload: bytes, seconds: float, stop: threading.Event
    ) -> None:
        self.task = task
        self.job_id = task.job_id
        self.completed = False
        self.fault: Exception | None = None
        self.precondition: Callable[[], None] = lambda: None  # Raises to prevent a `transaction`.
        self._catalog = catalog
        self._payload = payload
        self._seconds = seconds
        self._files = self._size = 0
        self._published, self._renew_at = (0, 0), time.monotonic() + seconds / 4
        self._lost = False
        self._stop = stop

    def payload(self, kind: type[T]) -> T:
        """Return the input of this task."""
        return msgspec.msgpack.decode(self._payload, type=kind)

    def request(self, kind: type[T]) -> T:
        """Return the request with which the job was submitted."""
        with self._catalog.reading() as tx:
            return msgspec.msgpack.decode(jobs.request_of(tx, self.job_id), type=kind)

    def context(self, kind: type[T]) -> T:
        """Return what the job's `plan` task saved for the later tasks."""
        with self._catalog.reading() as tx:
            body = jobs.context_of(tx, self.job_id)
        if body is None:
            raise LeaseLost  # The job was started afresh.
        return msgspec.msgpack.decode(body, type=kind)

    def pages(self, kind: type[T], backwards: bool = False) -> Iterator[T]:
        """Yield the pages that are saved with the job, such as a long list of paths."""
        last = None
        while True:
            with self._catalog.reading() as tx:
                page = jobs.next_page(tx, self.job_id, last, backwards)
            if page is None:
                return
            last = page[0]
            yield msgspec.msgpack.decode(page[1], type=kind)

    def advance(self, files: int = 0, size: int = 0) -> None:
        """Report progress, and raise if the task must stop. Long-running work must call this often."""
        if self._lost:
            raise LeaseLost
        if self._stop.is_set():
            raise Stopping
        self._files += files
        self._size += size

    def counted(self, chunks: Iterable[bytes | memoryview]) -> Iterator[bytes | memoryview]:
        """Yield the chunks, and report their size as progress."""
        for chunk in chunks:
            self.advance(size=len(chunk))
            yield chunk

    def begin_step(self, name: str) -> None:
        with self.beginning_step(name):
            pass

    @contextmanager
    def beginning_step(self, name: str) -> Iterator[Transaction]:
        """Add a step to the job's history, and reset the task's progress to zero.

        A power failure may undo this transaction, so it is only for what the task would write again.
        """
        self._files = self._size = 0
        with self.transaction(durable=False) as tx:
            jobs.add_step(tx, self.job_id, name)
            yield tx

    def confirm(self) -> None:
        """Raise `LeaseLost` unless the lease holds now."""
        with self._catalog.reading() as tx:
            if not tasks.is_held(tx, self.task):
                raise LeaseLost

    @contextmanager
    def transaction(self, patient: bool = False, durable: bool = True) -> Iterator[Transaction]:
        """Open a write transaction, or raise `LeaseLost` if the lease no longer holds."""
        self.precondition()
        with self._catalog.writing(patient, durable) as tx:
            if not tasks.is_held(tx, self.task):
                raise LeaseLost
            yield tx

    def report(self, tally: Tally, findings: Sequence[Finding] = (), work: Iterable[object] = ()) -> None:
        """Add to the job's results and queue `work` tasks, without ending this task."""
        with self.transaction(durable=False) as tx:  # The task's end makes this durable.
            self._report(tx, tally, findings, work)

    @contextmanager
    def completing(
        self, tally: Tally, findings: Sequence[Finding] = (), work: Iterable[object] = ()
    ) -> Iterator[Transaction]:
        """Open the task's last transaction, which commits its results and its end together."""
        with self._catalog.writing() as tx:
            if not tasks.remove(tx, self.task):
                raise LeaseLost
            yield tx
            self._report(tx, tally, findings, work)
            if self.task.step == "finish":
                job = jobs.get(tx, self.job_id)
                assert job
                is_partial = job.tally.is_partial and job.kind not in TICKET_KINDS
                jobs.end(tx, job.id, "partial" if is_partial else "done")
            elif not tasks.any_left(tx, self.job_id):
                tasks.add(tx, self.job_id, "finish")
        self.completed = True

    def complete(self, tally: Tally, findings: Sequence[Finding] = (), work: Iterable[object] = ()) -> None:
        with self.completing(tally, findings, work):
            pass

    def _report(
        self, tx: Transaction, tally: Tally, findings: Sequence[Finding], work: Iterable[object]
    ) -> None:
        # A report without results is still written for a command, to show that the command is alive.
        if findings or tally != Tally() or not self.task.role:
            jobs.report(tx, self.job_id, tally, findings)
        tasks.add(tx, self.job_id, "work", list(map(msgspec.msgpack.encode, work)))

    @property
    def tick_seconds(self) -> float:
        return min(_ROLES_TICK_SECONDS if self.task.role else _TICK_SECONDS, self._seconds / 8)

    def tick(self) -> None:
        """Renew the lease and publish progress if either is due. Otherwise, check that the lease holds.

        The thread of `LeaseRenewer` calls this.
        """
        progress = self._files, self._size
        try:
            if self._lost or (progress == self._published and time.monotonic() < self._renew_at):
                with self._catalog.reading() as tx:
                    self._lost = not tasks.is_held(tx, self.task)
                return
            with self._catalog.writing(durable=False) as tx:
                until = now() + timedelta(seconds=self._seconds)
                self._lost = not tasks.renew(
                    tx, self.task, until, files_done=progress[0], size_done=progress[1]
                )
                jobs.change(tx, self.job_id)
            self._published, self._renew_at = progress, time.monotonic() + self._seconds / 4
        except LongholdError as error:
            # The task will get the same error when it commits, and will report it then.
            log.debug("cannot renew the lease of task %s: %s", self.task.id, error)


class LeaseRenewer:
    """Renews the lease of a worker's current task in a background thread.

    The thread is reused from task to task, and ends when it wakes and finds no task.
    """

    def __init__(self) -> None:
        self._lease: Lease | None = None
        self._is_running = False
        self._lock = threading.Lock()

    @contextmanager
    def renewing(self, lease: Lease) -> Iterator[None]:
        with self._lock:
            self._lease = lease
            if not self._is_running:
                threading.Thread(
                    target=self._renew_while_busy, args=(lease,), name="longhold-lease", daemon=True
                ).start()
                self._is_running = True
        try:
            yield
        finally:
            self._lease = None
        with self._lock:  # Wait for a renewal in progress. After Ctrl-C or an error, this is skipped.
            pass

    def _renew_while_busy(self, lease: Lease | None) -> None:
        while lease:
            time.sleep(lease.tick_seconds)
            with self._lock:
                self._is_running = False
                if lease := self._lease:
                    lease.tick()
                    self._is_running = True
