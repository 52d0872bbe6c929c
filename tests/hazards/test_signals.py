"""Real processes and real signals. The sparse file keeps a put busy for as long as a test needs."""

import inspect
import os
import pty
import re
import signal
import sys
from contextlib import suppress

import psutil
import pytest

from longhold.catalog import sqlite
from longhold.jobs.worker import Worker
from tests.support import trees
from tests.support.faults import on
from tests.support.promises import check_round_trip, check_sound
from tests.support.waiting import PATIENCE, wait_for

_INTERRUPTED = ("longhold.", "sqlalchemy.engine.", "contextlib")


@pytest.fixture
def endless(tmp_path, monkeypatch):
    monkeypatch.setenv("LONGHOLD_JOBS_WORKERS", "2")
    top = trees.build(tmp_path / "endless", {"a": b"small", "y": b"", "z": b""})
    for name, size in (("y", 2**42), ("z", 2**42 + 1)):
        os.truncate(top / name, size)
    return top


def wait_until_busy(process, home):
    """Return the extra worker process, once it and the command are each writing a large file."""
    wait_for(
        lambda: len(list(home.glob("store/.incoming/packs*"))) == 2 and list(home.glob("store/records/*/*"))
    )
    (worker,) = psutil.Process(process.pid).children()
    return worker


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
def test_a_stopped_put_goes_on_from_its_finished_packs(archive, longhold, home, endless, stop):
    process = longhold.start("put", endless)
    worker = wait_until_busy(process, home)
    process.send_signal(stop)
    if stop == signal.SIGKILL:
        longhold.finish(process, -stop)
    else:
        assert "run the same command again, or run `longhold retry 1`" in longhold.finish(process, 130).err
        assert list(home.glob("store/.incoming/*")) == []
    wait_for(lambda: has_ended(worker))
    assert archive.job(1).state == "interrupted"
    for name in "yz":
        os.truncate(endless / name, 10)
    job = archive.put(endless)
    assert (job.id, job.version, job.tally.files, job.tally.unchanged) == (1, 1, 2, 2)
    check_round_trip(archive, "endless", endless)
    check_sound(archive)


def test_the_task_of_a_killed_worker_process_is_taken_over(open_archive, home, endless):
    def kill_the_worker():
        """Kill the extra worker process, which writes the second pack while the command writes the first."""
        if (endless / "y").stat().st_size > 10:
            wait_for(lambda: list(home.glob("store/.incoming/packs*")))
            (worker,) = [
                child
                for child in psutil.Process().children()
                if "longhold.app.worker_process" in child.cmdline()
            ]
            worker.kill()
            wait_for(lambda: has_ended(worker))
            for name in "yz":
                os.truncate(endless / name, 10)

    archive = open_archive(wrap_store=on("write", kill_the_worker))
    job = archive.put(endless)
    assert [step.name for step in archive.steps(job.id)] == ["queued", "retrying", "done"]
    check_round_trip(archive, "endless", endless)
    check_sound(archive)


def test_a_terminal_shows_files_bytes_rate_and_time_left(longhold, endless):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120", "NO_COLOR": "1"}
    longhold.start("put", endless, stderr=theirs, env=environment)
    os.close(theirs)
    os.set_blocking(ours, False)
    screen = bytearray()

    def bar():
        with suppress(BlockingIOError):
            screen.extend(os.read(ours, 65536))
        return re.search(rb"1/3 files.*/8\.8 TB.*\d [kMG]B/s.*\d:\d\d:\d\d", screen)

    try:
        assert wait_for(bar)
    finally:
        os.close(ours)


class CtrlC:
    """A tracer that interrupts at the nth call or return in a write to the catalog."""

    def __init__(self, number):
        self.left, self.is_writing = number, False

    def __call__(self, frame, event, _):
        frame.f_trace_lines = False
        self.is_writing |= frame.f_code is Worker._claim.__code__
        # A generator cannot be interrupted between its yield and its caller.
        if self.is_writing and (event == "call" or not frame.f_code.co_flags & inspect.CO_GENERATOR):
            self.left -= 1
            # Python's own locks are not safe against an interrupt, so only some modules are interrupted.
            if self.left <= 0 and frame.f_globals.get("__name__", "").startswith(_INTERRUPTED):
                raise KeyboardInterrupt
        return self


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_inside_a_transaction_leaves_no_lock_behind(archive, tree, monkeypatch):
    monkeypatch.setattr(sqlite, "_LOCK_WAIT_SECONDS", PATIENCE)
    archive.put(tree)
    for number in range(1, 1200, 7):
        sys.settrace(CtrlC(number))
        try:
            archive.put(tree, str(number))
        except KeyboardInterrupt:
            sys.settrace(None)
            assert next(archive.jobs()).state == "interrupted", number
        finally:
            sys.settrace(None)
    assert sum(job.state == "interrupted" for job in archive.jobs()) > 20
