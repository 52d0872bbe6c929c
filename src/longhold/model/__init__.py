"""The things that an archive holds and does, as plain values that every layer shares."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct, field
from msgspec.structs import astuple

from longhold.errors import JobFailed
from longhold.util.clock import now

# "hardlink" is a further name of a file. "gone" and "deleted" occur only in pack indexes, and add no entry.
Kind = Literal["file", "hardlink", "symlink", "directory", "gone", "deleted"]
# A ticket that fails ends in "error", or in "fatal" if its loader died.
JobState = Literal[
    "queued", "running", "done", "partial", "failed", "cancelled", "interrupted", "error", "fatal"
]
# How a holding was made: by a put, or by the deposit of a package.
Door = Literal["nearline", "deposit"]
Scan = Literal["clean", "infected", "not-scanned"]
# A "damaged" copy has lost known files. A "broken" copy is cut short, or has lost its index or tar headers.
# An "unreadable" copy gave an I/O error, which may pass, so its files do not count as lost.
# An "obsolete" copy belongs to a retired pack, and waits to be removed.
CopyState = Literal["good", "damaged", "broken", "unreadable", "missing", "obsolete"]
DeletionState = Literal["pending", "undone", "purged"]
# Whatever failed or was skipped makes a job partial. A note does not.
Severity = Literal["failed", "skipped", "note"]
# What the policy uses a store for. A "copy" is permanent.
Use = Literal["cache", "copy", "drain", "none"]
Permission = Literal["admin", "monitor", "api", "api_restricted"]
Resolution = Literal["minute", "hour", "day", "week", "month"]
SignIn = Literal["local", "ldap", "oidc", "jasmin"]

PACKAGE_FOLDER = "/package"
BAD_STATES = ("damaged", "broken", "unreadable", "missing")
ACTIVE_STATES = ("queued", "running")
FAILED_STATES = ("partial", "failed", "error", "fatal")
RESUMABLE_STATES = ("interrupted", "failed", "cancelled")
# A package is taken whole or not at all, so these jobs are never partial.
TICKET_KINDS = ("deposit", "check")
# The origin of a put or get that the remote client carries out.
BY_CLIENT = "client"
# An account may ask for a mail about each of its jobs that takes at least this long.
LONG_JOB = timedelta(minutes=10)
MAX_DAYS = 36_500  # The longest life of a token.
MANUAL, BREAKER, STORAGE_DOWN = "manual", "circuit_breaker", "auto:ltp_down"
PAUSE_REASONS = {
    MANUAL: "Paused by hand",
    BREAKER: "Circuit breaker",
    STORAGE_DOWN: "Storage down (automatic)",
}


def _about(text: str) -> Meta:
    """Describe a field, both for the reader of this file and in OpenAPI."""
    return Meta(description=text)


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


# The offset of a file whose content is still in NLDS is this number plus NLDS's id of the file.
NLDS_OFFSET = 2**62
_STAND_IN = b"no checksum is known yet"  # With an offset, it is as long as a SHA-256.


def stand_in_checksum(offset: int) -> bytes:
    """Return a value for `sha256` that equals no other file's, so that no comparison says yes by mistake."""
    return _STAND_IN + offset.to_bytes(8)


class Entry(Struct, array_like=True, gc=False):
    """A file, link or directory. It is sent to clients as an array, so a new field must come last."""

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
    content_pack: int | None = None  # Set if the content lies in an earlier pack.
    xattrs: dict[bytes, bytes] | None = None
    pack: int = 0  # The pack whose index lists this entry.
    since: int = 0
    until: int | None = None  # The first version that no longer shows it.
    format: str | None = None  # The PRONOM id of a deposited file.
    checksums: tuple[str, ...] = ()  # As its producer gave them, each as "algorithm:digest".
    reused: bool = False  # The file refers to content that was stored for another file.
    link_group: int = 0  # Tells apart several hard-linked files that have the same content.
    sample: int | None = (
        None  # A checksum of a few blocks of a large file, to rule out equal content quickly.
    )

    @property
    def mtime_ns(self) -> int:
        return self.mtime * 1_000_000_000 + self.mtime_nsec

    @property
    def has_content(self) -> bool:
        return self.sha256 is not None

    @property
    def is_packed(self) -> bool:
        """Whether the content was stored for this entry. A deleted file keeps it while others refer to it."""
        return self.sha256 is not None and self.kind != "hardlink" and not self.reused and not self.is_in_nlds

    @property
    def is_in_nlds(self) -> bool:
        """Whether the file was imported from NLDS, and its content is not in a pack yet."""
        return self.offset >= NLDS_OFFSET

    @property
    def nlds_id(self) -> int:
        return self.offset - NLDS_OFFSET

    @property
    def known_sha256(self) -> bytes | None:
        """The checksum to show or to check against. An imported file has none until it is first read."""
        return None if self.sha256 and self.sha256.startswith(_STAND_IN) else self.sha256

    @property
    def location(self) -> tuple[int, int]:
        """The pack and the offset of the content. Any number of entries may have the same location."""
        return self.content_pack or self.pack, self.offset

    @property
    def link_key(self) -> tuple[int, int, int]:
        """Entries that are `shared` and have the same key are hard links of each other."""
        return self.content_pack or self.pack, self.offset, self.link_group


