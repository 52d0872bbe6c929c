"""The settings for the log."""

from typing import Literal

from longhold.config.values import Count, Place, Section

Level = Literal["none", "debug", "info", "warning", "error", "critical"]
Console = Literal["stderr", "stdout"]


class LogSettings(Section, frozen=True):
    """These settings control the log of `longhold serve` and `longhold run`."""

    level: Level = "info"
    """The lowest level of message that is logged. `"none"` logs nothing."""
    format: str = "%(asctime)s %(levelname)s %(host)s:%(process)d %(role)s: %(message)s"
    """The layout of a log line, as a `%` format of Python's `logging` module. You can also use `%(host)s` and
    `%(role)s`.
    """
    console: Console = "stderr"
    """Whether the log is printed to standard error or to standard output."""
    console_level: Level | None = None
    """The lowest level of message that is printed to the console. Default: the value of `logging.level`."""
    files: list[Place] | None = None
    """The files to which the log is written. Several processes may share a file."""
    to_files: bool = True
    """Set this to `false` to stop writing to `logging.files` without removing the list."""
    max_bytes: Count = 16 * 2**20
    """The size at which a log file is rotated. With 0, the file is never rotated."""
    backup_count: Count = 5
    """How many rotated log files are kept. With 0, the file is never rotated."""
    tracebacks: bool = False
    """Whether the Python traceback of each error is logged."""


class LogOverrides(Section, frozen=True):
    """These settings replace those of `[logging]` for one role, or for the messages about the `catalog`, the
    `broker` or `jobs`.
    """

    level: Level | None = None
    """The lowest level of message that is logged. Default: the value of `logging.level`."""
    format: str | None = None
    """The layout of a log line. Default: the value of `logging.format`."""
    console: Console | None = None
    """Where the log is printed. Default: the value of `logging.console`."""
    console_level: Level | None = None
    """The lowest level of message that is printed. Default: the value of `logging.console_level`."""
    files: list[Place] | None = None
    """The files to which the log is written. The role `logger` writes the log of all workers to its files, or
    to `logs/longhold.log` in the home folder if `logs.logger.files` is not set. Default: the value of
    `logging.files`.
    """
    to_files: bool | None = None
    """Whether the log is written to the files. Default: the value of `logging.to_files`."""
    max_bytes: Count | None = None
    """The size at which a log file is rotated. Default: the value of `logging.max_bytes`."""
    backup_count: Count | None = None
    """How many rotated log files are kept. Default: the value of `logging.backup_count`."""
    tracebacks: bool | None = None
    """Whether tracebacks are logged. Default: the value of `logging.tracebacks`."""
