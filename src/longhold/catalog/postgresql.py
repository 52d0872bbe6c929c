"""The code that is specific to PostgreSQL.

A pooler such as PgBouncer may give each transaction a different session, which other programs use too. Each
transaction therefore applies its own settings, and leaves nothing behind in a pooled session.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import URL, Connection
from sqlalchemy.exc import DBAPIError, OperationalError

from longhold.catalog.schema import VERSION_TABLE
from longhold.catalog.server import Server

_SCHEMA_LOCK = int.from_bytes(b"longhold")
_LOCK_TIMEOUT, _CANCELLED = "55P03", "57014"
# Temporary errors: lost connections, deadlocks, a shutdown, too many clients, and a standby after a failover.
_TEMPORARY_ERRORS = ("08", "40", "57P", "53300", "25006", _LOCK_TIMEOUT)
# A refused sign-in comes with no code, and PgBouncer gives one code to all its own errors.
_UNSPECIFIC_ERRORS = ("", "08P01")
_REFUSED = re.compile(
    "authentication failed|does not exist|pg_hba.conf|no password supplied|permission denied"
    "|no such database|no such user|unsupported startup parameter|statement pooling"
)
_CONNECT_OPTIONS = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "5",
    "tcp_user_timeout": "120000",
    "application_name": "longhold",
}

_LOCK = f"SELECT version_num FROM {VERSION_TABLE} FOR UPDATE"
# A stricter value, such as remote_apply, is kept.
_SYNC_COMMITS = """
SELECT set_config('synchronous_commit', 'on', {local}) WHERE current_setting('synchronous_commit') = 'off'
"""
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
        query = {**_CONNECT_OPTIONS, **self.url.query, "client_encoding": "utf8"}
        return self.url.set(drivername="postgresql+psycopg", query=query)

    def configure(self, connection: Any) -> None:
        # A pooler invents the process id that it announces, so that id differs from the session's.
        is_direct = connection.execute("SELECT pg_backend_pid()").fetchone()[0] == connection.info.backend_pid
        if is_direct:
            connection.execute(
                "SET default_transaction_isolation = 'read committed';"
                f"{self._settings('SESSION')} {_SYNC_COMMITS.format(local=False)}"
            )
        else:
            connection.prepare_threshold = None  # A prepared statement stays in its session.
        connection.commit()
        self.supports_autocommit = is_direct

    def _settings(self, scope: str) -> str:
        # Every query has an index. Without the last three settings, the planner may still scan a whole table
        # for one page.
        return f"""
            SET {scope} idle_in_transaction_session_timeout = {self.lease_seconds * 1000:.0f};
            SET {scope} lock_timeout = {self.lease_seconds * 500:.0f};
            SET {scope} enable_seqscan = off;
            SET {scope} max_parallel_workers_per_gather = 0;
            SET {scope} jit = off;
        """

    def _begin_changing(self, connection: Connection) -> None:
        connection.exec_driver_sql(
            "BEGIN ISOLATION LEVEL READ COMMITTED;"
            f"{self._settings('LOCAL')} {_SYNC_COMMITS.format(local=True)}"
        )

    def begin_reading(self, connection: Connection) -> None:
        connection.exec_driver_sql(
            f"BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; {self._settings('LOCAL')}"
            # Otherwise the planner may scan a whole table for one page, if a value is common or to build a
            # hash table.
            "SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL enable_hashjoin = off;"
            "SET LOCAL enable_mergejoin = off;"
            f"SET LOCAL statement_timeout = {min(self.query_seconds * 1000, 2**31 - 1):.0f}"
        )

    def begin_writing(self, connection: Connection, patient: bool) -> str:
        while True:
            self._begin_changing(connection)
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
        self._begin_changing(connection)
        _lift_time_limits(connection)
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")
        yield

    def is_temporary(self, error: DBAPIError) -> bool:
        if _state(error) in _UNSPECIFIC_ERRORS and _REFUSED.search(str(error.orig)):
            return False
        if error.connection_invalidated or _state(error).startswith(_TEMPORARY_ERRORS):
            return True
        return isinstance(error, OperationalError) and not _state(error)

    def is_too_slow(self, error: DBAPIError) -> bool:
        return bool(self.query_seconds) and _state(error) == _CANCELLED

    def clock(self, connection: Connection) -> float:
        return float(connection.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp())").scalar_one())

    def faults(self, connection: Connection) -> Iterator[tuple[str, str]]:
        if connection.exec_driver_sql("SHOW fsync").scalar() != "on":
            yield (
                "a power failure can undo changes that the database has already confirmed",
                "Set fsync = on in postgresql.conf.",
            )
        if (encoding := connection.exec_driver_sql("SHOW server_encoding").scalar()) != "UTF8":
            yield (
                f"the database's encoding {encoding} cannot store every character that a label may contain",
                "Use a database with ENCODING 'UTF8'.",
            )


def _lift_time_limits(connection: Connection) -> None:
    connection.exec_driver_sql(
        "SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL lock_timeout = 0"
    )


def _state(error: DBAPIError) -> str:
    return getattr(error.orig, "sqlstate", None) or ""
