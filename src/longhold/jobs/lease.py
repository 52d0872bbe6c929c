"""A worker's hold on one task: all that a task's code sees of the job system."""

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

# How often progress is published: for a command's own bar, and by the many workers of a cluster.
_TICK_SECONDS, _ROLES_TICK_SECONDS = 0.3, 1

log = logging.getLogger(__name__)


class LeaseLost(Exception):
    """The job was cancelled or has failed, or another worker has taken the task over."""


class Stopping(BaseException):
    """The worker's process is shutting down, so the task goes back to the queue."""


class Wait(Exception):
    """Raised by a task to give its worker back and run again later. It does not count as a failure."""

    def __init__(self, reason: str, seconds: float, is_progress: bool = False) -> None:
        """With `is_progress`, earlier failures are forgotten, so that they do not add up over hours."""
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
        return msgspec.msgpack.decode(self._payload, type=kind)

    def request(self, kind: type[T]) -> T:
        with self._catalog.reading() as tx:
            return msgspec.msgpack.decode(jobs.request_of(tx, self.job_id), type=kind)

    def context(self, kind: type[T]) -> T:
        with self._catalog.reading() as tx:
            body = jobs.context_of(tx, self.job_id)
        if body is None:
            raise LeaseLost  # The job was started afresh.
        return msgspec.msgpack.decode(body, type=kind)

    def pages(self, kind: type[T], backwards: bool = False) -> Iterator[T]:
        last = None
        while True:
            with self._catalog.reading() as tx:
                page = jobs.next_page(tx, self.job_id, last, backwards)
            if page is None:
                return
            last = page[0]
            yield msgspec.msgpack.decode(page[1], type=kind)

    def advance(self, files: int = 0, size: int = 0) -> None:
        """Report progress. Long work calls this often: it is where a cancelled task stops."""
        if self._lost:
            raise LeaseLost
        if self._stop.is_set():
            raise Stopping
        self._files += files
        self._size += size

    def counted(self, chunks: Iterable[bytes | memoryview]) -> Iterator[bytes | memoryview]:
        for chunk in chunks:
            self.advance(size=len(chunk))
            yield chunk

    def begin_step(self, name: str, detail: str = "") -> None:
        """Add a line to the job's history. Progress starts from nothing again."""
        self._files = self._size = 0
        with self.transaction() as tx:
            jobs.add_step(tx, self.job_id, name, detail)

    def confirm(self) -> None:
        """Raise `LeaseLost` unless the lease holds now."""
        with self._catalog.reading() as tx:
            if not tasks.is_held(tx, self.task):
                raise LeaseLost

    @contextmanager
    def transaction(self, patient: bool = False) -> Iterator[Transaction]:
        """A write that happens only if the lease still holds."""
        self.precondition()
        with self._catalog.writing(patient) as tx:
            if not tasks.is_held(tx, self.task):
                raise LeaseLost
            yield tx

    def report(self, tally: Tally, findings: Sequence[Finding] = (), work: Iterable[object] = ()) -> None:
        """Add to the job's results and queue `work` tasks, while this task goes on."""
        with self.transaction() as tx:
            self._report(tx, tally, findings, work)

    @contextmanager
    def completing(
        self, tally: Tally, findings: Sequence[Finding] = (), work: Iterable[object] = ()
    ) -> Iterator[Transaction]:
        """The task's last write: its results and its end are committed together, or neither is."""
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
        if findings or tally != Tally() or not self.task.role:  # A command's report is also its sign of life.
            jobs.report(tx, self.job_id, tally, findings)
        tasks.add(tx, self.job_id, "work", list(map(msgspec.msgpack.encode, work)))

    @property
    def tick_seconds(self) -> float:
        return min(_ROLES_TICK_SECONDS if self.task.role else _TICK_SECONDS, self._seconds / 8)

    def tick(self) -> None:
        """From the keeper's thread: renew the lease and publish progress, or only look whether it holds."""
        progress = self._files, self._size
        try:
            if self._lost or (progress == self._published and time.monotonic() < self._renew_at):
                with self._catalog.reading() as tx:
                    self._lost = not tasks.is_held(tx, self.task)
                return
            with self._catalog.writing() as tx:
                until = now() + timedelta(seconds=self._seconds)
                self._lost = not tasks.renew(
                    tx, self.task, until, files_done=progress[0], size_done=progress[1]
                )
                jobs.change(tx, self.job_id)
            self._published, self._renew_at = progress, time.monotonic() + self._seconds / 4
        except LongholdError as error:
            # The task meets the same fault when it commits, and reports it.
            log.debug("cannot renew the lease of task %s: %s", self.task.id, error)
