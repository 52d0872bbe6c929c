"""Each ticket's folder in the work area, which whoever works on the ticket holds locked."""

import fcntl
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_NAME = re.compile(r"ticket-([0-9]{1,18})(\.lock)?")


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
        # NFS carries the lock of a file to other machines, and not that of a folder.
        descriptor = _lock(lock := folder.with_suffix(".lock"))
        if descriptor is None:
            yield None
            return
        try:
            with suppress(FileNotFoundError):
                shutil.rmtree(folder)
            folder.mkdir(0o700)
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):
                lock.unlink()
            os.close(descriptor)

    def sweep(self, is_in_hand: Callable[[int], bool]) -> None:
        """Remove what dead processes left. The catalog is asked too, as a mount may keep its locks local."""
        with suppress(OSError):
            for ticket in {int(found[1]) for found in map(_NAME.fullmatch, os.listdir(self.root)) if found}:
                if not is_in_hand(ticket):
                    with self.locked(ticket):
                        pass


def _lock(file: Path) -> int | None:
    file.parent.mkdir(parents=True, exist_ok=True)
    while True:
        descriptor = os.open(file, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            with suppress(FileNotFoundError):  # Its last holder has just removed it.
                if os.path.samestat(os.fstat(descriptor), file.stat()):
                    return os.dup(descriptor)
        except BlockingIOError:
            return None
        finally:
            os.close(descriptor)
