"""End the process a few seconds after Ctrl-C, whatever it is waiting for.

A call into a library or a hung mount does not return to Python for a signal, and the clean-up after Ctrl-C
talks to the same store. Ending abruptly is safe: the next command clears what any killed one leaves.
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
    "stopped without finishing the clean-up, because a store, a server or a disk did not answer in time. "
    "To go on, run the same command again."
)
_SHOW_CURSOR = "\x1b[?25h\n"  # A progress bar hides it.


class Watchdog:
    def __init__(self) -> None:
        # How long the command has to stop by itself, after each signal.
        self.seconds = dict.fromkeys(map(int, _SIGNALS), 5.0)
        self.owes_json = False  # Whether the command has yet to begin its JSON output.

    def start(self) -> None:
        """Call it in the main thread."""
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        threading.Thread(target=self._watch, args=(reader,), name="longhold-watchdog", daemon=True).start()

    def _watch(self, reader: int) -> None:
        deadline = float("inf")
        while time.monotonic() < deadline:
            if (number := _next_signal(reader)) in self.seconds:
                deadline = min(deadline, time.monotonic() + self.seconds[number])
        if self.owes_json:
            _write(1, json.dumps({"error": {"code": "interrupted", "message": _MESSAGE}}) + "\n")
        _write(2, f"{_SHOW_CURSOR * os.isatty(2)}longhold: {_MESSAGE}\n")
        os._exit(128 + signal.SIGINT)


WATCHDOG = Watchdog()


def _next_signal(reader: int) -> int:
    """The number of a signal that has arrived, or 0 after a short wait."""
    if select.select([reader], [], [], _POLL_SECONDS)[0]:
        return os.read(reader, 1)[0]
    # The kernel leaves a signal pending while the main thread hangs in a file system. So take it here.
    if pending := signal.sigtimedwait(_SIGNALS, 0):
        signal.pthread_kill(threading.main_thread().ident or 0, pending.si_signo)
        return pending.si_signo
    return 0


def _write(descriptor: int, text: str) -> None:
    """Only if that does not block, since a pipe that nobody reads may be what the command waits for."""
    with suppress(OSError):
        if select.select([], [descriptor], [], 0)[1]:
            os.write(descriptor, text.encode())
