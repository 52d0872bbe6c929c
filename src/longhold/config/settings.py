"""The settings model: `Settings`, and the sections that have no module of their own.

docs/settings.md is generated from the docstrings of the sections and their fields (`make reference`). If the
default in the code is not what a user needs to know, end the field's docstring with "Default: ...".
"""

import os
from typing import Annotated, Literal

from msgspec import Meta, field
from msgspec.structs import asdict, replace

from longhold.config.deposit import DepositSettings, DownloadSettings, ScanSettings, UploadSettings
from longhold.config.formats import FormatSettings
from longhold.config.logs import LogOverrides, LogSettings
from longhold.config.maintenance import (
    AlertSettings,
    BackupSettings,
    BreakerSettings,
    DeletionSettings,
    MailSettings,
    OutageSettings,
    ScrubSettings,
    StatsSettings,
)
from longhold.config.routing import QUEUES
from longhold.config.stores import StoreSettings
from longhold.config.values import Count, Place, Positive, Seconds, Section, Word
from longhold.config.web import (
    JasminSettings,
    LdapSettings,
    OidcSettings,
    SignInSettings,
    WebSettings,
)

DEFAULT_STORE = "disk"
Delays = Annotated[list[Seconds], Meta(min_length=1)]
AmqpName = Annotated[str, Meta(pattern=r"^[ -~]{1,200}$", description="a name of 1 to 200 ASCII characters")]
ExchangeType = Literal["topic", "direct", "fanout"]
Heartbeat = Annotated[int, Meta(ge=0, le=65_535)]
RoleName = Literal[
    "scheduler",
    "loader",
    "retriever",
    "purger",
    "index",
    "transfer-put",
    "transfer-get",
    "archive-put",
    "archive-get",
    "auditor",
    "stats",
    "logger",
    "web",
]
LogName = Literal[RoleName, "catalog", "broker", "jobs"]


class CatalogSettings(Section, frozen=True):
    """The catalog is the database that lists all holdings, files, copies, jobs and accounts."""

    url: str | None = None
    """The URL of the database. It begins with `sqlite://`, `postgresql://` or `mysql://` (also for MariaDB).
    Options after `?` are passed to the database driver. Default: the SQLite file `catalog.db` in the home
    folder.
    """
    query_seconds: Seconds = 0
    """The time limit for one query on a database server. 0 means no limit. Writes never have a limit."""
    echo: bool = False
    """Whether workers log each SQL statement. The values in a statement are not logged."""
    max_retries: Count = 15
    """How many more times a command tries to reach a database server that does not answer. Workers never stop
    trying.
    """
    retry_delays: Delays = field(default_factory=lambda: [0.1, 0.5, 1, 2, 5])
    """The seconds to wait before each of those attempts. No wait is longer than an eighth of
    `jobs.lease_seconds`.
    """


class BrokerSettings(Section, frozen=True):
    """In a cluster, the message broker RabbitMQ tells workers about new tasks. It is optional."""

    url: str | None = None
    """The URL of RabbitMQ. It begins with `amqp://`, or with `amqps://` for TLS. Without it, workers look for
    new tasks in the catalog.
    """
    exchange: AmqpName = "longhold"
    """The name of the exchange to which longhold sends its messages."""
    exchange_type: ExchangeType = "topic"
    """The type of that exchange."""
    delayed: bool = False
    """Whether the exchange belongs to RabbitMQ's delayed-message plug-in."""
    routing_root: Word = "longhold"
    """The first word of each routing key."""
    heartbeat_seconds: Heartbeat = 60
    """The interval of RabbitMQ's connection heartbeat. 0 turns the heartbeat off."""
    sweep_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 2
    """How often a worker looks for tasks whose message was lost or whose worker has died."""


class RedisSettings(Section, frozen=True):
    """In a cluster, Redis holds short-lived shared data, such as cached statistics. It is optional."""

    url: str | None = None
    """The URL of Redis. It begins with `redis://`, `rediss://` or `unix://`. Without it, longhold uses a
    table in the catalog.
    """


