"""The settings model.

docs/settings.md is generated from the docstrings of the sections and their fields (`make reference`). If the
default in the code is not what a user needs to know, end the field's docstring with "Default: ...".
"""

import os
from typing import Annotated, Literal

from msgspec import Meta, field
from msgspec.structs import asdict, replace

from longhold.config.formats import FormatSettings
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
from longhold.config.values import HttpUrl, Place, Positive, Section, Word
from longhold.errors import UsageError
from longhold.model.deposits import check_zip_encoding

DEFAULT_STORE = "disk"

Seconds = Annotated[
    float, Meta(ge=0, le=31_536_000, description="a number of seconds from 0 to 31,536,000 (a year)")
]
WithName = Annotated[str, Meta(pattern=r"\{name\}", description="text that contains {name}")]
Verdict = Literal["accept", "refuse"]
Count = Annotated[int, Meta(ge=0)]
Delays = Annotated[list[Seconds], Meta(min_length=1)]
AmqpName = Annotated[str, Meta(pattern=r"^[ -~]{1,200}$", description="a name of 1 to 200 ASCII characters")]
ExchangeType = Literal["topic", "direct", "fanout"]
Heartbeat = Annotated[int, Meta(ge=0, le=65_535)]
Level = Literal["none", "debug", "info", "warning", "error", "critical"]
Console = Literal["stderr", "stdout"]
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
    """For how many days a job is kept after its end, with its steps and findings. A put or a stored deposit
    then keeps only its summary. 0 keeps every job.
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


class UploadSettings(Section, frozen=True):
    """longhold deposits each package that appears in an upload folder. If you define no upload folder, it
    uses `upload/` and `receipts/` in the home folder. The user that runs longhold must be allowed to move and
    remove the uploaded files.
    """

    path: Place
    """The upload folder. longhold removes files from it, so none of its other folders may be inside it."""
    receipts: Place
    """The folder in which longhold writes a receipt for each package from this upload folder."""
    owner: str | None = None
    """The owner of the assets (holdings made from packages) that arrive through this folder. Default: the
    value of `user`.
    """
    group: str | None = None
    """The group of those assets. Default: the value of `owner` if that is set, otherwise the group of the
    process that watches the folder.
    """


class DepositSettings(Section, frozen=True):
    """A deposit checks a package and archives it."""

    work: Place | None = None
    """The folder in which packages are unpacked, and in which packages sent over HTTP wait. longhold removes
    files from it, so none of its other folders may be inside it. Default: `work/` in the home folder.
    """
    error: Place | None = None
    """The folder to which uploaded packages are moved if they are refused. Default: `error/` in the home
    folder.
    """
    max_bytes: Positive = 2**40
    """The largest size that one package may have when it is unpacked."""
    max_members: Positive = 1_000_000
    """The largest number of files and folders in one package."""
    max_xml_bytes: Positive = 2**31
    """The largest size of one XML file that longhold has to read in a package."""
    zip_encoding: str | None = None
    """The encoding of the names in zip files that do not state one, such as `cp850`. Without it, a zip
    file with such names is refused unless the depositor gives the encoding.
    """
    identify: bool = True
    """Whether longhold identifies the format of each file and notes its id in the PRONOM format registry.
    With `false`, a deposit also runs none of the checks of the section `[formats]`.
    """
    unknown_types: Verdict = "accept"
    """What happens to a package that contains a file whose type is not registered with `longhold types`."""
    quiet_seconds: Seconds = 3
    """How long a package in an upload folder must stay unchanged before longhold deposits it."""
    interval_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 1
    """How often longhold looks for new uploads (role `scheduler`) and for files to clean up
    (role `purger`).
    """
    hold_seconds: Seconds = 10
    """How often a deposit that has to wait is tried again."""

    def __post_init__(self) -> None:
        if self.zip_encoding is not None:
            try:
                check_zip_encoding(self.zip_encoding)
            except UsageError as error:
                raise ValueError(f"zip_encoding: {error}") from None


class ScanSettings(Section, frozen=True):
    """longhold can scan deposited packages for viruses with clamd, the server of ClamAV. Files that are
    archived with a put are scanned only by `longhold scan`.
    """

    clamd: str | None = None
    """The address of clamd: the absolute path of its socket, or `HOST:PORT`. Without it,
    nothing is scanned.
    """
    # This is the lowest of clamd's own limits, as Debian sets them.
    max_bytes: Annotated[int, Meta(gt=0, lt=2**31)] = 25 * 2**20
    """A file that is larger than this counts as not scanned. The default is the limit that Debian sets for
    clamd.
    """
    timeout_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 300
    """How long longhold waits for an answer from clamd."""
    not_scanned: Verdict = "accept"
    """What happens to a package that could not be scanned completely."""


class DownloadSettings(Section, frozen=True):
    """When a user retrieves an asset, longhold builds a download package in the download folder."""

    path: Place | None = None
    """The download folder. longhold removes files from it, so none of its other folders may be inside it.
    Default: `download/` in the home folder.
    """
    max_bytes: Positive | None = None
    """How much space the download folder may use. Default: the size of its file system."""
    watermark: Annotated[float, Meta(gt=0, le=1)] = 0.7
    """When more than this fraction of that space is used, longhold removes old download packages."""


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


class WebSettings(Section, frozen=True):
    """The web server provides the web pages, the HTTP API and the routes for the NLDS client."""

    host: Place = "127.0.0.1"
    """The address on which the server listens. `longhold serve --host` also sets it."""
    port: Annotated[int, Meta(ge=0, le=65_535)] = 8000
    """The port on which the server listens. `longhold serve --port` also sets it."""
    url: HttpUrl | None = None
    """The URL at which users reach the server. The server uses it for the URLs in its responses. Default: the
    URL to which each request was sent.
    """
    proxies: list[Place] = []
    """The addresses or networks of your reverse proxies. The server trusts the headers `X-Forwarded-For` and
    `X-Forwarded-Proto` only from these addresses.
    """
    links: bool = True
    """Whether users may share a holding through a link that needs no account. If this is false, the existing
    links stop working too, until it is true again.
    """

    @property
    def own_url(self) -> str:
        """The server's URL, for a process that has no request to take it from."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return self.url or f"http://{host}:{self.port}"


