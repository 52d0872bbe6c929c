"""The process from which children are forked. It starts afresh, so none inherits a secret or a connection."""

import atexit
import gc
import inspect
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress

from longhold.privilege.channel import signature_of
from longhold.privilege.child import serve

# -P keeps the working directory off the import path.
_COMMAND = (sys.executable, "-P", "-m", "longhold.app.file_ops")
_INHERITED = ("LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH", "TMPDIR")


class _Nursery:
    """It knows no settings, so one serves a whole process, and ends with that."""

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._turn = threading.RLock()
        atexit.register(self._stop)

    def start(self) -> socket.socket:
        with self._turn:
            if not self._running or self._running[0].poll() is not None:
                self._stop()
                ours, theirs = socket.socketpair()
                environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
                with theirs:
                    process = subprocess.Popen(
                        _COMMAND,
                        stdin=theirs.fileno(),
                        stdout=subprocess.DEVNULL,
                        env=environment,
                        cwd="/",
                        start_new_session=True,
                    )
                self._running = process, ours
            return self._running[1]

    def new_child(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with self._turn, theirs, suppress(ConnectionError):  # The worker then finds that its child has gone.
            socket.send_fds(self.start(), [b"."], [theirs.fileno()])
        return ours

    def _stop(self) -> None:
        if self._running:
            process, connection = self._running
            connection.close()
            process.kill()
            process.wait()


NURSERY = _Nursery()


def serve_forks(kinds: Mapping[str, type]) -> None:
    """Fork one for each socket that arrives on standard input."""
    for kind in kinds.values():  # Once, and not in each child.
        for _, method in inspect.getmembers(kind, inspect.isfunction):
            signature_of(method)
    gc.freeze()
    signal.signal(signal.SIGCHLD, _reap)
    with socket.socket(fileno=0) as requests:
        while descriptors := socket.recv_fds(requests, 1, 1)[1]:
            if os.fork() == 0:
                try:
                    with open(os.devnull, "r+b") as nothing:
                        for standard in range(3):
                            os.dup2(nothing.fileno(), standard)
                    serve(socket.socket(fileno=descriptors[0]), kinds)
                finally:
                    os._exit(0)
            os.close(descriptors[0])


def _reap(*_: object) -> None:
    """Users can signal their children. One that is stopped would hold a worker up for good."""
    with suppress(ChildProcessError):
        while (changed := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
            if os.WIFSTOPPED(changed[1]):
                os.kill(changed[0], signal.SIGKILL)
