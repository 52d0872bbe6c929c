"""What is particular to PostgreSQL."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import URL, Connection
from sqlalchemy.exc import DBAPIError, OperationalError

from longhold.catalog.schema import VERSION_TABLE
from longhold.catalog.server import Server

_SCHEMA_LOCK = int.from_bytes(b"longhold")
_LOCK_TIMEOUT, _CANCELLED = "55P03", "57014"
# Connection faults, deadlocks, a shutdown, too many clients, and a standby after a failover.
_PASSING = ("08", "40", "57P", "53300", "25006", _LOCK_TIMEOUT)
# A refused sign-in comes with no code.
_REFUSED = re.compile(
    "authentication failed|does not exist|pg_hba.conf|no password supplied|permission denied"
)
_CONNECTING = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "5",
    "tcp_user_timeout": "120000",
    "application_name": "longhold",
}

# One round trip: BEGIN takes in the statements before it.
_LOCK = f"SELECT version_num FROM {VERSION_TABLE} FOR UPDATE; BEGIN"
# The server's own time-out misses a client that stalls in the middle of sending a statement.
_CUT_OFF_STALLED_WRITER = f"""
SELECT pg_terminate_backend(pid) FROM pg_stat_activity JOIN pg_locks USING (pid)
WHERE datname = current_database() AND relation = '{VERSION_TABLE}'::regclass AND mode = 'RowShareLock'
AND state = 'active' AND wait_event_type = 'Client' AND state_change < now() - make_interval(secs => %s)
"""


class PostgreSQL(Server):
    driver = "psycopg"
    extra = "postgresql"
    autocommits = True

    def driver_url(self) -> URL:
        query = {**_CONNECTING, **self.url.query, "client_encoding": "utf8"}
        return self.url.set(drivername="postgresql+psycopg", query=query)

    def session_settings(self) -> str:
        # Every query has its index. Without the last three, it may still read a whole table for one page.
        return f"""
            SET default_transaction_isolation = 'read committed';
            SET idle_in_transaction_session_timeout = {self.lease_seconds * 1000:.0f};
            SET lock_timeout = {self.lease_seconds * 500:.0f};
            SELECT set_config('synchronous_commit', 'on', false)
                WHERE current_setting('synchronous_commit') = 'off';
            SET enable_seqscan = off;
            SET max_parallel_workers_per_gather = 0;
            SET jit = off
        """

    def begin_reading(self, connection: Connection) -> None:
        connection.exec_driver_sql(
            "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY;"
            # Else it may read a whole table for one page: when a value is common, or to hash it.
            "SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL enable_hashjoin = off;"
            "SET LOCAL enable_mergejoin = off;"
            f"SET LOCAL statement_timeout = {min(self.query_seconds * 1000, 2**31 - 1):.0f}"
        )

    def begin_writing(self, connection: Connection, patient: bool) -> str:
        while True:
            try:
                locking = connection.exec_driver_sql(_LOCK)
                break
            except OperationalError as error:
                if _state(error) != _LOCK_TIMEOUT:
                    raise
            connection.rollback()
            connection.exec_driver_sql(_CUT_OFF_STALLED_WRITER, (self.lease_seconds,))
        if patient:
            _lift_time_limits(connection)
        return str(locking.scalar())

    @contextmanager
    def changing_schema(self, connection: Connection) -> Iterator[None]:
        connection.exec_driver_sql("BEGIN")
        _lift_time_limits(connection)
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")
        yield

    def may_pass(self, error: DBAPIError) -> bool:
        if error.connection_invalidated or _state(error).startswith(_PASSING):
            return True
        return (
            isinstance(error, OperationalError) and not _state(error) and not _REFUSED.search(str(error.orig))
        )

    def is_too_slow(self, error: DBAPIError) -> bool:
        return bool(self.query_seconds) and _state(error) == _CANCELLED

    def clock(self, connection: Connection) -> float:
        return float(connection.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp())").scalar_one())

    def faults(self, connection: Connection) -> Iterator[tuple[str, str]]:
        if connection.exec_driver_sql("SHOW fsync").scalar() != "on":
            yield "a power cut can undo its commits", "Set fsync = on in postgresql.conf."
        if (encoding := connection.exec_driver_sql("SHOW server_encoding").scalar()) != "UTF8":
            yield f"its encoding {encoding} cannot hold every label", "Use a database with ENCODING 'UTF8'."


def _lift_time_limits(connection: Connection) -> None:
    connection.exec_driver_sql(
        "SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL lock_timeout = 0"
    )


def _state(error: DBAPIError) -> str:
    return getattr(error.orig, "sqlstate", None) or ""
