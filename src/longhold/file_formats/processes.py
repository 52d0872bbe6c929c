"""Run child processes under a time limit, while the caller's job stays alive."""

import json
import os
import select
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

KeepAlive = Callable[[], None]

_IDLE_SECONDS = 60  # An idle siegfried process uses 100 MB.
_POLL_SECONDS = 0.2


class NoAnswer(Exception):
    """The child process could not be started, or ended before it answered."""


class TimeIsUp(NoAnswer):
    pass


class Deadline:
    def __init__(self, seconds: float, keep_alive: KeepAlive) -> None:
        self._end = time.monotonic() + seconds
        self._keep_alive = keep_alive

    def wait_for(self, is_ready: Callable[[float], object]) -> None:
        """Call `is_ready` with the seconds that it may wait, until it returns a true value."""
        while (left := self._end - time.monotonic()) > 0:
            self._keep_alive()
            if is_ready(min(left, _POLL_SECONDS)):
                return
        raise TimeIsUp

    def read(self, pipe: int) -> bytes:
        """Return the next bytes from a pipe, or b"" at its end."""
        poll = select.poll()
        poll.register(pipe, select.POLLIN)
        self.wait_for(lambda seconds: poll.poll(seconds * 1000))
        return os.read(pipe, 2**16)


def child_environment() -> dict[str, str]:
    """Return the environment without longhold's settings, which may hold passwords."""
    return {name: value for name, value in os.environ.items() if not name.startswith("LONGHOLD_")}


class ChildProcess:
    """A Python module that answers each line of JSON with a line of JSON.

    The process is slow to start, so it is started at the first request and kept for a short time.
    """

    def __init__(self, module: str) -> None:
        self._command = sys.executable, "-P", "-m", module
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.RLock()
        self._idle_timer: threading.Timer | None = None

    def ask(self, request: object, seconds: float, keep_alive: KeepAlive) -> Any:
        with self._lock:
            self._cancel_timer()
            try:
                pipe, answer = self._send(json.dumps(request).encode() + b"\n"), b""
                deadline = Deadline(seconds, keep_alive)
                while not answer.endswith(b"\n"):
                    if not (part := deadline.read(pipe)):
                        raise NoAnswer
                    answer += part
                with suppress(ValueError):
                    return json.loads(answer)
                raise NoAnswer
            except BaseException:
                self.close()  # Otherwise the next request would get the answer to this one.
                raise

    def _send(self, line: bytes) -> int:
        """Return the pipe on which the answer will arrive."""
        try:
            if self._process is None or self._process.poll() is not None:
                self.close()
                self._process = subprocess.Popen(
                    self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=child_environment()
                )
            assert self._process.stdin
            assert self._process.stdout
            self._process.stdin.write(line)
            self._process.stdin.flush()
        except OSError as error:
            raise NoAnswer from error
        return self._process.stdout.fileno()

    def close_when_idle(self) -> None:
        with self._lock:
            self._cancel_timer()
            if self._process:
                self._idle_timer = threading.Timer(_IDLE_SECONDS, self.close)
                self._idle_timer.daemon = True
                self._idle_timer.start()

    def close(self) -> None:
        with self._lock:
            self._cancel_timer()
            if process := self._process:
                self._process = None
                # Leaving the block closes the pipes and waits. A request may be left in the buffer.
                with suppress(BrokenPipeError), process:
                    process.kill()
                process.wait()

    def _cancel_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
            self._idle_timer = None
