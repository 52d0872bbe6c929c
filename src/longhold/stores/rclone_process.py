"""Runs `rclone rcd` in the background, and sends it requests over HTTP on the loopback address."""

import io
import json
import os
import re
import secrets
import shutil
import subprocess
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote, urlencode

import urllib3

from longhold.config.stores import Rclone
from longhold.errors import DiskFull, LongholdError, StoreUnavailable

_INSTALL_HINT = (
    "Install rclone 1.60 or later, with `apt install rclone` or from https://rclone.org/install/. "
    "If it is not on the PATH, give its path as `program` in the store's settings."
)
_CONFIG_HINT = (
    "Run `rclone config` as the user that runs longhold to define the remote, or give the file that defines "
    "it as `config_file` in the store's settings."
)

# The shell becomes rclone, and leaves a watcher that waits for the end of its standard input. That pipe is
# closed however longhold ends, even by SIGKILL.
_WATCHED = """
exec 3<&0 </dev/null
(read -r line <&3; kill -KILL $$; rm -rf -- "$RCLONE_TEMP_DIR"; kill -KILL 0) 2>/dev/null &
exec "$@" 3<&-
"""
_OPTIONS = (
    "--rc-addr=127.0.0.1:0",
    "--rc-serve",
    "--ask-password=false",
    # By default, rclone ends a request after an hour, and may close a remote during a long transfer.
    "--rc-server-read-timeout=8760h",
    "--rc-server-write-timeout=8760h",
    "--fs-cache-expire-duration=8760h",
    "--buffer-size=0",
)
# These variables would make rclone skip, hide or rename files, or change how it listens and logs. They are
# removed, because an option on the command line cannot cancel a list such as RCLONE_EXCLUDE.
_UNWANTED_VARIABLES = re.compile(
    r"RCLONE_(DRY_RUN|INTERACTIVE|IGNORE|UPDATE|IMMUTABLE|BACKUP_DIR|SUFFIX|COMPARE_DEST|COPY_DEST|CHECKSUM"
    r"|NO_CHECK_DEST|SIZE_ONLY|NAME_TRANSFORM|DISABLE$|EXCLUDE|INCLUDE|FILTER|FILES_FROM|HASH_FILTER|METADATA"
    r"|(MIN|MAX)_(AGE|SIZE|DEPTH|DELETE|DURATION|TRANSFER)|DELETE|DRIVE_(TRASHED|STARRED)_ONLY"
    r"|RC|METRICS|LOG|SYSLOG|USE_JSON_LOG|VERBOSE|QUIET|PROGRESS|STATS|DUMP)(_.*)?"
    r"|NOTIFY_SOCKET|LISTEN_(FDS|PID)|JOURNAL_STREAM|INVOCATION_ID"
)
# longhold retries by itself. With rclone's ten tries, it would take long to notice that a remote is down.
_DEFAULT_VARIABLES = {"RCLONE_LOW_LEVEL_RETRIES": "3"}
_REAL_DELETES = {"RCLONE_B2_HARD_DELETE": "true", "RCLONE_DRIVE_USE_TRASH": "false"}
# An alias for the remote keeps the characters of its path out of URLs.
_ALIAS = "longholdstorealias"
ROOT = f"{_ALIAS}:"

# rclone is silent while it sends on or copies a whole file. Such a request gets time for this speed.
_SLOWEST_BYTES_PER_SECOND = 100_000
_LONGEST_WAIT_SECONDS = 20 * 86_400
_START_SECONDS = 60
_LISTENING = re.compile(r"Serving remote control on \W*http://127\.0\.0\.1:(\d+)")
_FULL = re.compile("no space left|insufficient storage|storageQuotaExceeded", re.IGNORECASE)


class NotFound(StoreUnavailable):
    """rclone did not find a file or folder. That is also what it says if the whole store is gone."""


class _Log:
    """Reads rclone's messages as they come, so that rclone never waits for a full pipe."""

    def __init__(self, pipe: io.RawIOBase) -> None:
        self.port = 0
        self.has_port_or_ended = threading.Event()
        self._lines: deque[str] = deque(maxlen=2)
        self._reader = threading.Thread(target=self._read, args=(pipe,), name="rclone log", daemon=True)
        self._reader.start()

    def _read(self, pipe: io.RawIOBase) -> None:
        with io.BufferedReader(pipe) as lines:
            for raw in lines:
                line = raw.decode(errors="replace").strip()
                if not self.port and (found := _LISTENING.search(line)):
                    self.port = int(found[1])
                    self.has_port_or_ended.set()
                elif line:
                    self._lines.append(line[:300])
        self.has_port_or_ended.set()

    def last_lines(self) -> str:
        self._reader.join(1)
        return " ".join(self._lines.copy()) or "it gave no reason"


