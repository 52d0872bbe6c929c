"""End the process a few seconds after Ctrl-C, whatever it is waiting for.

A signal does not interrupt a call into a C library or a hung mount, and the clean-up after Ctrl-C uses the
same store. Ending abruptly is safe, because the next command cleans up after any command that was killed.
"""

import json
import os
import select
import signal
import threading
import time
from contextlib import suppress

_SIGNALS = {signal.SIGINT, signal.SIGTERM}
_POLL_SECONDS = 0.5
_MESSAGE = (
    "the command was stopped before it finished cleaning up, because a store, a server or a disk did not "
    "answer in time. To continue, run the same command again."
)
_SHOW_CURSOR = "\x1b[?25h\n"  # A progress bar hides it.


class Watchdog:
    def __init__(self) -> None:
        # How long the command has to stop by itself, after each signal.
        self.seconds = dict.fromkeys(map(int, _SIGNALS), 5.0)
        self.is_json_pending = False  # True if --json was given and no JSON has been printed yet.

    def start(self) -> None:
        """Start watching for signals. Call this in the main thread."""
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        threading.Thread(target=self._watch, args=(reader,), name="longhold-watchdog", daemon=True).start()

    def _watch(self, reader: int) -> None:
        deadline = float("inf")
        while time.monotonic() < deadline:
            if (number := _next_signal(reader)) in self.seconds:
                deadline = min(deadline, time.monotonic() + self.seconds[number])
        if self.is_json_pending:
            _write(1, json.dumps({"error": {"code": "interrupted", "message": _MESSAGE}}) + "\n")
        _write(2, f"{_SHOW_CURSOR * os.isatty(2)}longhold: {_MESSAGE}\n")
        os._exit(128 + signal.SIGINT)


WATCHDOG = Watchdog()


def _next_signal(reader: int) -> int:
    """Return the number of a signal that has arrived, or 0 after a short wait."""
    if select.select([reader], [], [], _POLL_SECONDS)[0]:
        return os.read(reader, 1)[0]
    # The kernel leaves a signal pending while the main thread hangs in a file system, so accept it here.
    if pending := signal.sigtimedwait(_SIGNALS, 0):
        signal.pthread_kill(threading.main_thread().ident or 0, pending.si_signo)
        return pending.si_signo
    return 0


def _write(descriptor: int, text: str) -> None:
    """Write the text unless that would block. The command may be stuck on a pipe that nobody reads."""
    with suppress(OSError):
        if select.select([], [descriptor], [], 0)[1]:
            os.write(descriptor, text.encode())