class PolicySettings(Section, frozen=True):
    """The copy policy says which stores must have a copy of the data, and which stores are only caches."""

    cache: list[str] = []
    """The names of the cache stores. New data is written to the first cache store or, without a cache, to the
    first store of `policy.copies` that is not removable. longhold removes data from a cache to make room, so
    a cache never counts as a copy.
    """
    copies: list[str] = []
    """The names of the permanent stores, each of which gets a copy of all data. Default: every store that is
    not in `policy.cache` or `policy.drain`.
    """
    min_copies: Positive | None = None
    """How many permanent stores must have a verified copy before `longhold diff` says that files are safe to
    delete. Default: every permanent store that is not removable must have one.
    """
    drain: list[str] = []
    """The names of stores that you want to stop using. longhold moves the data out of these stores."""
    kind: Literal["hsm", "tsm"] | None = None
    """If `policy.copies` is not set, only the stores of this kind become permanent stores. With `"tsm"` and
    no store of that kind, longhold defines a store named `tsm` with the default settings.
    """
    wait_for: list[str] = []
    """The names of the permanent stores that must have their copy before a put or a deposit counts as done.
    Each must be in `policy.copies`.
    """
    interval_seconds: Annotated[float, Meta(gt=0, le=604_800)] = 60
    """How often the worker that makes copies (role `archive-put`) looks for work. After a job that could not
    do all its work, the worker waits ten times as long.
    """
    bundle_bytes: Positive = 16 * 10**9
    """The size of a bundle (several packs written to tape as one file). A bundle is written to tape when it
    reaches this size. It is written earlier if the cache needs the room.
    """
    bundle_hours: Annotated[float, Meta(ge=0, le=24)] = 12
    """A bundle that is not full is written to tape when its oldest pack is this many hours old."""
    evict_above: Annotated[float, Meta(gt=0, le=1)] = 0.85
    """longhold starts to remove data from a cache when the cache is fuller than this. The value is a fraction
    of the store's `max_bytes`, or of its volume if `max_bytes` is not set.
    """
    evict_to: Annotated[float, Meta(ge=0, le=1)] = 0.7
    """longhold stops removing data from a cache when the cache is only this full. The value must not be
    higher than `policy.evict_above`.
    """
    poll_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 10
    """How often a job that is waiting for tape asks the tape server about its progress."""
    tape_timeout_hours: Annotated[float, Meta(gt=0, le=8760)] = 48
    """How long a recall from tape, or a write to tape, may take."""

    @property
    def stores(self) -> list[str]:
        """Return every store in use. New packs go to the first."""
        return self.cache + self.copies


class JobSettings(Section, frozen=True):
    """Each put, get or other long operation is a job. A job is split into tasks, which workers carry out."""

    # Each worker costs about 70 MB, and few disks keep more than eight busy.
    workers: Annotated[int, Meta(gt=0, le=256)] = field(
        default_factory=lambda: min(len(os.sched_getaffinity(0)), 8)
    )
    """How many processes work on one job, including the process of the command itself. Default: the number of
    processor cores, but at most 8.
    """
    lease_seconds: Annotated[float, Meta(ge=1, le=86_400)] = 60
    """How long a worker keeps its task without giving a sign of life. After this time, another worker may
    take over the task.
    """
    max_retries: Count = 3
    """How many more times a task is tried after a temporary error. The same limit applies to a deposited
    package whose worker has died.
    """
    retry_delays: Delays = field(default_factory=lambda: [1, 5, 20])
    """The seconds to wait before each new attempt. The last value is used for all further attempts."""
    keep_days: Annotated[float, Meta(ge=0, le=36_500)] = 90
    """For how many days a job is kept after its end, with its steps and findings. A put, a stored deposit
    or a retrieval then keeps only its summary. 0 keeps every job.
    """


class RoleSettings(Section, frozen=True):
    """A role is a kind of work that a worker does. These settings apply to the role NAME only."""

    queue: AmqpName | None = None
    """The name of the role's RabbitMQ queue. Two roles cannot share a queue. Default: the role's usual queue,
    such as `index_q`.
    """
    bindings: list[Annotated[str, Meta(max_length=255)]] = []
    """Additional routing keys to which the queue is bound."""
    max_retries: Count | None = None
    """How many more times a task of this role is tried after a temporary error. Default: the value of
    `jobs.max_retries`.
    """
    retry_delays: Delays | None = None
    """The seconds to wait before each new attempt at a task of this role. Default: the value of
    `jobs.retry_delays`.
    """


class PackSettings(Section, frozen=True):
    """longhold stores files in packs, which are tar files. It starts a new pack when one of these limits is
    reached.
    """

    max_bytes: Positive = 256 * 2**20
    """The amount of file content in one pack. A larger file gets a pack of its own."""
    max_entries: Annotated[int, Meta(gt=0, le=100_000)] = 10_000
    """The number of files, folders and links in one pack."""
    max_files: Positive | None = None
    """The number of files in one pack, not counting folders and links. Default: no limit."""


class PutSettings(Section, frozen=True):
    """A put archives files and folders."""

    max_file_bytes: Positive | None = None
    """The size of the largest file that a put accepts. A larger file is reported as failed, and the other
    files are still archived. Default: no limit.
    """


