"""Jobs: their kinds, states, counts and findings, and the pauses that hold them back."""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Annotated, Literal, NamedTuple

from msgspec import Struct, field
from msgspec.structs import astuple

from longhold.errors import JobFailed
from longhold.model.entries import Entry
from longhold.model.field_docs import about

# A ticket that fails ends in "error", or in "fatal" if its loader died.
JobState = Literal[
    "queued", "running", "done", "partial", "failed", "cancelled", "interrupted", "error", "fatal"
]
# Whatever failed or was skipped makes a job partial. A note does not.
Severity = Literal["failed", "skipped", "note"]
ACTIVE_STATES = ("queued", "running")
FAILED_STATES = ("partial", "failed", "error", "fatal")
RESUMABLE_STATES = ("interrupted", "failed", "cancelled")
# A package is taken whole or not at all, so these jobs are never partial.
TICKET_KINDS = ("deposit", "check")
# The origin of a put or get that the remote client carries out.
BY_CLIENT = "client"
# An account may ask for a mail about each of its jobs that takes at least this long.
LONG_JOB = timedelta(minutes=10)
MANUAL, BREAKER, STORAGE_DOWN = "manual", "circuit_breaker", "auto:ltp_down"
PAUSE_REASONS = {
    MANUAL: "Paused by hand",
    BREAKER: "Circuit breaker",
    STORAGE_DOWN: "Storage down (automatic)",
}


class JobKind(NamedTuple):
    role: str  # The role whose workers run the job's tasks.
    is_audited: bool = False  # A job that changes what the stores hold gets a line in the audit log.
    other_roles: Mapping[str, str] = {}  # The steps that another role runs.
    is_for_admins: bool = False


# `App` gives each kind its handler.
JOB_KINDS = {
    "put": JobKind("transfer-put", True, {"plan": "index"}),
    "get": JobKind("transfer-get"),
    "diff": JobKind("auditor"),
    "deposit": JobKind("loader", True, {"recover": "purger"}),
    "check": JobKind("loader", False, {"recover": "purger"}),
    "retrieve": JobKind("retriever"),
    "verify": JobKind("auditor"),
    "identify": JobKind("auditor"),
    "scan": JobKind("auditor"),
    "migrate": JobKind("archive-put", True, is_for_admins=True),
    "evict": JobKind("archive-put", True, is_for_admins=True),
    "import": JobKind("archive-put", True, is_for_admins=True),
    "convert": JobKind("archive-put", True, is_for_admins=True),
    "stage": JobKind("archive-get"),
    "purge": JobKind("archive-put", True, is_for_admins=True),
    "backup": JobKind("auditor", is_for_admins=True),
}


def role_of(kind: str, step: str) -> str | None:
    if step == "recall":
        return "archive-get"
    known = JOB_KINDS.get(kind)
    return known.other_roles.get(step, known.role) if known else None


def process_of(worker: str) -> str:
    """Return the host and the process id from the name under which a worker holds its tasks."""
    return worker.rsplit(":", 2)[0]


class Finding(Struct, frozen=True):
    """Something that a person should know about one path, or about a job as a whole."""

    severity: Severity
    code: str
    path: bytes | None
    reason: str
    expected: str | None = None
    found: str | None = None
    requirement: Annotated[
        str | None, about("The id of the E-ARK requirement that is broken, such as CSIP71.")
    ] = None


MAX_IGNORED_COUNT = 100_000  # An ignored folder may be huge, so a put stops counting its files.


class Tally(Struct):
    """The counts of what a job has planned and has done. Each task reports its share."""

    planned_files: int = 0
    planned_size: int = 0
    files: int = 0
    size: int = 0
    links: int = 0
    directories: int = 0
    packs: int = 0
    unchanged: int = 0
    removed: int = 0
    failed: int = 0
    skipped: int = 0
    notes: int = 0
    reused_size: Annotated[
        int,
        about(
            "The part of `size` that a put or deposit did not store, because the holding had that content."
        ),
    ] = 0
    ignored: Annotated[
        int,
        about("The files that a put left out because of ignore rules or patterns. It counts up to 100,000."),
    ] = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def count(self, entry: Entry) -> None:
        if entry.kind == "file":
            self.files += 1
            self.size += entry.size
        elif entry.kind == "hardlink":
            self.files += 1
        elif entry.kind == "symlink":
            self.links += 1
        elif entry.kind == "directory":
            self.directories += 1
        else:
            self.removed += 1

    def count_finding(self, finding: Finding) -> None:
        self.failed += finding.severity == "failed"
        self.skipped += finding.severity == "skipped"
        self.notes += finding.severity == "note"

    @property
    def is_partial(self) -> bool:
        return bool(self.failed or self.skipped)


class Job(Struct, frozen=True):
    id: int
    kind: str
    state: Annotated[JobState, about("Only `done` means that nothing was left out.")]
    owner: str
    label: str | None
    version: int | None
    created: datetime
    updated: Annotated[datetime, about("The last time that the job made progress or its worker reported.")]
    ended: datetime | None
    error: str | None
    error_code: str | None
    tally: Tally = field(default_factory=Tally)
    planning: Annotated[bool, about("Whether the planned figures are still growing.")] = False
    waiting_for: str | None = None
    step: Annotated[str | None, about("The last line of the job's history, while it runs.")] = None
    group: Annotated[str | None, about("The members of this group may see the job.")] = None
    name: Annotated[str | None, about("Free text from whoever asked for the job.")] = None
    reference: Annotated[str | None, about("The idempotency key, or the NLDS transaction id.")] = None
    origin: Annotated[
        str | None,
        about("How the job reached the server. It is null for a job that a local command started."),
    ] = None
    holding: Annotated[int | None, about("The id of the holding or asset, once that exists.")] = None
    workers: Annotated[list[str], about("The processes that run its tasks, as HOST:PID.")] = field(
        default_factory=list
    )

    @property
    def has_changed_holdings(self) -> bool:
        """Whether the job has committed a change. That change stays if the job fails later."""
        if self.kind == "purge":
            return bool(self.tally.removed or self.tally.packs or self.tally.size)
        return self.kind in ("put", "deposit") and self.version is not None


Progress = Callable[[Job], None]


def succeeded(job: Job) -> Job:
    """Return the job, or raise `JobFailed` unless it has ended as done or partial."""
    if job.state not in ("done", "partial"):
        raise JobFailed(job.id, job.error or f"job {job.id} was {job.state}")
    return job


class Step(Struct, frozen=True):
    """One line of a job's history."""

    time: datetime
    name: str
    detail: str


class Pause(Struct, frozen=True):
    what: str  # "ingest" or "retrieval"
    reason: str
    since: datetime
