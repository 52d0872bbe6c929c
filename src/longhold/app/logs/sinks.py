"""Write log lines where one set of log settings says."""

import logging
import os
from pathlib import Path
from typing import TextIO

from msgspec.structs import asdict

from longhold.config.settings import Level, LogSettings, Settings
from longhold.errors import LongholdError
from longhold.model import LogLine
from longhold.util.names import show


def number_of(level: Level) -> int:
    return logging.CRITICAL + 1 if level == "none" else logging.getLevelNamesMapping()[level.upper()]


def gathered_files(settings: Settings, home: Path) -> list[str]:
    own = settings.logs.get("logger")
    return own.files if own and own.files else [str(home / "logs" / "longhold.log")]


class Files:
    """One handler for each file. Several processes may write to one, and rotate it."""

    def __init__(self) -> None:
        self._handlers: dict[str, logging.Handler] = {}

    def open(self, path: str, settings: LogSettings) -> logging.Handler:
        from concurrent_log_handler import ConcurrentRotatingFileHandler

        if path not in self._handlers:
            try:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                Path(path).open("a").close()
            except OSError as error:
                raise LongholdError(f"cannot write the log {show(path)}: {error.strerror}") from error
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
    def __init__(self, settings: LogSettings, files: Files, console: TextIO | None) -> None:
        self.settings = settings
        self._formatter = logging.Formatter(settings.format)
        paths = settings.files if settings.to_files and settings.files else ()
        self._handlers = [(number_of(settings.level), files.open(path, settings)) for path in paths]
        if console:
            level = number_of(settings.console_level or settings.level)
            self._handlers.append((level, logging.StreamHandler(console)))

    def write(self, line: LogLine) -> None:
        derived = {"levelname": logging.getLevelName(line.levelno), "msecs": line.created % 1 * 1000}
        text = self._formatter.format(logging.makeLogRecord(asdict(line) | derived))
        for level, handler in self._handlers:
            if line.levelno >= level:
                handler.handle(logging.makeLogRecord({"msg": text}))
