"""Hold and release roles. The catalog is the truth; the board has a mirror, under koala's keys."""

import logging

from longhold.catalog import Catalog, audit, pauses
from longhold.catalog.audit import Actor
from longhold.catalog.columns import now
from longhold.control.board import Board
from longhold.errors import RedisUnavailable, UsageError
from longhold.model import Pause
from longhold.names import show

ROLES = {"ingest": "loader", "retrieval": "retriever"}
_KEYS = {"ingest": "apps:scheduler:paused", "retrieval": "apps:retriever:paused"}

log = logging.getLogger(__name__)


class Pauses:
    def __init__(self, catalog: Catalog, board: Board) -> None:
        self._catalog = catalog
        self._board = board

    def all(self) -> list[Pause]:
        with self._catalog.reading() as tx:
            return sorted(pauses.by_role(tx).values(), key=lambda pause: pause.what)

    def pause(self, what: str, actor: Actor) -> Pause:
        """One that is in force keeps its start time."""
        with self._catalog.writing() as tx:
            pause = pauses.by_role(tx).get(_role(what)) or Pause(what, "manual", now())
            pauses.add(tx, _role(what), pause)
            audit.add(tx, actor, "paused", what)
        self._mirror_if_possible()
        return pause

    def resume(self, what: str, actor: Actor) -> Pause | None:
        """Returns the pause that has ended."""
        with self._catalog.writing() as tx:
            pause = pauses.by_role(tx).get(_role(what))
            pauses.remove(tx, _role(what))
            if pause:
                audit.add(tx, actor, "resumed", what)
        self._mirror_if_possible()
        return pause

    def mirror(self) -> None:
        reasons = {pause.what: pause.reason.encode() for pause in self.all()}
        for what, flag in _KEYS.items():
            reason = reasons.get(what)
            for key, value in ((f"{flag}:reason", reason), (flag, reason and b"1")):
                if self._board.get(key) != value:
                    self._board.put(key, value) if value else self._board.remove(key)

    def _mirror_if_possible(self) -> None:
        try:
            self.mirror()
        except RedisUnavailable as outage:
            log.warning("%s; the workers mirror the pause there once it is back", outage)


def _role(what: str) -> str:
    if what not in ROLES:
        raise UsageError(f"'{show(what)}' cannot be paused", "Give ingest or retrieval.")
    return ROLES[what]
