"""The settings model. docs/settings.md describes each key."""

import os
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

DEFAULT_STORE = "disk"

Positive = Annotated[int, Meta(gt=0)]
Seconds = Annotated[float, Meta(ge=0, le=31_536_000)]
StoreName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
Place = Annotated[str, Meta(pattern=r"^[^\x00]+$")]
Verdict = Literal["accept", "refuse"]


class Section(Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    pass


class CatalogSettings(Section, frozen=True):
    url: str | None = None


class DirectorySettings(Section, frozen=True):
    kind: Literal["directory"]
    path: Place


class PolicySettings(Section, frozen=True):
    cache: list[str] = []
    copies: list[str] = []

    @property
    def stores(self) -> list[str]:
        """Every store in use. New packs go to the first."""
        return self.cache + self.copies


class JobSettings(Section, frozen=True):
    # Each worker costs about 70 MB, and few disks keep more than eight busy.
    workers: Annotated[int, Meta(gt=0, le=256)] = field(
        default_factory=lambda: min(len(os.sched_getaffinity(0)), 8)
    )
    lease_seconds: Annotated[float, Meta(ge=1, le=86_400)] = 60
    max_retries: Annotated[int, Meta(ge=0)] = 3
    retry_delays: Annotated[list[Seconds], Meta(min_length=1)] = field(default_factory=lambda: [1, 5, 20])


class PackSettings(Section, frozen=True):
    max_bytes: Positive = 256 * 2**20
    max_entries: Annotated[int, Meta(gt=0, le=100_000)] = 10_000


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
    # The lowest of clamd's own limits as Debian sets them.
    max_bytes: Annotated[int, Meta(gt=0, lt=2**31)] = 25 * 2**20
    timeout_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 300
    not_scanned: Verdict = "accept"


class DownloadSettings(Section, frozen=True):
    path: Place | None = None
    max_bytes: Positive | None = None
    watermark: Annotated[float, Meta(gt=0, le=1)] = 0.7


class Settings(Section, frozen=True):
    user: str | None = None
    catalog: CatalogSettings = field(default_factory=CatalogSettings)
    stores: dict[StoreName, DirectorySettings] = {}
    policy: PolicySettings = field(default_factory=PolicySettings)
    jobs: JobSettings = field(default_factory=JobSettings)
    packs: PackSettings = field(default_factory=PackSettings)
    uploads: dict[StoreName, UploadSettings] = {}
    deposit: DepositSettings = field(default_factory=DepositSettings)
    scan: ScanSettings = field(default_factory=ScanSettings)
    download: DownloadSettings = field(default_factory=DownloadSettings)
