"""Connections and transactions."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import TypeVar

from sqlalchemy import Connection, Engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from longhold.catalog import prepared, schema, sqlite, tasks
from longhold.catalog.connections import Connections, discard
from longhold.catalog.mysql import MySQL
from longhold.catalog.postgresql import PostgreSQL
from longhold.catalog.server import Server
from longhold.catalog.upgrade import REVISION_QUERY, check_revision, revision_of, upgrade
from longhold.config.settings import CatalogSettings
from longhold.errors import CatalogUnavailable, LongholdError, SettingsError, require_extra
from longhold.util.names import show

_SERVERS: dict[str, type[PostgreSQL | MySQL]] = {
    "postgresql": PostgreSQL,
    "postgres": PostgreSQL,
    "mysql": MySQL,
    "mariadb": MySQL,
}
_MAX_CLOCK_GAP = 5
# Set this where a user waits for an answer. An outage is then reported at once and not waited out.
fail_fast: ContextVar[bool] = ContextVar("impatient", default=False)

T = TypeVar("T")
K = TypeVar("K")

log = logging.getLogger(__name__)
# The pool logs a traceback when Ctrl-C lands inside it. Real faults reach the caller as exceptions.
logging.getLogger("sqlalchemy.pool").addHandler(logging.NullHandler())


class Catalog:
    """The catalog database, which is opened on first use.

    A SQLite file that does not exist reads as empty, and reading does not create it.
    """

    def __init__(self, settings: CatalogSettings, home: Path, lease_seconds: float = 60) -> None:
        try:
            url = make_url(settings.url or "sqlite://")
        except (ArgumentError, ValueError):
            raise SettingsError(
                "the setting catalog.url is not a database URL",
                "A valid example is postgresql://USER:PASSWORD@HOST/DATABASE.",
            ) from None  # It may hold a password.
        self.name = url.database or ""  # The same on every machine, even if they name the host differently.
        self.file: Path | None = None
        self._server: Server | None = None
        if url.get_backend_name() == "sqlite":
            self.file = home / (url.database or "catalog.db")
            self.name = str(self.file)
            self.title = f"the catalog {show(self.name)}"
        else:
            self._server = _SERVERS[url.get_backend_name()](url, settings, lease_seconds)
            self.title = self._server.title
            require_extra(self._server.driver, self._server.extra)
        # This is called after each commit that has made tasks due for a role.
        self.announce: Callable[[list[tasks.Due]], None] = lambda _: None
        # Whether to retry during an outage. True after the first connection, or from the start in a worker.
        self.retries_in_outage = False
        # If a worker sets this event object, the retries go on until the event is set.
        self.stop: threading.Event | None = None
        self._lease_seconds = lease_seconds
        self._settings = settings
        self._connections: Connections | None = None
        self._opening = threading.Lock()
        self._last_write = threading.local()

    @property
    def files(self) -> list[Path]:
        return sqlite.files_of(self.file) if self.file else []

    def reading(self) -> AbstractContextManager[Connection]:
        """Open a read-only snapshot. Keep it short, and read long lists page by page."""
        if self._connections is None and self.file and not sqlite.exists(self.file):
            return sqlite.empty_in_memory()
        return self._transaction((self._server or sqlite).begin_reading)

    def paged(
        self, read: Callable[[Connection, K], Sequence[T]], after: K, key: Callable[[T], K], size: int = 1
    ) -> Iterator[T]:
        """Yield the items of each page, read in a snapshot of its own, until a page has fewer than `size`."""
        while True:
            with self.reading() as tx:
                page = read(tx, after)
            yield from page
            if len(page) < size:
                return
            after = key(page[-1])

    @contextmanager
    def writing(self, patient: bool = False, durable: bool = True) -> Iterator[Connection]:
        """Open a write transaction, whose commit is durable.

        Only one writer runs at a time, so what a writer reads stays true until it commits. A database server
        disconnects a writer that is idle for a whole lease, unless `patient` is set.

        Without `durable`, a power failure may undo the commit until a durable commit follows. That saves a
        sync, and is only for what a task would write again after a restart, such as its claim and progress.
        """
        with self._transaction(partial(self._lock, patient=patient, durable=durable)) as connection:
            due = tasks.collect_due(connection)
            yield connection
        if due:
            self.announce(due)

    @property
    def supports_autocommit(self) -> bool:
        return bool(self._server and self._server.supports_autocommit)

    def autocommit(self) -> AbstractContextManager[Connection]:
        """Open a connection on which each statement commits by itself, without waiting for the write lock."""
        assert self._server
        assert self._server.autocommits
        return self._transaction(lambda _: None)

    def upgrade(self) -> str | None:
        """Migrate the schema, and return the revision that it had before."""
        try:
            with self._new_engine().connect() as connection:
                return self._upgrade(connection)
        except DBAPIError as error:
            raise self._explain(error) from error

    def check(self) -> None:
        """Raise `CatalogDamaged` if any page of the file is corrupt."""
        if self.file:
            with self.reading() as connection:
                sqlite.check(connection, self.file)

    def remove_remnants(self) -> None:
        """Remove what is left of deleted rows in a SQLite file. A database server does that by itself."""
        if self.file:
            with self._transaction(lambda _: None) as connection:
                sqlite.remove_remnants(connection, self.file)

    def faults(self) -> list[tuple[str, str]]:
        """Return the problems in the database server's configuration, each with its remedy."""
        if not self._server:
            return []
        with self.reading() as connection:
            found = list(self._server.faults(connection))
            gap = abs(self._server.clock(connection) - time.time())
        if gap > _MAX_CLOCK_GAP:
            found.append(
                (
                    f"the database server's clock differs from this machine's clock by {gap:.0f} seconds",
                    "Synchronise the clocks of all machines with NTP, because workers use the time to tell "
                    "whether a task was abandoned.",
                )
            )
        return found

    def set_aside(self) -> Path | None:
        """Rename the SQLite file, so that the next write starts a new catalog. Return the new path."""
        self.close()
        return sqlite.set_aside(self.file) if self.file else None

    def close(self) -> None:
        if self._connections:
            self._connections.close()
            self._connections = None

    def _lock(self, connection: Connection, patient: bool, durable: bool) -> None:
        # Ctrl-C can arrive between the start of a transaction and the block that would end it. Close such a
        # connection, or this thread would wait for its own lock.
        if leaked := getattr(self._last_write, "connection", None):
            discard(leaked)
        self._last_write.connection = connection
        if self._server:
            revision: str | None = self._server.begin_writing(connection, patient)
        else:
            sqlite.begin_writing(connection, durable)
            revision = REVISION_QUERY.scalar(connection)
        check_revision(revision)  # A newer longhold may have migrated the catalog meanwhile.

    @contextmanager
    def _transaction(self, begin: Callable[[Connection], None]) -> Iterator[Connection]:
        connections, connection = self._begin(begin)
        has_ended = False
        try:
            try:
                yield connection
            except Exception:
                with suppress(DBAPIError):
                    has_ended = self._end(connection, connection.rollback)
                raise
            has_ended = self._end(connection, connection.commit)
        except DBAPIError as error:
            raise self._explain(error) from error
        finally:
            if not has_ended:
                discard(
                    connection
                )  # It may still hold the write lock, or a half-read result with its snapshot.
            if connection is getattr(self._last_write, "connection", None):
                self._last_write.connection = None
            connections.give_back(connection)

    def _end(self, connection: Connection, commit_or_rollback: Callable[[], None]) -> bool:
        """End the transaction, and return whether the connection can be used again."""
        commit_or_rollback()
        return not connection.invalidated and (not self.file or sqlite.end_reading(connection))

    def _begin(self, begin: Callable[[Connection], None]) -> tuple[Connections, Connection]:
        # The first retry does not count, because an idle connection may simply be stale.
        tries, delays = -1, self._settings.retry_delays
        while True:
            try:
                begun = self._connect(begin)
            except CatalogUnavailable as outage:
                is_last_try = tries >= self._settings.max_retries and not self.stop
                if not self.retries_in_outage or is_last_try or (tries >= 0 and fail_fast.get()):
                    raise
                if tries == 0:
                    log.warning("%s; trying again", outage)
                # Leases must be renewed soon after the server is back.
                delay = min(delays[min(tries, len(delays) - 1)], self._lease_seconds / 8)
                if tries >= 0 and (self.stop or threading.Event()).wait(delay):
                    raise
                tries += 1
            else:
                if tries > 0:
                    log.info("%s is back", self.title)
                return begun

    def _connect(self, begin: Callable[[Connection], None]) -> tuple[Connections, Connection]:
        try:
            connections = self._connections or self._open()
            connection = connections.take()
            try:
                begin(connection)
            except BaseException:
                discard(connection)
                connections.drop_idle()  # After a restart of the server, all of them are stale.
                raise
        except DBAPIError as error:
            raise self._explain(error) from error
        return connections, connection

    def _open(self) -> Connections:
        with self._opening:
            if self._connections is None:
                engine, file = self._new_engine(), self.file
                connections = Connections(engine, lambda idle: not file or sqlite.is_current(idle, file))
                connections.give_back(self._prepare(engine.connect()))
                self._connections, self.retries_in_outage = connections, True
            return self._connections

    def _new_engine(self) -> Engine:
        engine = self._server.open_engine() if self._server else sqlite.open_engine(self.files[0])
        if self._settings.echo:
            event.listen(engine, "before_cursor_execute", lambda *given: prepared.echo(given[2]))
            engine.update_execution_options(**{prepared.ECHO: True})
        return engine

    def _prepare(self, connection: Connection) -> Connection:
        """Check the schema. Only `longhold catalog upgrade` migrates a server, which others may be using."""
        try:
            revision = revision_of(connection)
            if revision is None or (self.file and revision < schema.REVISION):
                self._upgrade(connection)
            else:
                check_revision(revision)
            connection.rollback()
        except BaseException:
            discard(connection)
            raise
        return connection

    def _upgrade(self, connection: Connection) -> str | None:
        with (self._server or sqlite).changing_schema(connection):
            revision = upgrade(connection)
            connection.commit()
        return revision

    def _explain(self, error: DBAPIError) -> LongholdError:
        return self._server.explain(error) if self._server else sqlite.explain(error.orig, self.files[0])