class _Daemon:
    """One run of rclone. It ends with `stop()`, or when nothing refers to it any more."""

    def __init__(self, settings: Rclone, title: str) -> None:
        if not (program := shutil.which(settings.program)):
            raise StoreUnavailable(
                f"{title} needs the program rclone, but '{settings.program}' was not found", _INSTALL_HINT
            )
        command = [program, "rcd", *_OPTIONS, f"--timeout={settings.timeout_seconds}s"]
        if settings.config_file:
            command.append(f"--config={settings.config_file}")
        user, password = secrets.token_hex(8), secrets.token_hex(32)
        own = {
            "RCLONE_RC_USER": user,
            "RCLONE_RC_PASS": password,
            f"RCLONE_CONFIG_{_ALIAS.upper()}_TYPE": "alias",
            f"RCLONE_CONFIG_{_ALIAS.upper()}_REMOTE": settings.remote,
        }
        try:
            self.process = _spawn(command, own)
        except OSError as error:
            raise StoreUnavailable(f"{title} cannot start rclone: {error.strerror}") from error
        self.headers = urllib3.make_headers(basic_auth=f"{user}:{password}")
        assert isinstance(self.process.stderr, io.RawIOBase)
        self.log: _Log = _Log(self.process.stderr)
        self._pools: list[urllib3.HTTPConnectionPool] = []
        self.stop: Callable[[], object] = weakref.finalize(self, _stop, self.process, self._pools)
        self.log.has_port_or_ended.wait(_START_SECONDS)
        if not self.log.port:
            self.stop()
            raise StoreUnavailable(f"{title} cannot start rclone: {self.log.last_lines()}")
        self.pool: urllib3.HTTPConnectionPool = urllib3.HTTPConnectionPool(
            "127.0.0.1", self.log.port, maxsize=32, retries=False
        )
        self._pools.append(self.pool)


def _spawn(command: list[str], own_variables: dict[str, str]) -> "subprocess.Popen[bytes]":
    inherited = {name: value for name, value in os.environ.items() if not _UNWANTED_VARIABLES.fullmatch(name)}
    folder = tempfile.mkdtemp(prefix="longhold-rclone-")
    try:
        return subprocess.Popen(
            ["/bin/sh", "-c", _WATCHED, "sh", *command],
            env=_DEFAULT_VARIABLES | inherited | _REAL_DELETES | own_variables | {"RCLONE_TEMP_DIR": folder},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,  # Without a terminal, rclone gets no Ctrl-C and cannot prompt.
        )
    except OSError:
        os.rmdir(folder)
        raise


def _stop(process: "subprocess.Popen[bytes]", pools: list[urllib3.HTTPConnectionPool]) -> None:
    """End rclone. In a forked process, to which rclone is no child, this only closes the descriptors."""
    process.kill()
    process.wait()
    assert process.stdin
    process.stdin.close()
    for pool in pools:
        pool.close()


