"""The settings for the scrub (the section `audit`), deletion, backups, health checks, alerts and mail."""

from typing import Annotated, Literal

from msgspec import Meta

from longhold.config.values import Place, Positive, Section
from longhold.util.names import ADDRESS

_Days = Annotated[float, Meta(ge=0, le=36_500)]
_Hours = Annotated[float, Meta(ge=0, le=8760)]


class ScrubSettings(Section, frozen=True):
    every_hours: _Hours = 6
    max_minutes: Annotated[float, Meta(gt=0, le=525_600)] = 60
    max_bytes: Positive | None = None
    days: _Days = 90
    store_days: dict[str, _Days] = {}
    recall_days: _Days = 730
    recall_bytes: Annotated[int, Meta(ge=0)] = 100 * 10**9
    repair: bool = True

    def days_of(self, store: str) -> float:
        return self.store_days.get(store, self.days)


class DeletionSettings(Section, frozen=True):
    grace_days: _Days = 7
    purge_hours: _Hours = 6


class BackupSettings(Section, frozen=True):
    every_hours: _Hours = 24
    path: Place | None = None
    keep: Annotated[int, Meta(gt=0, le=10_000)] = 7


Address = Annotated[str, Meta(pattern=ADDRESS, description="one mail address, such as name@example.org")]
_Seconds = Annotated[float, Meta(gt=0, le=31_536_000)]
_PositiveHours = Annotated[float, Meta(gt=0, le=8760)]


class BreakerSettings(Section, frozen=True):
    enabled: bool = False
    max_errors: Annotated[int, Meta(gt=0, le=100_000)] = 10
    window_seconds: _Seconds = 600


class OutageSettings(Section, frozen=True):
    fail_fast: bool = True
    auto_resume: bool = True
    healthy_checks: Annotated[int, Meta(gt=0, le=100_000)] = 3
    timeout_seconds: Annotated[float, Meta(gt=0, le=600)] = 20


class StatsSettings(Section, frozen=True):
    interval_seconds: Annotated[float, Meta(gt=0, le=3600)] = 5
    health_cycles: Positive = 12


class AlertSettings(Section, frozen=True):
    migration_hours: _PositiveHours = 36
    records_hours: _PositiveHours = 0.25
    recall_hours: _PositiveHours = 12
    worker_hours: _PositiveHours = 0.1
    store_fill: Annotated[float, Meta(gt=0, le=1)] = 0.95


class MailSettings(Section, frozen=True):
    host: (
        Annotated[str, Meta(pattern=r"^[A-Za-z0-9._:-]+\Z", description="a host's name or address")] | None
    ) = None
    port: Annotated[int, Meta(gt=0, le=65_535)] | None = None
    security: Literal["starttls", "tls", "none"] = "starttls"
    ca_file: Place | None = None
    user: Place | None = None
    password: Place | None = None
    sender: Address | None = None
    to: list[Address] = []
    timeout_seconds: Annotated[float, Meta(gt=0, le=600)] = 10
    retry_seconds: _Seconds = 60
