"""A process that helps a command with its job, and ends when that command does."""

import os
import threading
from contextlib import suppress
from pathlib import Path

from longhold.app.application import App, WorkerConfig
from longhold.config.settings import Settings
from longhold.config.stores import Tsm, Xrootd
from longhold.errors import LongholdError
from longhold.jobs.worker_pool import work_until_ended
from longhold.jobs.worker_processes import fork_spare


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def main() -> None:
    with open(0, "rb", closefd=False) as pipe:
        line = pipe.readline()
    if line:
        worker_config = WorkerConfig.decode(line)
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        parts = App(Path(worker_config.source.home), worker_config.settings, source=worker_config.source)
        with suppress(LongholdError):  # The command takes the task over, meets the same fault and reports it.
            work_until_ended(parts.queue, parts.worker, worker_config.job_id)


def fork_spares(settings: Settings) -> None:
    """Call it before the catalog is opened, while no other thread can hold a lock.

    The libraries for tape have threads of their own.
    """
    if not any(isinstance(one, Xrootd | Tsm) for one in settings.stores.values()):
        with suppress(OSError):
            for _ in range(settings.jobs.workers - 1):
                fork_spare(main)


if __name__ == "__main__":
    main()