class RcloneProcess:
    """Starts rclone when it is first needed, and again if it has ended. Threads may share it."""

    def __init__(self, settings: Rclone, title: str) -> None:
        self._settings, self._title = settings, title
        self._lock = threading.Lock()
        self._daemon: _Daemon | None = None
        _instances.add(self)

    def close(self) -> None:
        with self._lock:
            if self._daemon:
                self._daemon.stop()
            self._daemon = None

    def leave_to_parent(self) -> None:
        """Let go of rclone after a fork. This process must not share its connections or keep it alive."""
        self._lock = threading.Lock()
        self.close()

    def _running(self) -> _Daemon:
        with self._lock:
            if self._daemon and self._daemon.process.poll() is not None:
                self._daemon.stop()
                self._daemon = None
            if not self._daemon:
                self._daemon = _Daemon(self._settings, self._title)
            return self._daemon

    def call(self, action: str, operation: str, size: int = 0, **parameters: Any) -> Any:
        """Run an operation that may transfer `size` bytes. `action` describes it in error messages."""
        return self._post(action, f"/{operation}", "application/json", json.dumps(parameters).encode(), size)

    def upload(self, action: str, path: str, chunks: Iterable[bytes], max_size: int) -> None:
        """Stream a file to the remote. After an error, a part of the file may be there."""
        folder, _, name = path.rpartition("/")
        boundary = secrets.token_hex(24)
        source_errors: list[BaseException] = []

        def form() -> Iterator[bytes]:
            field = f'Content-Disposition: form-data; name="file"; filename="{name}"'
            yield f"--{boundary}\r\n{field}\r\n\r\n".encode()
            try:
                yield from chunks
            except GeneratorExit:
                raise
            except BaseException as error:
                # End the request with an incomplete form and wait for the reply. If the connection were
                # dropped, rclone could still create the file after the caller has cleaned up.
                source_errors.append(error)
            else:
                yield f"\r\n--{boundary}--\r\n".encode()

        url = "/operations/uploadfile?" + urlencode({"fs": ROOT, "remote": folder})
        try:
            self._post(action, url, f"multipart/form-data; boundary={boundary}", form(), max_size)
        except LongholdError:
            if not source_errors:
                raise
        if source_errors:
            raise source_errors.pop()

    @contextmanager
    def download(self, action: str, path: str, headers: dict[str, str]) -> Iterator[urllib3.BaseHTTPResponse]:
        """Yield the reply to a GET. Its status may be 404, which rclone also gives if a read fails."""
        with self._request(action, "GET", quote(f"/[{ROOT}]/{path}"), headers) as reply:
            if reply.status not in (200, 206, 404, 416):
                raise self._refusal(action, reply)
            yield reply

    def _post(self, action: str, url: str, kind: str, body: bytes | Iterator[bytes], size: int) -> Any:
        with self._request(action, "POST", url, {"Content-Type": kind}, body, size) as reply:
            if reply.status != 200:
                raise self._refusal(action, reply)
            try:
                return reply.json()
            except ValueError as error:
                raise StoreUnavailable(f"{self._title} cannot {action}: rclone's reply is no JSON") from error

    @contextmanager
    def _request(
        self,
        action: str,
        method: str,
        url: str,
        headers: dict[str, str],
        body: bytes | Iterator[bytes] | None = None,
        size: int = 0,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        daemon, seconds = self._running(), self._settings.timeout_seconds
        reply_seconds = min(seconds + size / _SLOWEST_BYTES_PER_SECOND, _LONGEST_WAIT_SECONDS)
        try:
            reply = daemon.pool.urlopen(
                method,
                url,
                body,
                daemon.headers | headers,
                timeout=urllib3.Timeout(connect=seconds, read=reply_seconds),
                preload_content=False,
                decode_content=False,
            )
            try:
                yield reply
            finally:
                reply.close()  # A reply that was read to its end has already given its connection back.
                reply.release_conn()
        except (urllib3.exceptions.HTTPError, OSError) as error:
            reason = f"rclone's reply did not come or was cut short ({error})"
            with suppress(subprocess.TimeoutExpired):
                daemon.process.wait(0.1)
                reason = f"rclone has ended ({daemon.log.last_lines()})"
            raise StoreUnavailable(f"{self._title} cannot {action}: {reason}") from error

    def _refusal(self, action: str, reply: urllib3.BaseHTTPResponse) -> LongholdError:
        try:
            reason = " ".join(reply.json()["error"].split())[:500]
        except (ValueError, KeyError):
            reason = f"rclone answered with status {reply.status}"
        message = f"{self._title} cannot {action}: {reason}"
        if reply.status == 404 and reason.endswith(("object not found", "directory not found")):
            return NotFound(message)
        if "didn't find section in config file" in reason:
            return StoreUnavailable(f"rclone does not know the remote of {self._title}", _CONFIG_HINT)
        if action.startswith("write") and _FULL.search(reason):
            return DiskFull(message)
        if "connection refused" in reason:
            # rclone pauses longer after each failure, until it forgets the remote.
            with suppress(StoreUnavailable):
                self.call(action, "fscache/clear")
        return StoreUnavailable(message)


_instances: "weakref.WeakSet[RcloneProcess]" = weakref.WeakSet()


def _after_fork() -> None:
    for instance in _instances:
        instance.leave_to_parent()


os.register_at_fork(after_in_child=_after_fork)
