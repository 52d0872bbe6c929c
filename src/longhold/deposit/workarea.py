"""The work area has one folder for each ticket. The process that works on the ticket locks that folder."""

import fcntl
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_NAME = re.compile(r"ticket-([0-9]{1,18})(\.lock)?")


class NoRoom(Exception):
    """The work area is too full for this package. The package itself is not at fault."""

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
        """Yield the ticket's empty folder and remove it afterwards. Yield None if another process has it."""
        folder = self.root / f"ticket-{ticket}"
        # NFS shares a lock on a file with other machines, but not a lock on a folder.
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

    def sweep(self, is_active: Callable[[int], bool]) -> None:
        """Remove what dead processes left. `is_active` is asked too, as some mounts keep locks local."""
        with suppress(OSError):
            for ticket in {int(found[1]) for found in map(_NAME.fullmatch, os.listdir(self.root)) if found}:
                if not is_active(ticket):
                    with self.locked(ticket):
                        pass


def _lock(file: Path) -> int | None:
    file.parent.mkdir(parents=True, exist_ok=True)
    while True:
        descriptor = os.open(file, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            with suppress(FileNotFoundError):  # The previous holder has just removed the file.
                if os.path.samestat(os.fstat(descriptor), file.stat()):
                    return os.dup(descriptor)
        except BlockingIOError:
            return None
        finally:
            os.close(descriptor)
