"""The settings for the scrub (the section `audit`), for deletion and for the catalog's backups."""

from typing import Annotated

from msgspec import Meta

from longhold.config.values import Place, Positive, Section

_Days = Annotated[float, Meta(ge=0, le=36_500)]
_Hours = Annotated[float, Meta(ge=0, le=8760)]


class AuditSettings(Section, frozen=True):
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
