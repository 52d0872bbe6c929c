"""The program of an extra worker process, which helps a command with its job and ends with the command."""

import os
import threading
from contextlib import suppress
from pathlib import Path

from longhold.app.application import App, WorkerConfig
from longhold.config.settings import Settings
from longhold.config.stores import Tsm, Xrootd
from longhold.errors import LongholdError
from longhold.jobs.worker_pool import fork_spare, work_until_ended


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def main() -> None:
    with open(0, "rb", closefd=False) as pipe:
        line = pipe.readline()
    if line:
        worker_config = WorkerConfig.decode(line)
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        app = App(Path(worker_config.source.home), worker_config.settings, source=worker_config.source)
        with suppress(LongholdError):  # The command takes the task over, gets the same error and reports it.
            work_until_ended(app.queue, app.worker, worker_config.job_id)


def fork_spares(settings: Settings) -> None:
    """Fork the extra worker processes in advance.

    Call this before the catalog is opened, while no other thread can hold a lock. Nothing is forked if there
    is a tape store, because the tape libraries have threads of their own.
    """
    if not any(isinstance(store, Xrootd | Tsm) for store in settings.stores.values()):
        with suppress(OSError):
            for _ in range(settings.jobs.workers - 1):
                fork_spare(main)


if __name__ == "__main__":
    main()
