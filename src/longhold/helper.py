"""A process that helps a command with its job, and ends when that command does."""

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

from longhold.errors import LongholdError
from longhold.jobs.crew import work_until_ended
from longhold.wiring import Briefing, Parts


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def main() -> None:
    if line := sys.stdin.buffer.readline():
        briefing = Briefing.decode(line)
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        parts = Parts(Path(briefing.home), briefing.settings)
        with suppress(LongholdError):  # The command takes the task over, meets the same fault and reports it.
            work_until_ended(parts.queue, parts.worker, briefing.job_id)


if __name__ == "__main__":
    main()
