"""Each ticket's folder in the work area, which whoever works on the ticket holds locked."""

import fcntl
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_NAME = re.compile(r"ticket-([0-9]+)")


class NoRoom(Exception):
    """The work area is too full for this package, which is no fault of the package."""

    def __init__(self, needed: int) -> None:
        self.needed = needed


class WorkArea:
    def __init__(self, root: str) -> None:
        self.root = Path(root)

    def free_space(self) -> int:
        self.root.mkdir(parents=True, exist_ok=True)
        return shutil.disk_usage(self.root).free

    @contextmanager
    def locked(self, ticket: int) -> Iterator[Path | None]:
        """The ticket's folder, empty, or None if another process has it. It goes when the block ends."""
        folder = self.root / f"ticket-{ticket}"
        descriptor = _lock(folder)
        if descriptor is None:
            yield None
            return
        try:
            for leftover in folder.iterdir():
                shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            os.close(descriptor)

    def sweep(self) -> None:
        """Remove what dead processes left."""
        with suppress(OSError):
            for found in filter(None, map(_NAME.fullmatch, os.listdir(self.root))):
                with self.locked(int(found[1])):
                    pass


def _lock(folder: Path) -> int | None:
    while True:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            folder.mkdir(0o700)
        with suppress(FileNotFoundError):  # Its last holder has just removed it.
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.path.samestat(os.fstat(descriptor), folder.stat()):
                    return os.dup(descriptor)
            except BlockingIOError:
                return None
            finally:
                os.close(descriptor)
