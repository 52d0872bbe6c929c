"""What the parts of the monitor share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from longhold.care.vault import Vault
from longhold.catalog import Catalog, Transaction, board
from longhold.config.settings import Settings
from longhold.control.board import Board, prefix_of
from longhold.control.pauses import Pauses
from longhold.control.policies import Policies
from longhold.control.workers import Workers
from longhold.model import Checkup
from longhold.monitor.statistics import Cache

if TYPE_CHECKING:
    from longhold.jobs.dispatch import Dispatch

# On the catalog's own board, so that they can tell of a Redis that is down.
CHECKUPS = "longhold:checkups"


@dataclass(frozen=True)
class Station:
    vault: Vault
    settings: Settings
    board: Board
    dispatch: "Dispatch | None"

    @property
    def catalog(self) -> Catalog:
        return self.vault.catalog

    @property
    def pauses(self) -> Pauses:
        return Pauses(self.catalog, self.board)

    @property
    def policies(self) -> Policies:
        return Policies(self.catalog)

    @property
    def workers(self) -> Workers:
        return Workers(self.catalog, self.board, self.settings)

    @property
    def statistics(self) -> Cache:
        return Cache(self.catalog, self.board, prefix_of(self.catalog, self.settings))


def checkups(tx: Transaction) -> dict[str, Checkup]:
    """By "store:NAME" or "service:NAME". Empty if no `stats` role is at work."""
    body, _ = board.starting_with(tx, CHECKUPS).get(CHECKUPS, (b"{}", None))
    return msgspec.json.decode(body, type=dict[str, Checkup])
