"""Run a job to its end in this process, with helper processes when it is large."""

import logging
import signal
import threading
import time
from collections.abc import Callable
from itertools import chain, repeat

from longhold.catalog import tasks
from longhold.errors import CatalogUnavailable, LongholdError
from longhold.jobs.queue import JobQueue
from longhold.jobs.worker import Worker
from longhold.jobs.worker_processes import WorkerProcess, hire
from longhold.model import ACTIVE_STATES, Job, Progress

_WATCH_SECONDS = 0.1
_IDLE_SECONDS = 0.02
# Below this, the work is done before a helper has started.
_FILES_WORTH_HELP = 4000
_SIZE_WORTH_HELP = 64 * 2**20

log = logging.getLogger(__name__)


def work_until_ended(queue: JobQueue, worker: Worker, job_id: int) -> Job:
    def turn() -> Job | None:
        if worker.run_next(job_id):
            return None
        if (job := queue.get(job_id)).state in ACTIVE_STATES:
            time.sleep(_WATCH_SECONDS if job.waiting_for else _IDLE_SECONDS)
        return job

    return until_ended(turn)


def until_ended(turn: Callable[[], Job | None]) -> Job:
    """A connection that breaks in one turn is no reason to stop: the next turn sits the outage out."""
    has_failed = False
    while True:
        try:
            job, has_failed = turn(), False
        except CatalogUnavailable:
            if has_failed:
                raise
            job, has_failed = None, True
        if job and job.state not in ACTIVE_STATES:
            return job


class WorkerPool:
    """While the block runs, reports the job's progress and takes on helpers as its tasks pile up."""

    def __init__(self, queue: JobQueue, job_id: int, worker_config: bytes, progress: Progress | None) -> None:
        self._queue = queue
        self._job_id = job_id
        self._worker_config = worker_config
        self._progress = progress
        self._helpers: list[WorkerProcess] = []
        self._stop = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="longhold-crew", daemon=True)

    def __enter__(self) -> None:
        self._watcher.start()

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._watcher.join()
        for helper in self._helpers:
            helper.kill()
        for helper in self._helpers:
            helper.close()

    def _watch(self) -> None:
        # Helpers inherit this, so Ctrl-C is handled once, by the process that the user started.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        for seconds in chain([_IDLE_SECONDS] * 10, repeat(_WATCH_SECONDS)):
            if self._stop.wait(seconds):
                return
            if not self._progress and len(self._helpers) + 1 == self._queue.settings.jobs.workers:
                return
            try:
                job = self._queue.get(self._job_id)
                if self._progress:
                    self._progress(job)
                self._hire(job)
            except (LongholdError, OSError) as error:
                log.debug("cannot watch job %s: %s", self._job_id, error)

    def _hire(self, job: Job) -> None:
        wanted, tally = self._queue.settings.jobs.workers - 1, job.tally
        is_large = (
            tally.planned_files - tally.files >= _FILES_WORTH_HELP
            or tally.planned_size - tally.size >= _SIZE_WORTH_HELP
        )
        if is_large and len(self._helpers) < wanted:
            with self._queue.catalog.reading() as tx:
                wanted = min(wanted, tasks.count(tx, self._job_id) - 1)
            while len(self._helpers) < wanted:
                self._helpers.append(helper := hire())
                helper.brief(self._worker_config)
