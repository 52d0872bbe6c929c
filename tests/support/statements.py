"""Watch the statements that an archive sends to its SQLite catalog."""

from contextlib import contextmanager
from unittest import mock


@contextmanager
def watched(archive, watch):
    """Call `watch` with the driver's connection whenever the archive begins a transaction."""
    catalog = archive._catalog

    def begin(*arguments, real=catalog._begin):
        connections, connection = real(*arguments)
        watch(connection.connection.dbapi_connection)
        return connections, connection

    with mock.patch.object(catalog, "_begin", begin):
        yield
    catalog.close()


@contextmanager
def statements_of(archive):
    """Yield a list that collects the statements, without those that begin or end a transaction."""
    found = []

    def note(statement):
        if not statement.startswith(("BEGIN", "COMMIT", "ROLLBACK", "PRAGMA")):
            found.append(statement)

    with watched(archive, lambda driver: driver.set_trace_callback(note)):
        yield found
