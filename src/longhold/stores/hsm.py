"""A store on an HSM mount, whose files may be offline on tape and are recalled when they are read."""

import errno
import os
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from longhold.config.stores import Hsm
from longhold.errors import Offline, StoreUnavailable
from longhold.stores.base import Health
from longhold.stores.directory import DirectoryStore
from longhold.util.names import show

_COMMAND_SECONDS = 600
_BLOCK = 512
# A file this small may have no blocks even when it is online, so it is always read directly.
_NEVER_OFFLINE = 2**12
# ZFS counts the blocks of a new file only some seconds after the file was written.
_NEW_FOR_SECONDS = 300
# A pack or a bundle ends with an index and some padding, so its last bytes are never all zeros.
_TAIL_BYTES = 2**16


class HsmStore(DirectoryStore):
    has_tape = True
    leaves_holes = False  # A file that has holes would look offline.

    def __init__(self, name: str, settings: Hsm) -> None:
        super().__init__(name, settings.path)
        self._settings = settings
        # These were read, so they are online whatever their block count says.
        self._recalled: set[str] = set()

    def create(self) -> None:
        if not os.path.ismount(self._settings.mount):
            raise StoreUnavailable(self.health().reason)
        super().create()

    def health(self) -> Health:
        if not os.path.ismount(self._settings.mount):
            return Health(
                False, f"{self._title} is down, because nothing is mounted at {show(self._settings.mount)}"
            )
        return super().health()

    def read(self, key: str, offset: int = 0, size: int | None = None) -> Iterator[bytes]:
        if not self.is_ready(key):
            raise Offline(f"{self._title} has {key} only on tape, from which it must be recalled first")
        yield from super().read(key, offset, size)

    def is_ready(self, key: str) -> bool:
        with self._errors("look up", key):
            return not _is_stub(self._path(key)) or key in self._recalled

    def is_on_tape(self, key: str) -> bool:
        """Return True if the file exists. A mount cannot say more, and the HSM migrates files by itself."""
        self.stat(key)
        return True

    def recall(self, keys: Sequence[str]) -> None:
        if offline := [key for key in keys if not self.is_ready(key)]:
            threading.Thread(
                target=self._recall_and_wait, args=(offline,), name="longhold-recall", daemon=True
            ).start()

    def release(self, keys: Sequence[str]) -> None:
        self._recalled.difference_update(keys)
        self._run(self._settings.release_command, keys, _COMMAND_SECONDS)

    def _recall_and_wait(self, keys: Sequence[str]) -> None:
        self._run(self._settings.recall_command, keys, None)
        for key in keys:
            with suppress(OSError), self._path(key).open("rb", buffering=0) as file:
                file.seek(-1, os.SEEK_END)
                file.read(1)  # Read the end, because a stub may keep the file's beginning.
                self._recalled.add(key)

    def _run(self, command: list[str], keys: Sequence[str], seconds: float | None) -> None:
        """Run a command and ignore a failure: a read recalls too, and the HSM frees its disk by itself."""
        if command and keys:
            with suppress(OSError, subprocess.TimeoutExpired):
                words = [*command, *(str(self._path(key)) for key in keys)]
                subprocess.run(words, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, timeout=seconds)


def _is_stub(path: Path) -> bool:
    """Return whether the file is offline, without a read, which would recall the file.

    The block count is not enough to tell, because a compressed file has few blocks too.
    """
    status = path.stat()
    if status.st_size <= _NEVER_OFFLINE or status.st_blocks * _BLOCK >= status.st_size / 2:
        return False
    # Most stubs have no block, and Lustre's have one. Seeking for data might recall them.
    if status.st_blocks <= 1 and abs(time.time() - status.st_mtime) > _NEW_FOR_SECONDS:
        return True
    with path.open("rb", buffering=0) as file:
        try:
            file.seek(max(status.st_size - _TAIL_BYTES, 0), os.SEEK_DATA)
        except OSError as error:
            return error.errno == errno.ENXIO  # There is no data from here to the end.
    return False
