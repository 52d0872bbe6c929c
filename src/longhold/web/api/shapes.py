"""What the API answers with: the objects of the command line's --json, described for OpenAPI."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from longhold.model import Door, JobState, Kind, Permission, Resolution, Scan, Severity, SignIn, Use

Exact = Annotated[
    str | None,
    Field(
        description="Only for a name that is not UTF-8: its exact bytes.",
        exclude_if=lambda value: value is None,
    ),
]


class Version(BaseModel):
    number: int
    created: datetime
    source: str = Field(description="The deepest path that holds all that was put.")
    source_base64: Exact = None
    base: str = Field(description="A get lays files out from here.")
    base_base64: Exact = None
    finished: bool
    files: int
    links: int
    directories: int
    size: int
    unreadable_packs: int
    reference: str | None


class Holding(BaseModel):
    id: int
    uid: str
    label: str = Field(description="Of an asset, its persistent identifier.")
    owner: str
    group: str
    created: datetime
    door: Door
    tags: dict[str, str]
    newest: Version
    last_number: int = Field(description="No version gets this number or a lower one again.")
    retain_until: datetime | None
    legal_hold: str | None = Field(description="Its reason.")


class Share(BaseModel):
    store: str
    use: Use
    is_tape: bool
    packs: int = Field(description="That have a good copy there.")
    size: int
    short: int = Field(description="The packs that the policy wants there, and it lacks.")
    records_owed: int = Field(description="The records of the whole archive that it has yet to get.")


class Whereabouts(BaseModel):
    packs: int
    size: int
    pinned: bool
    stores: list[Share]


class Entry(BaseModel):
    path: str
    path_base64: Exact = None
    kind: Kind
    size: int
    mode: str = Field(examples=["0644"])
    uid: int
    gid: int
    mtime_ns: int
    sha256: str | None
    target: str | None
    target_base64: Exact = None
    since: int = Field(description="The first version that shows it.")
    until: int | None = Field(description="The first version that no longer does.")
    format: str | None = Field(description="The PRONOM id of a deposited file.")
    checksums: list[str]
    url: str | None = Field(description="Where a file's content is read.")


class Match(Entry):
    holding: int
    label: str
    owner: str


class Tally(BaseModel):
    planned_files: int
    planned_size: int
    files: int
    size: int
    links: int
    directories: int
    packs: int
    unchanged: int
    removed: int
    failed: int
    skipped: int
    notes: int


class Job(BaseModel):
    id: int
    kind: str
    state: JobState = Field(description="Only `done` means that nothing was left out.")
    owner: str
    group: str | None
    label: str | None
    holding: int | None = Field(description="The id of its holding or asset, once that is there.")
    version: int | None
    name: str | None
    reference: str | None = Field(description="Its idempotency key, or NLDS transaction id.")
    origin: str | None
    created: datetime
    updated: datetime
    ended: datetime | None
    error: str | None
    error_code: str | None
    tally: Tally
    planning: bool
    waiting_for: str | None
    step: str | None
    workers: list[str] = Field(description="Those that have its tasks in hand, as HOST:PID.")


class Ticket(Job):
    file_name: str
    file_name_base64: Exact = None
    identifier: str | None
    previous: int | None = Field(description="The ticket whose loader died.")
    next: int | None = Field(description="The ticket that took over from this one.")
    profile: str | None
    sha256: str | None
    scan: Scan
    schemas: list[str]
    outcome: Literal["stored", "updated", "duplicate"] | None
    aip: int | None


class Step(BaseModel):
    time: datetime
    name: str
    detail: str


class Finding(BaseModel):
    severity: Severity
    code: str
    path: str | None
    path_base64: Exact = None
    reason: str
    expected: str | None
    found: str | None


class Event(BaseModel):
    type: str
    time: datetime
    outcome: str
    detail: str


class Package(BaseModel):
    version: int
    aip: int = Field(description="It differs from `version` for a metadata update.")
    profile: str
    file_name: str
    file_name_base64: Exact = None
    wrapper: str
    wrapper_base64: Exact = None
    sha256: str | None
    scan: Scan
    description: dict[str, list[str]]
    events: list[Event]


class Hit(Package):
    asset: int
    identifier: str


class Account(BaseModel):
    name: str
    permissions: list[Permission]
    groups: list[str]
    manages: list[str]
    sign_in: SignIn
    system_user: str
    disabled: bool
    email: str | None
    notify: bool = Field(description="Whether it gets a mail when a long job of its own ends.")


class Token(BaseModel):
    id: int
    account: str
    kind: Literal["api", "refresh"]
    name: str
    created: datetime
    expires: datetime | None
    used: datetime | None


class NewToken(Token):
    secret: str = Field(description="It is not shown again.")


class AuditLine(BaseModel):
    id: int
    time: datetime
    actor: str
    address: str | None
    event: str
    subject: str
    detail: str


class Pause(BaseModel):
    what: str
    reason: str
    since: datetime


class Heartbeat(BaseModel):
    role: str
    host: str
    pid: int
    started: datetime
    job_id: int | None
    step: str | None


class Workload(BaseModel):
    waiting: int
    done: int


class Workers(BaseModel):
    workers: list[Heartbeat]
    tasks: dict[str, Workload]
    pauses: list[Pause]


class Alert(BaseModel):
    name: str = Field(examples=["store-down:disk"])
    text: str
    since: datetime


class Checkup(BaseModel):
    time: datetime
    fault: str | None
    used: int | None
    capacity: int | None


class StoreState(BaseModel):
    name: str
    kind: str
    use: Use
    is_tape: bool
    packs: int
    size: int
    short: int
    damaged: int
    records_owed: int
    fault: str | None
    checked: Checkup | None


class Overview(BaseModel):
    level: Literal["well", "warning", "alarm"]
    headline: str
    ready_for_ingest: bool
    holdings: int
    packs: int
    size: int
    alerts: list[Alert]
    pauses: list[Pause]
    workers: list[Heartbeat] | None = Field(description="Null while Redis is down.")
    tasks: dict[str, Workload]
    stores: list[StoreState]
    services: dict[str, Checkup]
    failed_by_outage: int
    unsent_mail: int


class Period(BaseModel):
    start: datetime
    done: int
    failed: int = Field(description="Or done in part.")
    files: int
    size: int


class Statistics(BaseModel):
    resolution: Resolution
    ingest: list[Period]
    retrieval: list[Period]


class Retried(BaseModel):
    tickets: list[int]


class FileType(BaseModel):
    id: str
    description: str


class Schema(BaseModel):
    name: str
    namespace: str
