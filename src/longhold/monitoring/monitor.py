"""What the parts of the monitor share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from longhold.catalog import Catalog, Transaction, kv_cache
from longhold.config.settings import Settings
from longhold.jobs.heartbeats import Heartbeats
from longhold.jobs.kv_cache import KeyValueCache, prefix_of
from longhold.jobs.pauses import Pauses
from longhold.jobs.policies import Policies
from longhold.model import HealthCheck
from longhold.monitoring.statistics import Cache
from longhold.repository import Repository

if TYPE_CHECKING:
    from longhold.jobs.dispatch import Dispatch

# On the catalog's own board, so that they can tell of a Redis that is down.
CHECKUPS = "longhold:checkups"


@dataclass(frozen=True)
class Monitor:
    repo: Repository
    settings: Settings
    kv_cache: KeyValueCache
    dispatch: "Dispatch | None"

    @property
    def catalog(self) -> Catalog:
        return self.repo.catalog

    @property
    def pauses(self) -> Pauses:
        return Pauses(self.catalog, self.kv_cache)

    @property
    def policies(self) -> Policies:
        return Policies(self.catalog)

    @property
    def workers(self) -> Heartbeats:
        return Heartbeats(self.catalog, self.kv_cache, self.settings)

    @property
    def statistics(self) -> Cache:
        return Cache(self.catalog, self.kv_cache, prefix_of(self.catalog, self.settings))


def checkups(tx: Transaction) -> dict[str, HealthCheck]:
    """By "store:NAME" or "service:NAME". Empty if no `stats` role is at work."""
    body, _ = kv_cache.starting_with(tx, CHECKUPS).get(CHECKUPS, (b"{}", None))
    return msgspec.json.decode(body, type=dict[str, HealthCheck])
