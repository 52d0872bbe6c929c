"""The settings for pauses, health checks, alerts and mail."""

from typing import Annotated, Literal

from msgspec import Meta

from longhold.config.values import Place, Positive, Section
from longhold.util.names import ADDRESS

Address = Annotated[str, Meta(pattern=ADDRESS, description="one mail address, such as name@example.org")]
_Seconds = Annotated[float, Meta(gt=0, le=31_536_000)]
_Hours = Annotated[float, Meta(gt=0, le=8760)]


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
    migration_hours: _Hours = 36
    records_hours: _Hours = 0.25
    recall_hours: _Hours = 12
    worker_hours: _Hours = 0.1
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
