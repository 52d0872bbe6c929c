"""The base class for the database servers, PostgreSQL and MySQL."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event
from sqlalchemy.exc import DBAPIError

from longhold.config.settings import CatalogSettings
from longhold.errors import CatalogError, CatalogUnavailable, LongholdError
from longhold.util.names import show


class Server(ABC):
    """A database server.

    Writers queue for a lock on one row. A writer that stalls with the lock for a whole lease is disconnected.
    """

    driver: str
    extra: str
    # Whether a statement outside `begin_reading` and `begin_writing` is a transaction of its own.
    autocommits = False
    # Whether such a statement also runs with longhold's settings. This is known once a connection is open.
    supports_autocommit = False

    def __init__(self, url: URL, settings: CatalogSettings, lease_seconds: float) -> None:
        self.title = f"the catalog at {url.set(query={}).render_as_string(hide_password=True)}"
        self.url = url
        self.query_seconds = settings.query_seconds
        self.lease_seconds = lease_seconds

    def open_engine(self) -> Engine:
        engine = create_engine(
            self.driver_url(),
            isolation_level="AUTOCOMMIT" if self.autocommits else None,
            hide_parameters=True,
            poolclass=NullPool,
        )
        event.listen(engine, "connect", lambda connection, _: self.configure(connection), insert=True)
        return engine

    def explain(self, error: DBAPIError) -> LongholdError:
        cause = show(" ".join(str(error.orig).split("\n")[0].split()))
        if self.is_too_slow(error):
            limit = f"{self.query_seconds:g} seconds (the setting catalog.query_seconds)"
            return CatalogError(
                f"a query to {self.title} was stopped, because it took longer than the limit of {limit}"
            )
        if self.is_temporary(error):
            return CatalogUnavailable(f"{self.title} does not answer: {cause}")
        return CatalogError(f"{self.title} cannot be used: {cause}")

    @abstractmethod
    def driver_url(self) -> URL: ...

    @abstractmethod
    def configure(self, connection: Any) -> None:
        """Set up a new connection of the driver."""

    @abstractmethod
    def begin_reading(self, connection: Connection) -> None:
        """Start a read-only snapshot, like a read transaction on SQLite."""

    @abstractmethod
    def begin_writing(self, connection: Connection, patient: bool) -> str:
        """Wait for the write lock, and return the schema's revision."""

    @abstractmethod
    def changing_schema(self, connection: Connection) -> AbstractContextManager[None]:
        """Admit one process at a time, even before the row for the write lock exists."""

    @abstractmethod
    def is_temporary(self, error: DBAPIError) -> bool: ...

    @abstractmethod
    def is_too_slow(self, error: DBAPIError) -> bool: ...

    @abstractmethod
    def clock(self, connection: Connection) -> float: ...

    @abstractmethod
    def faults(self, connection: Connection) -> Iterator[tuple[str, str]]:
        """Yield the problems in the server's own settings, each with its remedy."""
