"""What every role has."""

import threading
from abc import ABC, abstractmethod

from longhold.app.application import App
from longhold.catalog.tasks import Task


class Role(ABC):
    def __init__(self, name: str, app: App, stop: threading.Event) -> None:
        self.name = name
        self.app = app
        self.stop = stop
        self.tasks_done = 0

    @property
    def in_hand(self) -> Task | None:
        return None

    @abstractmethod
    def turn(self) -> float:
        """Do a little of what is due. Returns how long to rest."""

    def catch_up(self) -> None:
        """Do all that is due."""
        self.turn()

    def close(self) -> None:  # noqa: B027
        pass