class GetSettings(Section, frozen=True):
    """A get restores files. Its work is split into tasks, so that several workers can share it."""

    task_files: Positive = 4000
    """The number of files after which a get starts a new task."""
    task_bytes: Positive = 128 * 2**20
    """The amount of data after which a get starts a new task."""


class FileSettings(Section, frozen=True):
    """These settings apply when an account asks the server to read or write files on the server's own file
    system.
    """

    roots: list[Place] = []
    """The folders under which accounts may put and get files. `longhold serve --root` also sets this list."""
    closed: list[Place] = []
    """Paths that no account may read or write, even under `files.roots`. longhold's own folders are always
    closed.
    """
    allow_root: bool = False
    """Whether an account may act as a system user with the user id 0 (root)."""
    check_permissions: bool = True
    """Whether longhold checks each user's file permissions when the server does not run as root. With
    `false`, every account may read and write everything under `files.roots` that the server can.
    """
    chown: bool = False
    """Whether restored files are handed over to the user who asked for them, when the server does not run as
    root. With `false`, they belong to the user that runs the server.
    """
    chown_command: Place = "chown"
    """The program that changes the owner of those files."""


class NldsSettings(Section, frozen=True):
    """This section is for users of the NLDS client."""

    tenancies: list[Place] = []
    """The object storage tenancies that the NLDS client may name in a request. longhold only compares the
    name, and never connects to a tenancy because it is in this list.
    """
    convert_bytes_per_hour: Positive | None = None
    """How much of the content that was imported from NLDS a server converts in an hour. Default: content is
    converted only by `longhold import-nlds --convert`.
    """


class Settings(Section, frozen=True):
    """All settings. Each section is described by its own class."""

    user: str | None = None
    """The owner of new holdings. If several owners use the same label, the label means this user's holding.
    Default: your login name.
    """
    catalog: CatalogSettings = field(default_factory=CatalogSettings)
    broker: BrokerSettings = field(default_factory=BrokerSettings)
    redis: RedisSettings = field(default_factory=RedisSettings)
    stores: dict[Word, StoreSettings] = {}
    policy: PolicySettings = field(default_factory=PolicySettings)
    audit: ScrubSettings = field(default_factory=ScrubSettings)
    deletion: DeletionSettings = field(default_factory=DeletionSettings)
    backup: BackupSettings = field(default_factory=BackupSettings)
    jobs: JobSettings = field(default_factory=JobSettings)
    roles: dict[RoleName, RoleSettings] = {}
    packs: PackSettings = field(default_factory=PackSettings)
    put: PutSettings = field(default_factory=PutSettings)
    get: GetSettings = field(default_factory=GetSettings)
    uploads: dict[Word, UploadSettings] = {}
    deposit: DepositSettings = field(default_factory=DepositSettings)
    formats: FormatSettings = field(default_factory=FormatSettings)
    scan: ScanSettings = field(default_factory=ScanSettings)
    download: DownloadSettings = field(default_factory=DownloadSettings)
    files: FileSettings = field(default_factory=FileSettings)
    web: WebSettings = field(default_factory=WebSettings)
    sign_in: SignInSettings = field(default_factory=SignInSettings)
    ldap: LdapSettings = field(default_factory=LdapSettings)
    oidc: OidcSettings = field(default_factory=OidcSettings)
    jasmin: JasminSettings = field(default_factory=JasminSettings)
    nlds: NldsSettings = field(default_factory=NldsSettings)
    breaker: BreakerSettings = field(default_factory=BreakerSettings)
    outage: OutageSettings = field(default_factory=OutageSettings)
    stats: StatsSettings = field(default_factory=StatsSettings)
    alerts: AlertSettings = field(default_factory=AlertSettings)
    mail: MailSettings = field(default_factory=MailSettings)
    logging: LogSettings = field(default_factory=LogSettings)
    logs: dict[LogName, LogOverrides] = {}

    def role(self, name: str | None) -> RoleSettings:
        return next((own for role, own in self.roles.items() if role == name), RoleSettings())

    def queue_of(self, role: str) -> str:
        return self.role(role).queue or QUEUES[role]

    def retries_of(self, role: str | None) -> tuple[int, list[float]]:
        own = self.role(role)
        tries = self.jobs.max_retries if own.max_retries is None else own.max_retries
        return tries, own.retry_delays or self.jobs.retry_delays

    def logging_of(self, *names: str) -> LogSettings:
        """Return the log settings with the overrides for these roles or components. The last name wins."""
        overrides = (asdict(own) for wanted in names for name, own in self.logs.items() if name == wanted)
        return replace(self.logging, **{k: v for own in overrides for k, v in own.items() if v is not None})
