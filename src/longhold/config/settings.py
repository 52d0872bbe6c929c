"""The settings model. docs/settings.md describes each key."""

import os
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

DEFAULT_STORE = "disk"

Positive = Annotated[int, Meta(gt=0)]
Seconds = Annotated[float, Meta(ge=0, le=31_536_000)]
StoreName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


class Section(Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    pass


class CatalogSettings(Section, frozen=True):
    url: str | None = None


class DirectorySettings(Section, frozen=True):
    kind: Literal["directory"]
    path: Annotated[str, Meta(pattern=r"^[^\x00]+$")]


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


class Settings(Section, frozen=True):
    user: str | None = None
    catalog: CatalogSettings = field(default_factory=CatalogSettings)
    stores: dict[StoreName, DirectorySettings] = {}
    policy: PolicySettings = field(default_factory=PolicySettings)
    jobs: JobSettings = field(default_factory=JobSettings)
    packs: PackSettings = field(default_factory=PackSettings)
