"""Send each record of longhold's loggers to the sink of its role and part."""

import logging
import socket
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from itertools import product
from pathlib import Path

from msgspec.structs import replace

from longhold.app.logs.sinks import Files, Sink, gathered_files, number_of
from longhold.config.settings import Settings
from longhold.model import LogLine
from longhold.util.names import is_control, show

_PARTS = ("catalog", "broker", "jobs")
_REPEAT_SECONDS = 600
_AS_THEY_ARE = (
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

_role: ContextVar[str] = ContextVar("role", default="main")


@contextmanager
def in_role(name: str) -> Iterator[None]:
    token = _role.set(name)
    try:
        yield
    finally:
        _role.reset(token)


@contextmanager
def logging_for(roles: Iterable[str], settings: Settings, home: Path) -> Iterator[None]:
    logger = logging.getLogger("longhold")
    is_debugging = logger.level == logging.DEBUG  # Whoever set that has a console handler of their own.
    with ExitStack() as closer:
        files, ship, gathered = closer.enter_context(closing(Files())), None, []
        if settings.broker.url:
            from longhold.app.logs.shipping import Shipper

            ship, gathered = (
                closer.enter_context(closing(Shipper(settings))).ship,
                gathered_files(settings, home),
            )
        sinks = {}
        for role, part in product({*roles, "main"}, ("", *_PARTS)):
            own = settings.logging_of(role, part)
            own = replace(own, files=[path for path in own.files or () if path not in gathered])
            sinks[role, part] = Sink(own, files, None if is_debugging else getattr(sys, own.console))
        if not is_debugging:
            levels = (
                one for sink in sinks.values() for one in (sink.settings.level, sink.settings.console_level)
            )
            closer.callback(logger.setLevel, logger.level)
            logger.setLevel(min(number_of(level) for level in levels if level))
        router = _Router(sinks, ship)
        logger.addHandler(router)
        closer.callback(logger.removeHandler, router)
        yield


class _Router(logging.Handler):
    def __init__(self, sinks: dict[tuple[str, str], Sink], ship: Callable[[LogLine], None] | None) -> None:
        super().__init__()
        self._sinks = sinks
        self._ship = ship
        self._said: set[tuple[str, str]] = set()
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
            **{name: getattr(record, name) for name in _AS_THEY_ARE},
        )
        sink.write(line)
        if self._ship and record.levelno >= number_of(sink.settings.level):
            self._ship(line)

    def _is_repeated(self, role: str, message: str, level: int) -> bool:
        """A role meets a lasting fault in every turn. The log says so now and then."""
        if time.monotonic() > self._since + _REPEAT_SECONDS:
            self._said, self._since = set(), time.monotonic()
        is_repeated = (role, message) in self._said
        if level > logging.INFO or " waits for " in message or message.endswith(" later"):
            self._said.add((role, message))
        return is_repeated