class Version(Struct, frozen=True):
    """A holding as it was after one put. The totals count all its entries, and not only the new ones."""

    number: int
    created: datetime
    source: Annotated[
        bytes, _about("The file or folder that was put. For several, their closest common folder.")
    ]
    base: Annotated[bytes, _about("A get restores the paths relative to this folder.")]
    finished: bool
    files: int
    links: int
    directories: int
    size: int
    unreadable_packs: Annotated[
        int, _about("The number of packs whose index the last rebuild could not read.")
    ]
    reference: Annotated[str | None, _about("The name that the client gave to the put.")] = None
    note: Annotated[str | None, _about("The note that was given to the put.")] = None
    moved_from: Annotated[
        bytes | None, _about("Where the previous version has `source`, if the folder has moved.")
    ] = None


class Holding(Struct, frozen=True):
    id: int
    uid: str
    label: Annotated[str, _about("For an asset, this is its persistent identifier.")]
    owner: str
    group: str
    created: datetime
    door: Door
    tags: dict[str, str]
    newest: Version
    last_number: Annotated[int, _about("The highest version number ever used, which is never used again.")]
    retain_until: datetime | None
    legal_hold: Annotated[str | None, _about("The reason for the legal hold, if there is one.")]
    embargo_until: Annotated[
        datetime | None, _about("Until this time, only the owner and the admins can see the holding.")
    ] = None

    @property
    def is_embargoed(self) -> bool:
        return self.embargo_until is not None and self.embargo_until > now()


class Deletion(Struct, frozen=True):
    """The deletion of a holding, of some of its versions, or of some paths in every version."""

    id: Annotated[int, _about("The number of the deletion. It is 0 in a dry run.")]
    holding: int
    label: str
    owner: str
    group: str
    door: Door
    paths: list[bytes]
    versions: list[int]
    back_to: Annotated[int | None, _about("The version that becomes the newest, if the newest is deleted.")]
    files: Annotated[int, _about("The number of files. A file that is in several versions counts once.")]
    size: int
    by: str
    time: datetime
    due: Annotated[datetime, _about("The end of the grace period.")]
    state: DeletionState = "pending"
    until: Annotated[int | None, _about("After an undelete: the first version made without these files.")] = (
        None
    )
    is_prune: Annotated[bool, _about("Whether a prune chose the versions.")] = False

    @property
    def is_whole(self) -> bool:
        return not self.paths and not self.versions


