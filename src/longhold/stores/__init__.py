"""Places that keep objects. They know nothing of packs, catalog or jobs."""

from longhold.config.settings import DirectorySettings
from longhold.stores.base import Store
from longhold.stores.directory import DirectoryStore
from longhold.stores.retrying import RetryingStore


def open_store(name: str, settings: DirectorySettings) -> Store:
    return RetryingStore(DirectoryStore(name, settings.path))
