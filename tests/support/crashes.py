"""The crash harness: fail a job at store or catalog operation 1, 2, 3 and so on, then check the promises.

To add a job, write a `Scenario` and list it in tests/hazards/test_crashes.py.
"""

import itertools
import multiprocessing
import os
import shutil
import sqlite3
import threading
from contextlib import suppress
from multiprocessing import forkserver
from pathlib import Path
from unittest import mock

from sqlalchemy import Engine, event
from sqlalchemy.exc import OperationalError

from longhold import Archive, LongholdError
from longhold.errors import StoreError
from tests.support import promises
from tests.support.faults import Watched
from tests.support.waiting import PATIENCE

_DIED, _SURVIVED, _NEVER_REACHED = 70, 71, 72

# Children fork from a server that has the imports done and no threads.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["tests.support.warm_up"])


class Scenario:
    """Each method gets an open archive, and a folder for the scenario's own files."""

    settings = "[packs]\nmax_entries = 6\n"

    def prepare(self, archive, folder):
        """Runs once. The home is put back to this state before each crash."""

    def reset(self, folder):
        """Undo what `run` does outside the home."""

    def run(self, archive, folder):
        """The work that is cut short."""

    def check_crashed(self, archive, folder):
        """What must hold before anyone has recovered."""

    def recover(self, archive, folder):
        self.run(archive, folder)

    def check(self, archive, folder):
        """What must hold in the end, besides the promises that the harness checks."""


def crash_everywhere(scenario, folder, how, stride=1):
    """`how` is "die" or "fail". Returns the number of operations, rounded up to the stride."""
    home, start = folder / "home", folder / "start"
    home.mkdir()
    (home / "longhold.toml").write_text(scenario.settings)
    with Archive(home) as archive:
        scenario.prepare(archive, folder)
    shutil.copytree(home, start)
    for point in itertools.count(1, stride):
        shutil.rmtree(home)
        shutil.copytree(start, home)
        scenario.reset(folder)
        before = promises.objects_in(home / "store")
        ending = in_child(_run, scenario, folder, how, point)
        if ending == _NEVER_REACHED:
            break
        try:
            assert ending == (_DIED if how == "die" else _SURVIVED)
            _recover_and_check(scenario, folder, before)
        except BaseException as error:
            error.add_note(f"after operation {point}: {(folder / 'point').read_text()}")
            raise
    return point - 1


def in_child(function, *arguments):
    """Returns the exit code."""
    with mock.patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parents[2])):
        forkserver.ensure_running()
    child = _processes.Process(target=_with_environment, args=(dict(os.environ), function, arguments))
    child.start()
    child.join(PATIENCE)
    child.kill()
    return child.exitcode


def _with_environment(environment, function, arguments):
    os.environ.clear()
    os.environ.update(environment)
    function(*arguments)


def _recover_and_check(scenario, folder, before):
    store = folder / "home" / "store"
    left = promises.objects_in(store)
    with Archive(folder / "home") as archive:
        scenario.check_crashed(archive, folder)
        scenario.recover(archive, folder)
        scenario.check(archive, folder)
        assert not [job for job in archive.jobs() if job.state in ("queued", "running")]
        promises.check_sound(archive)
    after = promises.objects_in(store)
    assert before.items() <= after.items()
    assert all(after.get(path, digest) == digest for path, digest in left.items())


def _run(scenario, folder, how, point):
    counter = itertools.count(1)

    def operation(name, error):
        # To die before a look leaves what dying before the next change does.
        if how == "die" and name.startswith(("read", "list", "stat")):
            return
        # Other threads only renew leases and report progress, at times that vary.
        if threading.current_thread() is threading.main_thread() and next(counter) == point:
            Path(folder, "point").write_text(name)
            if how == "die":
                os._exit(_DIED)
            raise error

    def catalog_operation(name):
        operation(name, OperationalError(name, None, sqlite3.OperationalError("disk I/O error")))

    @event.listens_for(Engine, "before_cursor_execute")
    def _begin(connection, cursor, statement, *_):
        if statement == "BEGIN IMMEDIATE":
            catalog_operation("begin")

    event.listen(Engine, "commit", lambda _: catalog_operation("commit"))

    def wrap(store):
        return Watched(store, lambda what, key: operation(f"{what} {key}", StoreError("the medium failed")))

    with suppress(LongholdError), Archive(folder / "home", wrap_store=wrap) as archive:
        scenario.run(archive, folder)
    os._exit(_SURVIVED if next(counter) > point else _NEVER_REACHED)
