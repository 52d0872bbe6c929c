"""Run a job to its end in this process, with extra worker processes if the job is large."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from itertools import chain, repeat

from longhold.catalog import tasks
from longhold.errors import CatalogUnavailable, LongholdError
from longhold.jobs.queue import JobQueue
from longhold.jobs.worker import Worker
from longhold.model import ACTIVE_STATES, Job, Progress

# -P keeps the working directory, which is the user's data, off the import path.
_COMMAND = (sys.executable, "-P", "-m", "longhold.app.worker_process")

_WATCH_SECONDS = 0.1
_IDLE_SECONDS = 0.02
# A smaller job is finished before an extra process has started.
_LARGE_JOB_FILES = 4000
_LARGE_JOB_BYTES = 64 * 2**20

log = logging.getLogger(__name__)


class WorkerProcess:
    """A child that reads its configuration as one line of standard input, and exits when that closes."""

    def __init__(self, pid: int, pipe: int, wait: Callable[[], object]) -> None:
        self.pipe = pipe
        self._pid = pid
        self._wait = wait

    def configure(self, worker_config: bytes) -> None:
        with suppress(BrokenPipeError), open(self.pipe, "wb", closefd=False) as pipe:
            pipe.write(worker_config + b"\n")

    def kill(self) -> None:
        os.kill(self._pid, signal.SIGKILL)

    def close(self) -> None:
        os.close(self.pipe)
        self._wait()


_spares: list[WorkerProcess] = []


def fork_spare(main: Callable[[], None]) -> None:
    """Fork a worker process for later use. No other thread may hold a lock during this call.

    A forked process need not import anything, which saves most of a second.
    """
    read_end, write_end = os.pipe()
    if pid := os.fork():
        os.close(read_end)
        _spares.append(WorkerProcess(pid, write_end, lambda: os.waitpid(pid, 0)))
        return
    try:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.dup2(read_end, 0)
        for descriptor in (read_end, write_end, *(spare.pipe for spare in _spares)):
            os.close(descriptor)
        main()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def _take_process() -> WorkerProcess:
    """Return a spare process if one was forked, or else start a new process."""
    if _spares:
        return _spares.pop()
    read_end, write_end = os.pipe()
    try:
        process = subprocess.Popen(_COMMAND, stdin=read_end)
    except BaseException:
        os.close(write_end)
        raise
    finally:
        os.close(read_end)
    return WorkerProcess(process.pid, write_end, process.wait)


def work_until_ended(queue: JobQueue, worker: Worker, job_id: int) -> Job:
    def poll() -> Job | None:
        if worker.run_next(job_id):
            return None
        if (job := queue.get(job_id)).state in ACTIVE_STATES:
            time.sleep(_WATCH_SECONDS if job.waiting_for else _IDLE_SECONDS)
        return job

    return until_ended(poll)


def until_ended(poll: Callable[[], Job | None]) -> Job:
    """Call `poll` until it returns a job that has ended.

    One broken connection to the catalog is tolerated, because the next call waits for the outage to end.
    """
    has_failed = False
    while True:
        try:
            job, has_failed = poll(), False
        except CatalogUnavailable:
            if has_failed:
                raise
            job, has_failed = None, True
        if job and job.state not in ACTIVE_STATES:
            return job


class WorkerPool:
    """A context manager that reports the job's progress, and adds worker processes as its tasks pile up."""

    def __init__(self, queue: JobQueue, job_id: int, worker_config: bytes, progress: Progress | None) -> None:
        self._queue = queue
        self._job_id = job_id
        self._worker_config = worker_config
        self._progress = progress
        self._processes: list[WorkerProcess] = []
        self._stop = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="longhold-pool", daemon=True)

    def __enter__(self) -> None:
        self._watcher.start()

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._watcher.join()
        for process in self._processes:
            process.kill()
        for process in self._processes:
            process.close()

    def _watch(self) -> None:
        # Child processes inherit this mask, so only the process that the user started handles Ctrl-C.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        for seconds in chain([_IDLE_SECONDS] * 10, repeat(_WATCH_SECONDS)):
            if self._stop.wait(seconds):
                return
            if not self._progress and len(self._processes) + 1 == self._queue.settings.jobs.workers:
                return
            try:
                job = self._queue.get(self._job_id)
                if self._progress:
                    self._progress(job)
                self._add_processes(job)
            except (LongholdError, OSError) as error:
                log.debug("cannot watch job %s: %s", self._job_id, error)

    def _add_processes(self, job: Job) -> None:
        wanted, tally = self._queue.settings.jobs.workers - 1, job.tally
        is_large = (
            tally.planned_files - tally.files >= _LARGE_JOB_FILES
            or tally.planned_size - tally.size >= _LARGE_JOB_BYTES
        )
        if is_large and len(self._processes) < wanted:
            with self._queue.catalog.reading() as tx:
                wanted = min(wanted, tasks.count(tx, self._job_id) - 1)
            while len(self._processes) < wanted:
                self._processes.append(process := _take_process())
                process.configure(self._worker_config)