class Usage(Struct, frozen=True):
    """The bytes that a group has stored. All versions count, and so do deletions until they are purged."""

    group: str
    used: int
    claimed: Annotated[int, _about("The bytes that running jobs have reserved.")]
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
    packs: Annotated[int, _about("The number of packs that have a good copy in this store.")]
    size: int
    short: Annotated[int, _about("The number of packs that the policy wants here and that are missing.")]
    records_owed: Annotated[int, _about("How many of the archive's records the store still lacks.")] = 0
    is_away: Annotated[bool, _about("Whether this is a removable store that is not connected.")] = False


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
    requirement: Annotated[
        str | None, _about("The id of the E-ARK requirement that is broken, such as CSIP71.")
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
        _about(
            "The part of `size` that a put or deposit did not store, because the holding had that content."
        ),
    ] = 0
    ignored: Annotated[
        int,
        _about("The files that a put left out because of ignore rules or patterns. It counts up to 100,000."),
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
    state: Annotated[JobState, _about("Only `done` means that nothing was left out.")]
    owner: str
    label: str | None
    version: int | None
    created: datetime
    updated: Annotated[datetime, _about("The last time that the job made progress or its worker reported.")]
    ended: datetime | None
    error: str | None
    error_code: str | None
    tally: Tally = field(default_factory=Tally)
    planning: Annotated[bool, _about("Whether the planned figures are still growing.")] = False
    waiting_for: str | None = None
    step: Annotated[str | None, _about("The last line of the job's history, while it runs.")] = None
    group: Annotated[str | None, _about("The members of this group may see the job.")] = None
    name: Annotated[str | None, _about("Free text from whoever asked for the job.")] = None
    reference: Annotated[str | None, _about("The idempotency key, or the NLDS transaction id.")] = None
    origin: Annotated[
        str | None,
        _about("How the job reached the server. It is null for a job that a local command started."),
    ] = None
    holding: Annotated[int | None, _about("The id of the holding or asset, once that exists.")] = None
    workers: Annotated[list[str], _about("The processes that run its tasks, as HOST:PID.")] = field(
        default_factory=list
    )

    @property
    def has_changed_holdings(self) -> bool:
        """Whether the job has committed a change. That change stays if the job fails later."""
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
    aip: Annotated[
        int,
        _about(
            "The number of the archived package (AIP), which is the version that added its content. "
            "For a metadata update, it is the package that was updated."
        ),
    ]
    profile: str
    file_name: str  # Percent-encoded as in a pack's index. So is the wrapper.
    wrapper: str  # The folders around the package in its container, or nothing.
    sha256: Annotated[str | None, _about("The checksum of the package's file. A folder has none.")]
    scan: Scan
    description: Annotated[dict[str, list[str]], _about("The package's own descriptive metadata, by field.")]
    events: list[Event]
    folder: Annotated[
        str, _about("The folder of the holding that has the package's files. Each accrual has its own.")
    ] = PACKAGE_FOLDER
    adds_to: Annotated[
        int | None, _about("For an accrual, the number of the first package that it is kept together with.")
    ] = None

    @property
    def first_aip(self) -> int:
        return self.adds_to or self.aip


class Ticket(Struct, frozen=True):
    """A job that ingests or checks one package, with what is known of the package so far."""

    job: Job
    file_name: bytes
    identifier: str | None
    previous: Annotated[int | None, _about("The earlier ticket for this package, whose worker died.")]
    next: Annotated[int | None, _about("The ticket that took over from this one.")]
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
    name: Annotated[str, _about("The kind of alert and, after a colon, the store, service or role.")]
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
    job_id: Annotated[int | None, _about("The job that the worker is running.")]
    step: str | None


class Workload(Struct, frozen=True):
    """The tasks of one role."""

    waiting: int
    done: Annotated[int, _about("The count starts again when the key-value cache is emptied.")]


class Account(Struct, frozen=True):
    name: str
    permissions: list[Permission]
    groups: list[str]
    manages: Annotated[list[str], _about("The groups in which the account may change all holdings.")]
    sign_in: SignIn
    system_user: Annotated[
        str, _about("The account's jobs read and write files with the rights of this Unix user.")
    ]
    disabled: bool = False
    email: str | None = None
    notify: Annotated[bool, _about("Whether the account gets an email when one of its long jobs ends.")] = (
        False
    )


class Token(Struct, frozen=True):
    """A token, without its secret."""

    id: int
    account: str
    kind: Literal["api", "access", "refresh", "session"]
    name: str
    created: datetime
    expires: datetime | None
    used: Annotated[datetime | None, _about("The time of the last use, to the hour.")]


class AuditLine(Struct, frozen=True):
    id: int
    time: datetime
    actor: str
    address: Annotated[str | None, _about("The client's IP address. It is null for a local command.")]
    event: str
    subject: str
    detail: str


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


Progress = Callable[[Job], None]


def succeeded(job: Job) -> Job:
    """Return the job, or raise `JobFailed` unless it has ended as done or partial."""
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


class Issued(NamedTuple):
    """A new token. This is the only time that its secret is known."""

    token: Token
    secret: str


class Match(NamedTuple):
    holding: Holding
    entry: Entry


# A function that receives a file's content. If a large file is damaged, its chunks raise an error only at
# their end, so the function must not publish anything before then.
Consumer = Callable[[Entry, Iterable[bytes | memoryview]], None]


class Actor(NamedTuple):
    """Whom the audit log names as the author of a change."""

    name: str
    address: str | None = None  # None for a command.


class ListedEntry(NamedTuple):
    holding_id: int
    entry: Entry


SYSTEM = Actor("system")
