"""The connections that a catalog keeps open between its transactions."""

from collections.abc import Callable

from sqlalchemy import Connection, Engine

_MAX_IDLE = 5


class Connections:
    """Reuses whole `Connection` objects. With SQLAlchemy's pool, making one costs more than most queries."""

    def __init__(self, engine: Engine, is_current: Callable[[Connection], bool]) -> None:
        self.engine = engine
        self._is_current = is_current
        self._idle: list[Connection] = []
        self._is_closed = False

    def take(self) -> Connection:
        while connection := self._pop():
            if self._is_current(connection):
                return connection
            discard(connection)
        return self.engine.connect()

    def give_back(self, connection: Connection) -> None:
        """Keep a connection whose transaction has ended, unless it is broken."""
        if connection.closed or connection.invalidated:
            connection.close()
            return
        self._idle.append(connection)
        if self._is_closed:
            self.drop_idle()
        elif len(self._idle) > _MAX_IDLE and (spare := self._pop()):
            spare.close()

    def drop_idle(self) -> None:
        while connection := self._pop():
            discard(connection)

    def close(self) -> None:
        self._is_closed = True
        self.drop_idle()

    def _pop(self) -> Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None


def discard(connection: Connection) -> None:
    """Close the connection without talking to a server that may be gone. This ends its transaction."""
    if not connection.closed:
        connection.invalidate()
        connection.close()
