import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.support.commands import need
from tests.support.waiting import wait_for


@pytest.fixture
def folder(tmp_path):
    """Return an empty mount point. A mount that a failed test has left there is removed."""
    pytest.importorskip("pyfuse3")
    need("fusermount3")
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("needs /dev/fuse")
    (folder := tmp_path / "mounted here").mkdir()
    yield folder
    subprocess.run(["fusermount3", "-u", "-z", "-q", folder])


@pytest.fixture
def mount(folder, site, closer):
    """Return a function that mounts an archive from a thread, and returns the list of reported problems."""

    def mount(archive):
        stop, ready, problems = threading.Event(), threading.Event(), []
        running = unmounter.enter_context(ThreadPoolExecutor(1)).submit(
            archive.mount, folder, stop=stop, ready=ready.set, report=problems.append
        )
        unmounter.callback(running.result)
        unmounter.callback(stop.set)
        wait_for(lambda: ready.is_set() or (running.done() and running.result()))
        return problems

    with ExitStack() as unmounter:
        yield mount
