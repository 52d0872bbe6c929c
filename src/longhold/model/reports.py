"""The preservation report and the health overview, as plain values."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from longhold.model import Alert, Door, Event, Finding, HealthCheck, Heartbeat, Pause, Use, Workload


class StoreReport(Struct, frozen=True):
    store: str
    use: Use
    is_tape: bool
    packs: int  # The packs that have a good copy in this store.
    size: int
    short: int  # The packs that the policy wants here, and that have no good copy here.
    damaged: int
    records_owed: int
    check_days: float
    never_checked: int
    overdue: int  # The copies that were last checked longer ago than `check_days`.
    oldest_check: datetime | None
    oldest_read: datetime | None


class Incident(Struct, frozen=True):
    holding: int
    label: str | None
    event: Event


class Format(Struct, frozen=True):
    door: Door
    format: str  # A PRONOM id, a file extension with its dot, or nothing.
    files: int
    size: int


class Unscanned(Struct, frozen=True):
    aips: int  # The AIPs that were not scanned for viruses in full.
    files_in_aips: int
    files_put: int  # A put never scans.


class Report(Struct, frozen=True):
    time: datetime
    concerns: list[str]
    holdings: int
    packs: int
    size: int
    stores: list[StoreReport]
    damage_found: int  # This field and `repairs` count events.
    repairs: int
    lost_files: int
    lost: list[Finding]  # The first 1,000.
    incidents: list[Incident]  # The newest 50.
    unscanned: Unscanned
    formats: list[Format]  # The 200 most common formats.
    last_backup: datetime | None


Level = Literal["well", "warning", "alarm"]


class StoreState(Struct):
    name: str
    kind: str
    use: Use
    is_tape: bool
    packs: int
    size: int
    short: int  # The packs that the policy wants here, and that are missing.
    damaged: int
    records_owed: int
    fault: str | None
    checked: HealthCheck | None


class Overview(Struct):
    level: Level
    headline: str
    ready_for_ingest: bool
    holdings: int
    packs: int
    size: int
    alerts: list[Alert]
    pauses: list[Pause]
    workers: list[Heartbeat] | None  # None while Redis is down.
    tasks: dict[str, Workload]
    stores: list[StoreState]
    services: dict[str, HealthCheck]
    failed_by_outage: int
    unsent_mail: int
