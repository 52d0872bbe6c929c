"""The parts of the application that monitoring reads."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from longhold.catalog import Catalog, Transaction, kv_cache
from longhold.config.settings import Settings
from longhold.jobs.heartbeats import Heartbeats
from longhold.jobs.kv_cache import KeyValueCache, prefix_of
from longhold.jobs.pauses import Pauses
from longhold.jobs.policies import PolicyRegistry
from longhold.model import HealthCheck
from longhold.monitoring.statistics import StatisticsCache
from longhold.repository import Repository

if TYPE_CHECKING:
    from longhold.jobs.dispatch import TaskAnnouncer

# Health checks are kept in the catalog and never in Redis, so that they can report that Redis is down.
HEALTH_CHECKS_KEY = "longhold:checkups"


@dataclass(frozen=True)
class Monitor:
    repo: Repository
    settings: Settings
    kv_cache: KeyValueCache
    dispatch: "TaskAnnouncer | None"

    @property
    def catalog(self) -> Catalog:
        return self.repo.catalog

    @property
    def pauses(self) -> Pauses:
        return Pauses(self.catalog, self.kv_cache)

    @property
    def policies(self) -> PolicyRegistry:
        return PolicyRegistry(self.catalog)

    @property
    def workers(self) -> Heartbeats:
        return Heartbeats(self.catalog, self.kv_cache, self.settings)

    @property
    def statistics(self) -> StatisticsCache:
        return StatisticsCache(self.catalog, self.kv_cache, prefix_of(self.catalog, self.settings))


def health_checks(tx: Transaction) -> dict[str, HealthCheck]:
    """Return the latest checks by "store:NAME" or "service:NAME". There are none if no `stats` role runs."""
    body, _ = kv_cache.starting_with(tx, HEALTH_CHECKS_KEY).get(HEALTH_CHECKS_KEY, (b"{}", None))
    return msgspec.json.decode(body, type=dict[str, HealthCheck])
