"""The settings model. docs/settings.md describes each key."""

import os
from typing import Annotated, Literal

from msgspec import Meta, field
from msgspec.structs import asdict, replace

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
from longhold.config.values import HttpUrl, Place, Positive, Section

DEFAULT_STORE = "disk"

Seconds = Annotated[float, Meta(ge=0, le=31_536_000, description="seconds, from 0 to a year")]
Word = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,64}$", description="1 to 64 of A-Z, a-z, 0-9, _ and -")]
WithName = Annotated[str, Meta(pattern=r"\{name\}", description="text that holds {name}")]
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
    url: str | None = None
    query_seconds: Seconds = 0
    echo: bool = False
    max_retries: Count = 15
    retry_delays: Delays = field(default_factory=lambda: [0.1, 0.5, 1, 2, 5])


class BrokerSettings(Section, frozen=True):
    url: str | None = None
    exchange: AmqpName = "longhold"
    exchange_type: ExchangeType = "topic"
    delayed: bool = False
    routing_root: Word = "longhold"
    heartbeat_seconds: Heartbeat = 60
    sweep_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 2


class RedisSettings(Section, frozen=True):
    url: str | None = None


class PolicySettings(Section, frozen=True):
    cache: list[str] = []
    copies: list[str] = []
    drain: list[str] = []
    kind: Literal["hsm", "tsm"] | None = None
    wait_for: list[str] = []
    interval_seconds: Annotated[float, Meta(gt=0, le=604_800)] = 60
    bundle_bytes: Positive = 16 * 10**9
    bundle_hours: Annotated[float, Meta(ge=0, le=24)] = 12
    evict_above: Annotated[float, Meta(gt=0, le=1)] = 0.85
    evict_to: Annotated[float, Meta(ge=0, le=1)] = 0.7
    poll_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 10
    tape_timeout_hours: Annotated[float, Meta(gt=0, le=8760)] = 48

    @property
    def stores(self) -> list[str]:
        """Return every store in use. New packs go to the first."""
        return self.cache + self.copies


class JobSettings(Section, frozen=True):
    # Each worker costs about 70 MB, and few disks keep more than eight busy.
    workers: Annotated[int, Meta(gt=0, le=256)] = field(
        default_factory=lambda: min(len(os.sched_getaffinity(0)), 8)
    )
    lease_seconds: Annotated[float, Meta(ge=1, le=86_400)] = 60
    max_retries: Count = 3
    retry_delays: Delays = field(default_factory=lambda: [1, 5, 20])


class RoleSettings(Section, frozen=True):
    queue: AmqpName | None = None
    bindings: list[Annotated[str, Meta(max_length=255)]] = []
    max_retries: Count | None = None
    retry_delays: Delays | None = None


class LogSettings(Section, frozen=True):
    level: Level = "info"
    format: str = "%(asctime)s %(levelname)s %(host)s:%(process)d %(role)s: %(message)s"
    console: Console = "stderr"
    console_level: Level | None = None
    files: list[Place] | None = None
    to_files: bool = True
    max_bytes: Count = 16 * 2**20
    backup_count: Count = 5
    tracebacks: bool = False


class LogOverrides(Section, frozen=True):
    level: Level | None = None
    format: str | None = None
    console: Console | None = None
    console_level: Level | None = None
    files: list[Place] | None = None
    to_files: bool | None = None
    max_bytes: Count | None = None
    backup_count: Count | None = None
    tracebacks: bool | None = None


class PackSettings(Section, frozen=True):
    max_bytes: Positive = 256 * 2**20
    max_entries: Annotated[int, Meta(gt=0, le=100_000)] = 10_000
    max_files: Positive | None = None


class PutSettings(Section, frozen=True):
    max_file_bytes: Positive | None = None


class GetSettings(Section, frozen=True):
    task_files: Positive = 4000
    task_bytes: Positive = 128 * 2**20


class UploadSettings(Section, frozen=True):
    path: Place
    receipts: Place
    owner: str | None = None
    group: str | None = None


class DepositSettings(Section, frozen=True):
    work: Place | None = None
    error: Place | None = None
    max_bytes: Positive = 2**40
    max_members: Positive = 1_000_000
    max_xml_bytes: Positive = 2**31
    identify: bool = True
    unknown_types: Verdict = "accept"
    quiet_seconds: Seconds = 3
    interval_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 1
    hold_seconds: Seconds = 10


class ScanSettings(Section, frozen=True):
    clamd: str | None = None
    # This is the lowest of clamd's own limits, as Debian sets them.
    max_bytes: Annotated[int, Meta(gt=0, lt=2**31)] = 25 * 2**20
    timeout_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 300
    not_scanned: Verdict = "accept"


class DownloadSettings(Section, frozen=True):
    path: Place | None = None
    max_bytes: Positive | None = None
    watermark: Annotated[float, Meta(gt=0, le=1)] = 0.7


class FileSettings(Section, frozen=True):
    roots: list[Place] = []
    closed: list[Place] = []
    allow_root: bool = False
    check_permissions: bool = True
    chown: bool = False
    chown_command: Place = "chown"


class WebSettings(Section, frozen=True):
    host: Place = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65_535)] = 8000
    url: HttpUrl | None = None
    proxies: list[Place] = []


class SignInSettings(Section, frozen=True):
    timeout_seconds: Annotated[float, Meta(gt=0, le=600)] = 10
    cache_seconds: Annotated[float, Meta(ge=0, le=3600)] = 60
    ca_file: Place | None = None
    access_seconds: Annotated[int, Meta(gt=0, le=31_536_000)] = 36_000
    session_hours: Annotated[float, Meta(gt=0, le=8760)] = 12
    refresh_days: Annotated[int, Meta(gt=0, le=36_500)] = 180


class LdapSettings(Section, frozen=True):
    url: (
        Annotated[str, Meta(pattern=r"^ldaps?://[^/@]+/?$", description="ldap://HOST or ldaps://HOST")] | None
    ) = None
    start_tls: bool = False
    user_dn: WithName | None = None
    base: Place | None = None
    filter: WithName = "(uid={name})"
    bind_dn: Place | None = None
    bind_password: Place | None = None


class OidcSettings(Section, frozen=True):
    issuer: HttpUrl | None = None
    client_id: Place = "longhold"
    client_secret: Place | None = None
    name_claim: Place = "preferred_username"


class JasminSettings(Section, frozen=True):
    introspect_url: HttpUrl | None = None
    profile_url: HttpUrl | None = None
    services_url: HttpUrl | None = None


class NldsSettings(Section, frozen=True):
    tenancies: list[Place] = []


class Settings(Section, frozen=True):
    user: str | None = None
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
