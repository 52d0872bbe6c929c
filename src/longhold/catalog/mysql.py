"""The code that is specific to MySQL and MariaDB."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from typing import Any

from sqlalchemy import URL, Connection, Engine, event
from sqlalchemy.exc import DBAPIError, OperationalError

from longhold.catalog.schema import VERSION_TABLE
from longhold.catalog.server import Server
from longhold.errors import CatalogUnavailable

_LOCK_TIMEOUT = 1205
# Temporary errors: too many clients, a shutdown, deadlocks, a replica after a failover, and lost connections.
_TEMPORARY_ERRORS = {1040, 1053, _LOCK_TIMEOUT, 1213, 1290, 1927, 2002, 2003, 2006, 2013, 4031}
_TOO_SLOW = {1969, 3024}
_A_DAY = 86_400
# Lock names are shared by all databases of a server, and have at most 64 characters.
_SCHEMA_LOCK = "LEFT(CONCAT('longhold-', DATABASE()), 64)"
# The driver sends bytes as hex, and the longest row is an XML schema of 16 MiB.
_MIN_PACKET = 64 * 2**20


class MySQL(Server):
    driver = "pymysql"
    extra = "mysql"

    def driver_url(self) -> URL:
        return self.url.set(drivername="mysql+pymysql", query={**self.url.query, "charset": "utf8mb4"})

    def open_engine(self) -> Engine:
        engine = super().open_engine()

        @event.listens_for(engine, "do_connect")
        def connect(dialect: Any, _: object, arguments: list[Any], options: dict[str, Any]) -> Any:
            # The driver would encode it as Latin-1.
            options["password"] = os.fsencode(options.get("password", ""))
            connection = dialect.connect(*arguments, **options)
            # Without keep-alive probes, the driver waits for hours for a server that has vanished.
            if connection._sock.family != socket.AF_UNIX:
                connection._sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30)
                connection._sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5)
            return connection

        return engine

    def configure(self, connection: Any) -> None:
        with connection.cursor() as cursor:
            cursor.execute(
                "SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION',"
                f" default_storage_engine = InnoDB, innodb_lock_wait_timeout = {ceil(self.lease_seconds / 2)}"
            )

    def begin_reading(self, connection: Connection) -> None:
        _set_time_limits(connection, self.query_seconds, ceil(self.lease_seconds))
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")

    def begin_writing(self, connection: Connection, patient: bool) -> str:
        _set_time_limits(connection, 0, _A_DAY if patient else ceil(self.lease_seconds))
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        while True:
            try:
                return str(
                    connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE} FOR UPDATE").scalar()
                )
            except OperationalError as error:
                if _code(error) != _LOCK_TIMEOUT:
                    raise

    @contextmanager
    def changing_schema(self, connection: Connection) -> Iterator[None]:
        _set_time_limits(connection, 0, _A_DAY)
        # An open transaction locks table definitions, which would block the process that migrates.
        connection.commit()
        if not connection.exec_driver_sql(f"SELECT GET_LOCK({_SCHEMA_LOCK}, {_A_DAY})").scalar():
            raise CatalogUnavailable(f"another process is still changing the tables of {self.title}")
        try:
            yield
        finally:
            connection.invalidate()  # Closing the connection releases the lock.

    def is_temporary(self, error: DBAPIError) -> bool:
        return error.connection_invalidated or _code(error) in _TEMPORARY_ERRORS

    def is_too_slow(self, error: DBAPIError) -> bool:
        return _code(error) in _TOO_SLOW

    def clock(self, connection: Connection) -> float:
        return float(connection.exec_driver_sql("SELECT UNIX_TIMESTAMP()").scalar_one())

    def faults(self, connection: Connection) -> Iterator[tuple[str, str]]:
        query = "SELECT @@innodb_flush_log_at_trx_commit, @@max_allowed_packet"
        flushing, packet = connection.exec_driver_sql(query).one()
        if flushing in (0, 2):
            yield (
                "a power failure can undo changes that the database has already confirmed",
                "Set innodb_flush_log_at_trx_commit = 1 on the database server.",
            )
        if packet < _MIN_PACKET:
            yield (
                "the database server would refuse a large metadata schema or a large list of long paths",
                "Set max_allowed_packet = 64M or more on the database server.",
            )


def _set_time_limits(connection: Connection, query_seconds: float, stall_seconds: int) -> None:
    """Set the connection's time limits. They persist, so they are sent only when they change."""
    if connection.info.get("limits") != (query_seconds, stall_seconds):
        if getattr(connection.dialect, "is_mariadb", False):
            own = f"max_statement_time = {query_seconds:f}, idle_transaction_timeout = {stall_seconds}"
        else:
            own = f"max_execution_time = {query_seconds * 1000:.0f}, wait_timeout = {stall_seconds}"
        network = f"net_read_timeout = {stall_seconds}, net_write_timeout = {stall_seconds}"
        connection.exec_driver_sql(f"SET SESSION {own}, {network}")
        connection.info["limits"] = query_seconds, stall_seconds


def _code(error: DBAPIError) -> object:
    return error.orig.args[0] if error.orig and error.orig.args else None
