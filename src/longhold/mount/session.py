"""Mount the file system, serve it until it is told to stop, and unmount it."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import lru_cache

import pyfuse3
import trio

from longhold.errors import Conflict, LongholdError
from longhold.mount.inodes import InodeTable
from longhold.mount.layout import MountedArchive, MountLayout
from longhold.mount.operations import Operations
from longhold.util.names import show

# Only the user who mounts can enter, and the archive decides what that user may read. The kernel is
# therefore not asked to enforce the archived modes, whose owners may be those of another machine.
# With auto_unmount, fusermount3 tries to remove the mount if this process is killed.
_OPTIONS = {"ro", "nosuid", "nodev", "auto_unmount", "fsname=longhold", "subtype=longhold"}
_POLL_SECONDS = 0.1
_REPEAT_SECONDS = 60
_IN_USE = threading.Lock()  # pyfuse3 has one session for the whole process.


def serve(
    source: MountedArchive,
    folder: bytes,
    stop: threading.Event,
    ready: Callable[[], None],
    report: Callable[[str], None],
) -> None:
    """Return when `stop` is set or somebody has unmounted the folder. Unmount on any exception too."""
    report = _without_repeats(report)
    layout, ending = MountLayout(source, report), threading.Event()
    with ExitStack() as cleanup:
        if not _IN_USE.acquire(blocking=False):
            raise Conflict("this process already has a mount", "Start another process for each mount.")
        cleanup.callback(_IN_USE.release)
        inodes = cleanup.enter_context(closing(InodeTable(layout.root)))
        try:
            pyfuse3.init(Operations(layout, inodes, report), os.fsdecode(folder), _OPTIONS)
        except RuntimeError:
            raise LongholdError(
                f"the system refused to mount {show(folder)}",
                "The message from fusermount3 says why. You need the right to write to the folder.",
            ) from None
        # In the main thread, trio would take over the signals, and the watchdog would miss Ctrl-C.
        thread = cleanup.enter_context(ThreadPoolExecutor(1, "longhold-mount"))
        cleanup.callback(ending.set)
        serving = thread.submit(_run_and_unmount, lambda: stop.is_set() or ending.is_set())
        ready()
        serving.result()


def _run_and_unmount(should_stop: Callable[[], bool]) -> None:
    try:
        trio.run(_answer_requests, should_stop)
    finally:
        pyfuse3.close()  # This detaches the mount even if programs still use it.


async def _answer_requests(should_stop: Callable[[], bool]) -> None:
    async def watch() -> None:
        while not should_stop():
            await trio.sleep(_POLL_SECONDS)
        tasks.cancel_scope.cancel()

    async with trio.open_nursery() as tasks:
        tasks.start_soon(watch)
        await pyfuse3.main()
        tasks.cancel_scope.cancel()


def _without_repeats(report: Callable[[str], None]) -> Callable[[str], None]:
    """The kernel and many programs repeat a request that has failed."""
    once = lru_cache(1000)(lambda message, _period: report(message))
    return lambda message: once(message, time.monotonic() // _REPEAT_SECONDS)
