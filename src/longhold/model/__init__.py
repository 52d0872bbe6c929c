"""The things that an archive holds and does, as plain values."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct, field
from msgspec.structs import astuple

from longhold.errors import JobFailed

# "hardlink" is a further name of a file. "gone" and "deleted" occur only in pack indexes, and add no entry.
Kind = Literal["file", "hardlink", "symlink", "directory", "gone", "deleted"]
# A ticket that fails ends in "error", or in "fatal" if its loader died.
JobState = Literal[
    "queued", "running", "done", "partial", "failed", "cancelled", "interrupted", "error", "fatal"
]
Door = Literal["nearline", "deposit"]
Scan = Literal["clean", "infected", "not-scanned"]
# "damaged" has lost known files. "broken" is cut, or has lost its index or tar headers.
# "unreadable" gave an I/O error, which may pass, so its files do not count as lost.
# "obsolete" is of a retired pack, and waits to be removed.
CopyState = Literal["good", "damaged", "broken", "unreadable", "missing", "obsolete"]
DeletionState = Literal["pending", "undone", "purged"]
# Whatever failed or was skipped makes a job partial. A note does not.
Severity = Literal["failed", "skipped", "note"]
# What the policy uses a store for. A "copy" is permanent.
Use = Literal["cache", "copy", "drain", "none"]
Permission = Literal["admin", "monitor", "api", "api_restricted"]
Resolution = Literal["minute", "hour", "day", "week", "month"]
SignIn = Literal["local", "ldap", "oidc", "jasmin"]

BAD_STATES = ("damaged", "broken", "unreadable", "missing")
ACTIVE_STATES = ("queued", "running")
FAILED_STATES = ("partial", "failed", "error", "fatal")
RESUMABLE_STATES = ("interrupted", "failed", "cancelled")
# A package is taken whole or not at all, so these jobs are never partial.
TICKET_KINDS = ("deposit", "check")
# The origin of a put or get that the remote client carries out.
BY_CLIENT = "client"
# Of such jobs an account may ask always to be told.
LONG_JOB = timedelta(minutes=10)
_ROLES = {
    "deposit": "loader",
    "check": "loader",
    "diff": "auditor",
    "verify": "auditor",
    "backup": "auditor",
    "purge": "archive-put",
    "migrate": "archive-put",
    "evict": "archive-put",
    "stage": "archive-get",
    "retrieve": "retriever",
    "put": "transfer-put",
    "get": "transfer-get",
}
_ROLES_OF_STEPS = {("deposit", "recover"): "purger", ("check", "recover"): "purger", ("put", "plan"): "index"}


def role_of(kind: str, step: str) -> str | None:
    if step == "recall":
        return "archive-get"
    return _ROLES_OF_STEPS.get((kind, step), _ROLES.get(kind))


def process_of(worker: str) -> str:
    """Host and process id, from the name under which a worker holds its tasks."""
    return worker.rsplit(":", 2)[0]


class Entry(Struct, array_like=True, gc=False):
    """A file, link or directory, and where its content lies. Clients get it by position: add fields last."""

    path: bytes
    kind: Kind
    size: int = 0
    mode: int = 0
    uid: int = 0
    gid: int = 0
    mtime: int = 0  # Whole seconds: file systems hold dates whose nanoseconds overflow 64 bits.
    mtime_nsec: int = 0
    ctime_ns: int = 0
    inode: int = 0
    sha256: bytes | None = None
    offset: int = 0
    sparse: bool = False
    shared: bool = False  # The file had several names.
    target: bytes | None = None
    content_pack: int | None = None  # Set when an earlier pack holds the content of a hard link.
    xattrs: dict[bytes, bytes] | None = None
    pack: int = 0  # The pack whose index lists this entry.
    since: int = 0
    until: int | None = None  # The first version that no longer shows it.
    format: str | None = None  # The PRONOM id of a deposited file.
    checksums: tuple[str, ...] = ()  # As its producer gave them, each as "algorithm:digest".

    @property
    def mtime_ns(self) -> int:
        return self.mtime * 1_000_000_000 + self.mtime_nsec

    @property
    def has_content(self) -> bool:
        return self.sha256 is not None

    @property
    def is_packed(self) -> bool:
        """Whether its own pack has a member for it. A deleted file keeps one for its other names."""
        return self.sha256 is not None and self.kind != "hardlink"

    @property
    def location(self) -> tuple[int, int]:
        """Pack and offset of the content. Names of one file share a location."""
        return self.content_pack or self.pack, self.offset


class Version(Struct, frozen=True):
    """What a holding showed after one put. The totals count all that it shows, not only what it added."""

    number: int
    created: datetime
    source: bytes  # The deepest path that holds all that this put was given.
    base: bytes  # `get` lays files out relative to this directory.
    finished: bool
    files: int
    links: int
    directories: int
    size: int
    unreadable_packs: int  # Packs whose entries a rebuild could not learn.
    reference: str | None = None  # What its client called the put.


class Holding(Struct, frozen=True):
    id: int
    uid: str
    label: str
    owner: str
    group: str
    created: datetime
    door: Door
    tags: dict[str, str]
    newest: Version
    last_number: int  # No version gets this number or a lower one again, whatever was deleted.
    retain_until: datetime | None
    legal_hold: str | None  # Its reason.


class Deletion(Struct, frozen=True):
    """A holding, some of its versions, or some of its paths in every version."""

    id: int  # 0 in a preview.
    holding: int
    label: str
    owner: str
    group: str
    door: Door
    paths: list[bytes]
    versions: list[int]
    back_to: int | None  # If the newest version goes: the one that takes its place.
    files: int  # One that several versions show counts once.
    size: int
    by: str
    time: datetime
    due: datetime  # The end of its grace period.
    state: DeletionState = "pending"
    until: int | None = None  # Once it is undone: the first version that was made without it.

    @property
    def is_whole(self) -> bool:
        return not self.paths and not self.versions


class Usage(Struct, frozen=True):
    """Bytes of content, in all versions and until they are purged."""

    group: str
    used: int
    claimed: int  # By the jobs that are storing more.
    quota: int | None


class Pack(Struct, frozen=True):
    """What is needed to find a pack in a store and to check it."""

    id: str
    size: int
    adler32: int
    index_offset: int
    index_size: int
    index_sha256: str


class StoreCopies(Struct, frozen=True):
    """The good copies in one store."""

    store: str
    use: Use
    is_tape: bool
    packs: int
    size: int
    short: int  # The packs that the policy wants there, and it lacks.
    records_owed: int = 0  # Of the whole archive.


class CopySummary(Struct, frozen=True):
    """The packs of a holding or of the whole archive, and where their copies are."""

    packs: int
    size: int
    pinned: bool
    stores: list[StoreCopies]


class Finding(Struct, frozen=True):
    """Something that a person should know about one path, or about a job as a whole."""

    severity: Severity
    code: str
    path: bytes | None
    reason: str
    expected: str | None = None
    found: str | None = None


class Tally(Struct):
    """What a job has set out to do and has done. Tasks report their parts, which add up."""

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
    state: JobState
    owner: str
    label: str | None
    version: int | None
    created: datetime
    updated: datetime  # When it last showed life.
    ended: datetime | None
    error: str | None
    error_code: str | None
    tally: Tally = field(default_factory=Tally)
    planning: bool = False  # The planned figures are still growing.
    waiting_for: str | None = None
    step: str | None = None  # The last line of its history, while it runs.
    group: str | None = None  # Whose members may see it.
    name: str | None = None  # Free text, from whoever asked for it.
    reference: str | None = None  # A client's key. An owner has one job for each.
    origin: str | None = None  # How it came to the server.
    holding: int | None = None  # Its id, once it is there.
    workers: list[str] = field(default_factory=list)  # Those that have its tasks in hand, as HOST:PID.

    @property
    def has_changed_holdings(self) -> bool:
        """Whether it has committed a change. That change stays if the job fails later."""
        if self.kind == "purge":
            return bool(self.tally.removed or self.tally.packs or self.tally.size)
        return self.kind in ("put", "deposit") and self.version is not None


class Step(Struct, frozen=True):
    """One line of a job's history."""

    time: datetime
    name: str
    detail: str


