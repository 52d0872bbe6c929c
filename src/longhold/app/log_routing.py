"""Write the roles' log to the console and to rotating files, and send it to the `logger` role.

Each role has its own log settings, and may have others for the catalog, the broker and jobs.
"""

import logging
import os
import socket
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from itertools import product
from pathlib import Path
from typing import TextIO

from msgspec.structs import asdict, replace

from longhold.config.logs import Level, LogSettings
from longhold.config.routing import log_key
from longhold.config.settings import Settings
from longhold.errors import LongholdError
from longhold.model import LogLine
from longhold.util.names import is_control, show

_PARTS = ("catalog", "broker", "jobs")
_REPEAT_SECONDS = 600
_COPIED_FIELDS = (
    "name",
    "levelno",
    "created",
    "process",
    "threadName",
    "module",
    "filename",
    "funcName",
    "lineno",
)

# This many lines are kept while the broker is down. Beyond that, the oldest are dropped.
_MAX_UNSENT_LINES = 10_000
_SEND_SECONDS = 0.2

_role: ContextVar[str] = ContextVar("role", default="main")


def _level_number(level: Level) -> int:
    return logging.CRITICAL + 1 if level == "none" else logging.getLevelNamesMapping()[level.upper()]


def central_log_files(settings: Settings, home: Path) -> list[str]:
    """Return the files to which the `logger` role writes the log of all workers."""
    logger = settings.logs.get("logger")
    return logger.files if logger and logger.files else [str(home / "logs" / "longhold.log")]


class LogFiles:
    """The open log files, with one handler each. Several processes may write to a file and rotate it."""

    def __init__(self) -> None:
        self._handlers: dict[str, logging.Handler] = {}

    def open(self, path: str, settings: LogSettings) -> logging.Handler:
        from concurrent_log_handler import ConcurrentRotatingFileHandler

        if path not in self._handlers:
            try:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                Path(path).open("a").close()
            except OSError as error:
                raise LongholdError(f"cannot write the log file {show(path)}: {error.strerror}") from error
            # With no backups, Python's own handler never rotates either.
            size = settings.max_bytes if settings.backup_count else 0
            self._handlers[path] = ConcurrentRotatingFileHandler(
                path, maxBytes=size, backupCount=settings.backup_count, encoding="utf-8"
            )
        return self._handlers[path]

    def close(self) -> None:
        for handler in self._handlers.values():
            handler.close()


class Sink:
    """Writes log lines to the files and the console that one set of log settings names."""

    def __init__(self, settings: LogSettings, files: LogFiles, console: TextIO | None) -> None:
        self.settings = settings
        self._formatter = logging.Formatter(settings.format)
        paths = settings.files if settings.to_files and settings.files else ()
        self._handlers = [(_level_number(settings.level), files.open(path, settings)) for path in paths]
        if console:
            level = _level_number(settings.console_level or settings.level)
            self._handlers.append((level, logging.StreamHandler(console)))

    def write(self, line: LogLine) -> None:
        derived = {"levelname": logging.getLevelName(line.levelno), "msecs": line.created % 1 * 1000}
        text = self._formatter.format(logging.makeLogRecord(asdict(line) | derived))
        for level, handler in self._handlers:
            if line.levelno >= level:
                handler.handle(logging.makeLogRecord({"msg": text}))


@contextmanager
def in_role(name: str) -> Iterator[None]:
    """Attribute the log records of this block to the named role."""
    token = _role.set(name)
    try:
        yield
    finally:
        _role.reset(token)


@contextmanager
def logging_for(roles: Iterable[str], settings: Settings, home: Path) -> Iterator[None]:
    logger = logging.getLogger("longhold")
    # The code that set this level has added its own console handler.
    is_debugging = logger.level == logging.DEBUG
    with ExitStack() as closer:
        files, ship, central = closer.enter_context(closing(LogFiles())), None, []
        if settings.broker.url:
            ship, central = (
                closer.enter_context(closing(_Shipper(settings))).ship,
                central_log_files(settings, home),
            )
        sinks = {}
        for role, part in product({*roles, "main"}, ("", *_PARTS)):
            options = settings.logging_of(role, part)
            options = replace(options, files=[path for path in options.files or () if path not in central])
            sinks[role, part] = Sink(options, files, None if is_debugging else getattr(sys, options.console))
        if not is_debugging:
            levels = (
                name for sink in sinks.values() for name in (sink.settings.level, sink.settings.console_level)
            )
            closer.callback(logger.setLevel, logger.level)
            logger.setLevel(min(_level_number(level) for level in levels if level))
        router = _Router(sinks, ship)
        logger.addHandler(router)
        closer.callback(logger.removeHandler, router)
        yield


class _Router(logging.Handler):
    def __init__(self, sinks: dict[tuple[str, str], Sink], ship: Callable[[LogLine], None] | None) -> None:
        super().__init__()
        self._sinks = sinks
        self._ship = ship
        self._recent: set[tuple[str, str]] = set()
        self._since = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        role, part = _role.get(), f"{record.name}.".split(".")[1]
        part = part if part in _PARTS else ""
        sink = self._sinks.get((role, part)) or self._sinks["main", part]
        message = "".join(show(char) if is_control(char) else char for char in record.getMessage())
        if self._is_repeated(role, message, record.levelno):
            return
        error = record.exc_info[1] if record.exc_info and sink.settings.tracebacks else None
        trace = "".join(traceback.format_exception(error)).rstrip() if error else ""
        line = LogLine(
            msg=message,
            role=role,
            host=socket.gethostname(),
            exc_text=trace.encode(errors="backslashreplace").decode(),
            **{name: getattr(record, name) for name in _COPIED_FIELDS},
        )
        sink.write(line)
        if self._ship and record.levelno >= _level_number(sink.settings.level):
            self._ship(line)

    def _is_repeated(self, role: str, message: str, level: int) -> bool:
        """Return whether to drop a message that was logged recently. A lasting fault recurs in every poll."""
        if time.monotonic() > self._since + _REPEAT_SECONDS:
            self._recent, self._since = set(), time.monotonic()
        is_repeated = (role, message) in self._recent
        if level > logging.INFO or " waits for " in message or message.endswith(" later"):
            self._recent.add((role, message))
        return is_repeated


class _Shipper:
    """Sends log lines through the broker to the `logger` role, without blocking the thread that logs."""

    def __init__(self, settings: Settings) -> None:
        from longhold.broker.messaging import Publisher  # The broker needs an optional library.

        self._publisher = Publisher(settings)
        self._root = settings.broker.routing_root
        self._lines: deque[LogLine] = deque(maxlen=_MAX_UNSENT_LINES)
        self._unsent: list[LogLine] = []
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._keep_sending, name="longhold-logs", daemon=True)
        self._thread.start()

    def ship(self, line: LogLine) -> None:
        self._lines.append(line)

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
        self._publisher.close()

    def _keep_sending(self) -> None:
        while not self._stop.wait(_SEND_SECONDS):
            self._send()
        self._send()

    def _send(self) -> None:
        from longhold.broker.messaging import Logged

        while self._unsent or self._lines:
            self._unsent = self._unsent or [self._lines.popleft() for _ in range(len(self._lines))]
            try:
                self._publisher.publish(
                    (log_key(self._root, logging.getLevelName(line.levelno).lower()), Logged(line))
                    for line in self._unsent
                )
            except LongholdError:
                return
            self._unsent = []
