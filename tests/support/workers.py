"""Start worker processes, each with its own home as if on its own machine. This is also their program."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

from longhold import Archive
from tests.support.faults import on
from tests.support.waiting import PATIENCE, wait_for

_CHECKOUT = Path(__file__).parents[2]

SHARED_PLACES = """
[stores.disk]
kind = "directory"
path = "store"
[uploads.default]
path = "upload"
receipts = "receipts"
[deposit]
work = "work"
error = "error"
[download]
path = "download"
"""


class Workers:
    """Worker processes. After `hold`, each role blocks between writing a pack and committing it."""

    def __init__(self, folder, config):
        self.processes = []
        self._folder = folder
        self._config = config
        folder.mkdir()

    def start(self, *roles, dies_on_packs=False):
        home = self._folder / f"home-{len(self.processes)}"
        action = "die" if dies_on_packs else "hold"
        command = [sys.executable, "-m", __name__, self._folder, home, self._config, action, *roles]
        with (self._folder / "log").open("a") as log:
            self.processes.append(subprocess.Popen(command, cwd=_CHECKOUT, stdout=log, stderr=log))
        return self.processes[-1]

    @property
    def log(self):
        return (self._folder / "log").read_text()

    def hold(self):
        (self._folder / "hold").touch()

    def wait_until_held(self, roles):
        wait_for(lambda: len(list(self._folder.glob("held-*"))) >= roles)

    def release(self):
        (self._folder / "hold").unlink()

    def stop(self):
        """Send SIGTERM, and check that each live process exits cleanly."""
        alive = [process for process in self.processes if process.poll() is None]
        for process in alive:
            process.terminate()
        assert [process.wait(PATIENCE) for process in alive] == [0] * len(alive), self.log
        assert "unexpected error:" not in self.log
        assert "Traceback" not in self.log

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        if self.processes:
            print(self.log)


def _work(folder, home, config, action, *roles):
    def hold():
        if Path(folder, "hold").exists():
            Path(folder, f"held-{os.getpid()}-{threading.current_thread().name}").touch()
            wait_for(lambda: stop.is_set() or not Path(folder, "hold").exists())

    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    with Archive(home, config, wrap_store=on("written", {"hold": hold, "die": die}[action])) as archive:
        archive.run(roles, stop=stop)


if __name__ == "__main__":
    _work(*sys.argv[1:])
