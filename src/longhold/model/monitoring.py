"""What operators watch: alerts, statistics, health checks, workers, mail and the log."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from longhold.model.field_docs import about

Resolution = Literal["minute", "hour", "day", "week", "month"]


class Alert(Struct, frozen=True):
    name: Annotated[str, about("The kind of alert and, after a colon, the store, service or role.")]
    text: str
    since: datetime


class Period(Struct, frozen=True):
    """The jobs that ended in one period. A job that was done in part counts as failed."""

    start: datetime
    done: int
    failed: int
    files: int
    size: int


class Statistics(Struct, frozen=True):
    """The periods are listed oldest first. The last period is not over yet."""

    resolution: Resolution
    ingest: list[Period]
    retrieval: list[Period]


class HealthCheck(Struct, frozen=True):
    """The last health check of a store or service."""

    time: datetime
    fault: str | None
    used: int | None = None
    capacity: int | None = None


class Email(Struct, frozen=True):
    id: str
    time: datetime
    to: list[str]  # An empty list means the operators' addresses.
    subject: str
    text: str


class Heartbeat(Struct, frozen=True):
    """One role of one running process."""

    role: str
    host: str
    pid: int
    started: datetime
    job_id: Annotated[int | None, about("The job that the worker is running.")]
    step: str | None


class Workload(Struct, frozen=True):
    """The tasks of one role."""

    waiting: int
    done: Annotated[int, about("The count starts again when the key-value cache is emptied.")]


class LogLine(Struct, frozen=True, kw_only=True):
    """A log record as it is sent to the logger role. The fields have the names that a log format uses."""

    msg: str
    role: str
    host: str
    exc_text: str
    name: str
    levelno: int
    created: Annotated[float, Meta(ge=0, le=2**34)]
    process: int
    threadName: str
    module: str
    filename: str
    funcName: str
    lineno: int