class Event(Struct, frozen=True):
    """A PREMIS event: a step that a package went through, or a later check, repair or deletion."""

    type: str
    time: datetime
    outcome: str
    detail: str


class Package(Struct, frozen=True):
    """What one accepted package added to an asset: a new AIP, or new metadata for one."""

    version: int
    aip: int  # An AIP has the number of the version that brought it.
    profile: str
    file_name: str  # Quoted as in an index, like the wrapper.
    wrapper: str  # The folders around the package in its container, or nothing.
    sha256: str | None  # Of the container. A folder has none.
    scan: Scan
    description: dict[str, list[str]]  # What search finds, by field.
    events: list[Event]


class Ticket(Struct, frozen=True):
    """A job that takes in or checks one package, with what is known of that so far."""

    job: Job
    file_name: bytes
    identifier: str | None
    previous: int | None  # The ticket whose loader died.
    next: int | None  # The ticket that took over from this one.
    profile: str | None
    sha256: str | None
    scan: Scan
    schemas: list[str]
    outcome: Literal["stored", "updated", "duplicate"] | None
    aip: int | None


class Pause(Struct, frozen=True):
    what: str  # "ingest" or "retrieval"
    reason: str
    since: datetime


class Alert(Struct, frozen=True):
    name: str  # Its kind and, after a colon, the store, service or role.
    text: str
    since: datetime


