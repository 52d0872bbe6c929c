"""A store on a disk that is not always connected. Another disk may be at its mount point."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from longhold.config.stores import Directory
from longhold.stores.base import Health
from longhold.stores.directory import DirectoryStore
from longhold.util.names import show

IDS = "store-id"  # This folder has one object, which is named after the id of the store.


class RemovableStore(DirectoryStore):
    def __init__(self, name: str, settings: Directory) -> None:
        super().__init__(name, settings.path, settings.max_bytes)
        self.away_days = settings.away_days
        # The id is in a file's name, so that a bad sector in the file cannot hide the disk.
        self._mark = self.root / (f"{IDS}/{settings.id}" if settings.id else "archive.json")

    def is_away(self) -> bool:
        try:
            self._mark.stat()
        except PermissionError:
            return False  # Something is there, and `health` says what is wrong with it.
        except OSError:  # A disk that was pulled out while it was mounted gives I/O errors.
            return True
        return False

    def health(self) -> Health:
        if self.is_away():
            advice = f"Connect its disk, so that the store is at {show(str(self.root))}."
            return Health(False, f"the removable store '{self.name}' is not connected", advice, is_away=True)
        if not os.path.exists(self._mark):
            return Health(False, f"{self._title} cannot be opened: Permission denied")
        return super().health()

    def create(self) -> None:
        """Only `longhold store add` sets a disk up, because an empty folder may be a bare mount point."""
        self.require_up()

    def file_id(self, key: str) -> tuple[int, int] | None:
        return None if self.is_away() else super().file_id(key)

    @contextmanager
    def _errors(self, verb: str, key: str) -> Iterator[None]:
        """Every access goes through here. The other disk has the same keys, so the disk is checked first."""
        self.require_up()
        try:
            with super()._errors(verb, key):
                yield
        except Exception:
            self.require_up()
            raise
