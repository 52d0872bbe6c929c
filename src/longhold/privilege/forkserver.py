"""Fork child processes, and call their methods from a worker.

The fork server is a newly started program, so no child inherits a secret or a connection from the worker.
"""

import atexit
import gc
import inspect
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from longhold.errors import DiskFull, LongholdError, NotFound, TryAgain, UsageError
from longhold.privilege.child import Channel, ChildConfig, Frame, Tag, serve, signature_of

# -P keeps the working directory off the import path.
_COMMAND = (sys.executable, "-P", "-m", "longhold.app.file_ops")
_INHERITED = ("LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH", "TMPDIR")
_POLL_SECONDS = 0.2
_FAULTS = {kind.code: kind for kind in (DiskFull, NotFound, UsageError)}


class _ForkServer:
    """Starts the fork server on demand. It has no settings, so one serves the whole process until exit."""

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._lock = threading.RLock()
        atexit.register(self._stop)

    def start(self) -> socket.socket:
        with self._lock:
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
        with self._lock, theirs, suppress(ConnectionError):  # The worker then sees a dead child.
            socket.send_fds(self.start(), [b"."], [theirs.fileno()])
        return ours

    def _stop(self) -> None:
        if self._running:
            process, connection = self._running
            connection.close()
            process.kill()
            process.wait()


FORK_SERVER = _ForkServer()


def serve_forks(kinds: Mapping[str, type]) -> None:
    """Fork a child for each socket that arrives on standard input."""
    for kind in kinds.values():  # Cache the signatures once, and not in each child.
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
    """Reap children, and kill any that its user has stopped, as it would block a worker forever."""
    with suppress(ChildProcessError):
        while (changed := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
            if os.WIFSTOPPED(changed[1]):
                os.kill(changed[0], signal.SIGKILL)


class ChildProxy:
    """Stands in for an object of class `kind` that lives in a child process.

    A method that takes `chunks` returns without waiting. If it fails, a later call raises the error.
    """

    def __init__(self, kind: type, advance: Callable[[int, int], None]) -> None:
        self._kind = kind
        self._advance = advance
        self._connection = FORK_SERVER.new_child()
        self._connection.settimeout(_POLL_SECONDS)
        self._channel = Channel(self._connection, partial(advance, 0, 0))

    def start(self, config: ChildConfig, arguments: Iterable[object]) -> None:
        self._send(Tag.VALUE, msgspec.json.encode(config))
        self._send(Tag.CALL, msgspec.json.encode(("__init__", list(arguments))))

    def close(self) -> None:
        self._connection.close()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self._call, name)

    def _call(self, name: str, *arguments: Any) -> Any:
        signature = signature_of(getattr(self._kind, name))
        self._send(Tag.CALL, msgspec.json.encode((name, arguments[: len(signature.values)])))
        if signature.takes_chunks:
            return self._send_chunks(arguments[-1])
        if signature.gives_chunks:
            return self._chunks()
        return msgspec.json.decode(self._receive().body, type=signature.result)

    def _send_chunks(self, chunks: Iterable[bytes | memoryview]) -> None:
        remaining = iter(chunks)
        while True:
            try:
                chunk = next(remaining, None)
            except LongholdError:
                self._send(Tag.BROKEN, b"")
                raise
            if chunk is None:
                return self._send(Tag.END, b"")
            self._send(Tag.CHUNK, chunk)

    def _chunks(self) -> Iterator[bytes]:
        while (frame := self._receive()).tag == Tag.CHUNK:
            yield frame.body

    def _send(self, tag: Tag, body: bytes | memoryview) -> None:
        try:
            self._channel.send(tag, body)
        except EOFError:
            self._receive()  # This raises the child's error, or reports that the child died.
            raise

    def _receive(self) -> Frame:
        with suppress(EOFError):
            self._channel.flush()
        try:
            frame = self._channel.receive()
        except EOFError:
            raise TryAgain(
                "the process that reads and writes files with the user's permissions stopped unexpectedly"
            ) from None
        self._advance(frame.files, frame.size)
        if frame.tag == Tag.FAULT:
            code, message = msgspec.json.decode(frame.body, type=tuple[str, str])
            raise _FAULTS.get(code, LongholdError)(message)
        return frame
