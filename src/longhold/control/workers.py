"""Which workers are alive, and how much each role has waiting and has done."""

from collections.abc import Mapping

import msgspec

from longhold.catalog import Catalog, tasks
from longhold.control.board import Board
from longhold.model import Heartbeat

_HEARTBEATS = "longhold:heartbeats:"
_DONE = "longhold:tasks-done:"
_WAITING = "longhold:statistics:tasks-waiting"


class Workers:
    def __init__(self, catalog: Catalog, board: Board) -> None:
        self._catalog = catalog
        self._board = board

    def beat(self, process: str, roles: list[Heartbeat], seconds: float) -> None:
        self._board.put(_HEARTBEATS + process, msgspec.json.encode(roles), seconds)

    def leave(self, process: str) -> None:
        self._board.remove(_HEARTBEATS + process)

    def alive(self) -> list[Heartbeat]:
        bodies = self._board.starting_with(_HEARTBEATS).values()
        beats = (beat for body in bodies for beat in msgspec.json.decode(body, type=list[Heartbeat]))
        return sorted(beats, key=lambda beat: (beat.role, beat.host, beat.pid))

    def count_done(self, role: str, number: int) -> None:
        self._board.increment(_DONE + role, number)

    def done(self) -> dict[str, int]:
        return {name.removeprefix(_DONE): int(n) for name, n in self._board.starting_with(_DONE).items()}

    def waiting(self, cache_seconds: float | None = None) -> Mapping[str, int]:
        """Counting costs as much as there are tasks, so the workers keep the answer on the board."""
        if cached := self._board.get(_WAITING):
            return msgspec.json.decode(cached, type=dict[str, int])
        with self._catalog.reading() as tx:
            counts = tasks.unclaimed_by_role(tx)
        if cache_seconds:
            self._board.put(_WAITING, msgspec.json.encode(counts), cache_seconds)
        return counts
