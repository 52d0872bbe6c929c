"""Helper processes: forked before the command has opened anything, or else started afresh."""

import os
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress

# -P keeps the working directory, which is the user's data, off the import path.
_COMMAND = (sys.executable, "-P", "-m", "longhold.app.worker_process")


class WorkerProcess:
    """It reads its briefing as one line of standard input, and must exit when that input closes."""

    def __init__(self, pid: int, pipe: int, wait: Callable[[], object]) -> None:
        self.pipe = pipe
        self._pid = pid
        self._wait = wait

    def brief(self, worker_config: bytes) -> None:
        with suppress(BrokenPipeError), open(self.pipe, "wb", closefd=False) as pipe:
            pipe.write(worker_config + b"\n")

    def kill(self) -> None:
        os.kill(self._pid, signal.SIGKILL)

    def close(self) -> None:
        os.close(self.pipe)
        self._wait()


_spares: list[WorkerProcess] = []


def fork_spare(main: Callable[[], None]) -> None:
    """It need not load anything, which saves most of a second. No other thread may hold a lock."""
    theirs, ours = os.pipe()
    if pid := os.fork():
        os.close(theirs)
        _spares.append(WorkerProcess(pid, ours, lambda: os.waitpid(pid, 0)))
        return
    try:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.dup2(theirs, 0)
        for descriptor in (theirs, ours, *(spare.pipe for spare in _spares)):
            os.close(descriptor)
        main()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def hire() -> WorkerProcess:
    if _spares:
        return _spares.pop()
    theirs, ours = os.pipe()
    try:
        process = subprocess.Popen(_COMMAND, stdin=theirs)
    except BaseException:
        os.close(ours)
        raise
    finally:
        os.close(theirs)
    return WorkerProcess(process.pid, ours, process.wait)