class SignInSettings(Section, frozen=True):
    """These settings apply to all ways of signing in to the server."""

    timeout_seconds: Annotated[float, Meta(gt=0, le=600)] = 10
    """How long longhold waits for an answer from an LDAP directory or an identity provider."""
    cache_seconds: Annotated[float, Meta(ge=0, le=3600)] = 60
    """How long longhold accepts a correct password, or a token from another service, without checking it
    again.
    """
    ca_file: Place | None = None
    """A file with the certificate authorities that longhold trusts when it connects to those services.
    Default: the system's certificate authorities.
    """
    access_seconds: Annotated[int, Meta(gt=0, le=31_536_000)] = 36_000
    """How long an OAuth access token is valid."""
    session_hours: Annotated[float, Meta(gt=0, le=8760)] = 12
    """How long a user stays signed in to the web pages."""
    refresh_days: Annotated[int, Meta(gt=0, le=36_500)] = 180
    """How long an OAuth refresh token stays valid if it is not used."""


class LdapSettings(Section, frozen=True):
    """An LDAP directory can check users' passwords. Set `ldap.url`, and either `ldap.user_dn`
    or `ldap.base`.
    """

    url: (
        Annotated[
            str,
            Meta(pattern=r"^ldaps?://[^/@]+/?$", description="a URL of the form ldap://HOST or ldaps://HOST"),
        ]
        | None
    ) = None
    """The URL of the LDAP server."""
    start_tls: bool = False
    """Whether an `ldap://` connection is encrypted with StartTLS."""
    user_dn: WithName | None = None
    """The distinguished name (DN) of a user, with `{name}` in place of the account's name. An example is
    `"uid={name},ou=people,dc=example,dc=org"`.
    """
    base: Place | None = None
    """The DN under which longhold searches for the user's entry, if you do not set `ldap.user_dn`."""
    filter: WithName = "(uid={name})"
    """The filter for that search, with `{name}` in place of the account's name."""
    bind_dn: Place | None = None
    """The DN with which longhold signs in for that search. Without it, the search is anonymous."""
    bind_password: Place | None = None
    """The password for `ldap.bind_dn`."""


class OidcSettings(Section, frozen=True):
    """Users can sign in through an OpenID Connect provider."""

    issuer: HttpUrl | None = None
    """The issuer URL of the provider."""
    client_id: Place = "longhold"
    """The client id under which this server is registered with the provider."""
    client_secret: Place | None = None
    """The secret for that client id."""
    name_claim: Place = "preferred_username"
    """The claim in the provider's token that contains the name of the longhold account."""


class JasminSettings(Section, frozen=True):
    """Users can sign in with a token from JASMIN. These are the URLs of NLDS's `jasmin_authenticator`. Set
    all three or none.
    """

    introspect_url: HttpUrl | None = None
    """The URL that checks a token. NLDS calls it `oauth_token_introspect_url`."""
    profile_url: HttpUrl | None = None
    """The URL that returns the user's profile. NLDS calls it `user_profile_url`."""
    services_url: HttpUrl | None = None
    """The URL that returns the user's group workspaces. NLDS calls it `user_services_url`."""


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
