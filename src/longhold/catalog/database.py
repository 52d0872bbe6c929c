"""Connections and transactions."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, Engine, create_engine, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError

from longhold.catalog import schema, sqlite
from longhold.catalog.upgrade import is_current, upgrade
from longhold.errors import CatalogError, LongholdError, SettingsError, require_extra

_DRIVERS = {
    "postgresql": ("psycopg", "postgresql"),
    "mysql": ("pymysql", "mysql"),
    "mariadb": ("pymysql", "mysql"),
}

# The pool logs a traceback when Ctrl-C lands inside it. Real faults reach the caller as exceptions.
logging.getLogger("sqlalchemy.pool").addHandler(logging.NullHandler())


class Catalog:
    """Opens on first use. Reading a catalog that does not exist finds an empty one and makes nothing."""

    def __init__(self, url: str | None, home: Path) -> None:
        try:
            self._url = make_url(url or "sqlite://")
        except (ArgumentError, ValueError):
            raise SettingsError("catalog.url is not a database URL") from None  # It may hold a password.
        self.file: Path | None = None
        backend = self._url.get_backend_name()
        if backend == "sqlite":
            self.file = home / (self._url.database or "catalog.db")
        elif backend in _DRIVERS:
            driver, extra = _DRIVERS[backend]
            require_extra(driver, extra)
            self._url = self._url.set(drivername=f"{backend}+{driver}")
        else:
            raise SettingsError(
                "catalog.url must begin with sqlite://, postgresql://, mysql:// or mariadb://"
            )
        self._engine: Engine | None = None
        self._opening = threading.Lock()

    @property
    def files(self) -> list[Path]:
        return sqlite.files_of(self.file) if self.file else []

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Keep it short: long lists are read page by page."""
        if self._engine is None and self.file and not sqlite.exists(self.file):
            with sqlite.in_memory() as connection:
                upgrade(connection)
                yield connection
            return
        with self._errors(), self._open().connect() as connection:
            if self.file:
                connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Writers take turns, so what one reads stays true until it commits. A commit is durable."""
        with self._errors(), self._open().connect() as connection:
            if self.file:
                sqlite.begin_writing(connection)
            else:
                connection.execute(select(schema.archive).with_for_update())
            yield connection
            try:
                connection.commit()
            except BaseException:
                connection.invalidate()  # It would go back to the pool with the write lock held.
                raise

    def check(self) -> None:
        """Raise `CatalogDamaged` if any page of the file is corrupt."""
        if self.file:
            with self.reading() as connection:
                sqlite.check(connection, self.file)

    def set_aside(self) -> Path | None:
        """Keep the file under another name, so that the next write starts a new catalog."""
        self.close()
        return sqlite.set_aside(self.file) if self.file else None

    def close(self) -> None:
        if self._engine:
            self._engine.dispose()
            self._engine = None

    def _open(self) -> Engine:
        with self._opening:
            if self._engine is None:
                engine = (
                    sqlite.open_engine(self.file)
                    if self.file
                    else create_engine(self._url, hide_parameters=True, isolation_level="READ COMMITTED")
                )
                try:
                    self._bring_up_to_date(engine)
                except BaseException:
                    engine.dispose()
                    raise
                self._engine = engine
            return self._engine

    def _bring_up_to_date(self, engine: Engine) -> None:
        with engine.connect() as connection:
            if not is_current(connection):
                if self.file:
                    sqlite.begin_writing(connection)
                upgrade(connection)
                connection.commit()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            raise self._explain(error) from error

    def _explain(self, error: DBAPIError) -> LongholdError:
        if self.file:
            return sqlite.explain(error.orig, self.file)
        place = self._url.set(query={}).render_as_string(hide_password=True)
        return CatalogError(f"the catalog at {place} failed: {str(error.orig).splitlines()[0]}")