class Period(Struct, frozen=True):
    """The jobs that ended in it. One that was done in part counts as failed."""

    start: datetime
    done: int
    failed: int
    files: int
    size: int


class Statistics(Struct, frozen=True):
    """Oldest first. The last period is still running."""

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
    to: list[str]  # Nobody stands for the operators.
    subject: str
    text: str


class Heartbeat(Struct, frozen=True):
    """One role of one running process."""

    role: str
    host: str
    pid: int
    started: datetime
    job_id: int | None  # What it has in hand.
    step: str | None


class Workload(Struct, frozen=True):
    """The tasks of one role."""

    waiting: int
    done: int  # Since the board was last emptied.


class Account(Struct, frozen=True):
    name: str
    permissions: list[Permission]
    groups: list[str]
    manages: list[str]  # Some of its groups.
    sign_in: SignIn
    system_user: str  # With whose rights its jobs touch files.
    disabled: bool = False
    email: str | None = None
    notify: bool = False  # Whether it is told when a long job of its own ends.


class Token(Struct, frozen=True):
    """What is known of a token. Its secret is not."""

    id: int
    account: str
    kind: Literal["api", "access", "refresh", "session"]
    name: str
    created: datetime
    expires: datetime | None
    used: datetime | None  # To the hour.


class AuditLine(Struct, frozen=True):
    id: int
    time: datetime
    actor: str
    address: str | None  # None for a command.
    event: str
    subject: str
    detail: str


class LogLine(Struct, frozen=True, kw_only=True):
    """A log record as it travels. The names are those that a log format uses."""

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


Progress = Callable[[Job], None]


def succeeded(job: Job) -> Job:
    if job.state not in ("done", "partial"):
        raise JobFailed(job.id, job.error or f"job {job.id} was {job.state}")
    return job


class FileType(NamedTuple):
    id: str
    description: str


class XmlSchema(NamedTuple):
    name: str
    namespace: str
    body: bytes


MAX_DAYS = 36_500


class Issued(NamedTuple):
    token: Token
    secret: str


class SearchResult(NamedTuple):
    identifier: str
    package: Package  # The one with the AIP's newest metadata.


class Match(NamedTuple):
    holding: Holding
    entry: Entry


MANUAL, BREAKER, STORAGE_DOWN = "manual", "circuit_breaker", "auto:ltp_down"
PAUSE_REASONS = {
    MANUAL: "Paused by hand",
    BREAKER: "Circuit breaker",
    STORAGE_DOWN: "Storage down (automatic)",
}


# Gets a file's content. The chunks of a large file raise at their end if it is damaged, so whatever
# was made of them must not be published before then.
Consumer = Callable[[Entry, Iterable[bytes | memoryview]], None]


class Actor(NamedTuple):
    name: str
    address: str | None = None  # None for a command.


class ListedEntry(NamedTuple):
    holding_id: int
    entry: Entry


class SearchHit(NamedTuple):
    asset: int
    identifier: str
    package: Package


SYSTEM = Actor("system")
