"""The crash harness: cut a job short at each store or catalog operation in turn, then check the promises.

There are four ways. "die" ends the process. "fail" makes the operation raise an error. "power" ends the
process and drops what the stores had not synced. "revoke" cancels the job's lease and lets it continue.

To add a job, write a `Scenario` and list it in tests/hazards/test_crashes.py.
"""

import itertools
import math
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
from longhold.errors import Conflict, StoreError
from tests.support import promises
from tests.support.faults import Watched
from tests.support.power import Unsynced
from tests.support.waiting import PATIENCE

STORES = ("store", "second", "tape", "usb")  # In the home.
_BEGIN_WRITING = ("BEGIN IMMEDIATE", "BEGIN ISOLATION LEVEL READ COMMITTED")
_DIED, _SURVIVED, _NEVER_REACHED = 70, 71, 72

# Children fork from a server that has the imports done and no threads.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["tests.support.warm_up"])


class Scenario:
    """Each method gets an open archive, and a folder for the scenario's own files."""

    settings = "[packs]\nmax_entries = 6\n"
    removes = False  # Whether it may remove or replace objects of the first store.

    def sabotage(self):
        """Disable a safeguard in the process that is cut short, to show that the harness can fail."""

    def watch(self, operation):
        """Report more operations, by calling `operation(name, error)` before each."""

    def prepare(self, archive, folder):
        """Set up the archive, once. The home is reset to this state before each crash."""

    def reset(self, folder):
        """Undo what `run` does outside the home."""

    def save_servers(self):
        """Save the prepared state of the servers, if the catalog or the stores are outside the home."""

    def restore_servers(self):
        pass

    def download_stores(self, home):
        """Copy the stores that are on a server into the home, where the checks read them."""

    def run(self, archive, folder):
        """Do the work that is cut short."""

    def check_crashed(self, archive, folder):
        """Check what must hold after the crash and before recovery."""

    def recover(self, archive, folder):
        self.run(archive, folder)

    def check(self, archive, folder):
        """Check what must hold after recovery, besides the promises that the harness checks."""


def crash_at(choose, scenario, folder, how):
    """Cut the scenario short at each chosen operation in turn, and return the names of all its operations.

    `choose` gets those names, and returns numbers. The first operation has the number 1.
    """
    home, start = folder / "home", folder / "start"
    home.mkdir()
    (home / "longhold.toml").write_text(scenario.settings)
    with Archive(home) as archive:
        scenario.prepare(archive, folder)
    scenario.save_servers()
    scenario.download_stores(home)
    shutil.copytree(home, start)

    def attempt(point):
        shutil.rmtree(home)
        shutil.copytree(start, home)
        scenario.restore_servers()
        scenario.reset(folder)
        before = promises.objects_in(home / "store")
        was_reached = cut_short(scenario, folder, how, point)
        names = (folder / "operations").read_text().splitlines()
        try:
            if was_reached or how == "power":  # The power is also cut just after the job has ended.
                _recover_and_check(scenario, folder, before)
        except BaseException as error:
            error.add_note(f"at operation {point}: {names[point - 1]}" if was_reached else "at the job's end")
            raise
        return names

    operations = attempt(math.inf)
    for point in choose(operations):
        attempt(point)
    return operations


def cut_short(scenario, folder, how, point):
    """Run the scenario on the home in the folder. Return False if it has fewer operations."""
    (folder / "operations").write_text("")
    ending = in_child(_run, scenario, folder, how, point)
    assert ending in (_NEVER_REACHED, _DIED if how in ("die", "power") else _SURVIVED)
    return ending != _NEVER_REACHED


def in_child(function, *arguments):
    """Run the function in a child process, and return the exit code."""
    child = start_child(function, *arguments)
    child.join(PATIENCE)
    child.kill()
    return child.exitcode


def start_child(function, *arguments):
    checkout = Path(__file__).parents[2]
    with mock.patch.dict(os.environ, PYTHONPATH=f"{checkout}:{checkout / 'src'}"):
        forkserver.ensure_running()
    child = _processes.Process(target=_with_environment, args=(dict(os.environ), function, arguments))
    child.start()
    return child


def _with_environment(environment, function, arguments):
    os.environ.clear()
    os.environ.update(environment)
    function(*arguments)


def _recover_and_check(scenario, folder, before):
    store = folder / "home" / "store"
    scenario.download_stores(store.parent)
    left = promises.objects_in(store)
    with Archive(folder / "home") as archive:
        scenario.check_crashed(archive, folder)
        scenario.recover(archive, folder)
        scenario.download_stores(store.parent)
        scenario.check(archive, folder)
        assert not [job for job in archive.jobs() if job.state in ("queued", "running")]
        promises.check_sound(archive, scenario.download_stores)
    after = promises.objects_in(store)
    if not scenario.removes:
        assert before.items() <= after.items()
        assert all(after.get(path, digest) == digest for path, digest in left.items())


def _run(scenario, folder, how, point):
    counter, home = itertools.count(1), folder / "home"
    power = Unsynced([home / name for name in STORES], folder / "shadows") if how == "power" else None
    scenario.sabotage()

    def end(code):
        if power:
            power.cut()
        os._exit(code)

    def operation(name, error):
        # A crash before a read leaves the same state as a crash before the next write.
        if how != "fail" and name.startswith(("read", "list", "stat")):
            return
        # Just before a commit, the write lock keeps other processes out.
        if how == "revoke" and name == "commit":
            return
        # Other threads only renew leases and report progress, at times that vary.
        if threading.current_thread() is not threading.main_thread():
            return
        with (folder / "operations").open("a") as log:
            print(name, file=log)
        if next(counter) == point:
            if how == "fail":
                raise error
            if how != "revoke":
                end(_DIED)
            revoking = threading.Thread(target=_cancel_all, args=(home,))
            revoking.start()
            revoking.join()

    def catalog_operation(name):
        operation(name, OperationalError(name, None, sqlite3.OperationalError("disk I/O error")))

    @event.listens_for(Engine, "before_cursor_execute")
    def _begin(connection, cursor, statement, *_):
        if statement.startswith(_BEGIN_WRITING):
            catalog_operation("begin")
            connection.info["is_writing"] = True

    @event.listens_for(Engine, "commit")
    def _commit(connection):
        if connection.info.pop("is_writing", False):
            catalog_operation("commit")

    event.listen(
        Engine, "rollback", lambda connection: connection.invalidated or connection.info.pop("is_writing", 0)
    )

    scenario.watch(operation)

    def wrap(store):
        return Watched(store, lambda what, key: operation(f"{what} {key}", StoreError("the medium failed")))

    with suppress(LongholdError), Archive(home, wrap_store=wrap) as archive:
        scenario.run(archive, folder)
    end((_DIED if power else _SURVIVED) if next(counter) > point else _NEVER_REACHED)


def _cancel_all(home):
    """Cancel every unfinished job. This also removes the objects that the jobs have reserved."""
    with Archive(home) as other:
        for job in other.jobs():
            if not job.ended:
                with suppress(Conflict):
                    other.cancel(job.id)
