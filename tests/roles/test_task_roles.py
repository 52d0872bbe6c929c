import os
import signal
import socket
import threading
from datetime import timedelta

import pytest

from longhold.catalog import tasks
from longhold.errors import StoreUnavailable
from longhold.util.clock import now
from tests.support import promises, trees
from tests.support.backends import on_every_backend
from tests.support.faults import SMALL_PACKS, Gate, failing, on, packs_in
from tests.support.packages import running
from tests.support.waiting import PATIENCE, wait_for
from tests.support.workers import SHARED_PLACES


@pytest.fixture
def big(tmp_path):
    return trees.build(tmp_path / "big", {str(number): trees.noise(50, number) for number in range(29)})


@on_every_backend
def test_a_big_put_and_a_big_get_fan_out_over_all_workers(open_archive, big, out):
    def meet():
        if threading.current_thread() not in met:
            met.add(threading.current_thread())
            all_three.wait(PATIENCE)

    met, all_three = set(), threading.Barrier(3)
    archive = open_archive(SMALL_PACKS + "[get]\ntask_files = 3", wrap_store=on("write", meet))
    with running(archive, "index", *["transfer-put"] * 3):
        assert archive.follow(archive.put(big, queue=True).id).state == "done"
    archive = open_archive(wrap_store=on("read", meet))
    with running(archive, *["transfer-get"] * 3):
        assert archive.follow(archive.get("big", target=out, queue=True).id).state == "done"
    assert len(met) == 6
    assert trees.describe(out / "big") == trees.describe(big)


@on_every_backend
def test_a_small_put_overtakes_a_big_one(open_archive, big, tmp_path):
    gate = Gate(after=4)
    archive = open_archive(SMALL_PACKS, wrap_store=on("write", gate))
    small = trees.build(tmp_path / "small", {"a": b"x"})
    first, second = archive.put(big, queue=True), archive.put(small, queue=True)
    archive.run(["index"], once=True)
    with running(archive, "index", "transfer-put"):
        gate.wait()
        assert archive.follow(second.id).state == "done"
        assert archive.job(first.id).tally.packs < 5
        gate.open()
        assert archive.follow(first.id).tally.packs == 10


@on_every_backend
def test_sigterm_hands_the_work_back_with_no_wait_for_the_lease(open_archive, longhold, home, tmp_path):
    archive = open_archive(SHARED_PLACES + "[jobs]\nlease_seconds = 86400\nmax_retries = 0")
    source = trees.build(tmp_path / "endless", {"z": b""})
    os.truncate(source / "z", 2**42)
    job = archive.put(source, queue=True)
    worker = longhold.start("run", "index", "transfer-put")
    wait_for(lambda: list(home.glob("store/.incoming/packs*")))
    worker.terminate()
    longhold.finish(worker)
    assert (archive.workers(), list(home.glob("store/.incoming/*"))) == ([], [])
    assert archive.missing_roles(job.id) == ["transfer-put"]
    os.truncate(source / "z", 10)
    archive.run(["transfer-put"], once=True)
    archive.run(["index", "transfer-put"], once=True)
    assert archive.job(job.id).state == "done"
    promises.check_round_trip(archive, "endless", source)


def test_a_signal_that_lands_in_another_thread_stops_the_worker_too(archive, longhold):
    worker = longhold.start("run", "index")
    wait_for(archive.workers)
    os.kill(
        min({int(name) for name in os.listdir(f"/proc/{worker.pid}/task")} - {worker.pid}), signal.SIGTERM
    )
    longhold.finish(worker)


def test_a_role_has_its_own_retries_and_the_last_delay_repeats(open_archive, tree):
    settings = "[roles.transfer-put]\nmax_retries = 3\nretry_delays = [1000, 5000]\n[jobs]\nmax_retries = 0"
    archive = open_archive(settings, wrap_store=on("write", failing(StoreUnavailable("it is down"), 999)))
    job, delays = archive.put(tree, queue=True), []
    for _ in range(4):
        archive.run(["index", "transfer-put"], once=True)
        with archive._catalog.writing() as tx:
            rows = tx.execute(tasks.tasks.select()).all()
            delays += [round((row.due - now()) / timedelta(seconds=1000)) * 1000 for row in rows]
            tx.execute(tasks.tasks.update().values(due=now()))
    assert delays == [1000, 5000, 5000]
    assert archive.job(job.id).error.startswith(
        f"longhold gave up after 4 tries, the last on {socket.gethostname()}:"
    )


@on_every_backend
def test_the_command_line_queues_a_job_and_returns_or_follows_it(longhold, archive, home, tree, out):
    queued = longhold("put", tree, "--queue")
    assert "longhold run index" in queued.out + queued.err
    assert longhold("workers", "--json").json["tasks"] == {"index": {"waiting": 1, "done": 0}}
    assert not packs_in(home / "store")
    worker = longhold.start("run", "index", "transfer-put", "transfer-get")
    assert longhold("status", 1, "--follow", "--json").json["state"] == "done"
    assert longhold("get", "tree", "--target", out, "--follow", "--json").json["tally"]["files"] == 6
    assert trees.describe(out / "tree") == trees.describe(tree)
    assert longhold("put", tree, "missing", "--label", "tree", "--follow", "--json", code=3).json["findings"]
    assert {beat["pid"] for beat in longhold("workers", "--json").json["workers"]} == {worker.pid}
    worker.terminate()
    assert "put 1: done: tree" in longhold.finish(worker).err
    assert "No worker is running" in longhold("workers").out


def test_a_worker_does_not_use_its_own_rights_for_another_users_job(longhold, archive, tree, as_root):
    longhold.as_user("put", tree, "--queue")
    archive.run(["index", "transfer-put"], once=True)
    assert archive.job(1).state == "failed"
    assert list(archive.holdings()) == []


@pytest.mark.parametrize(("role", "message"), [("indexer", "The roles are"), ("logger", "Set broker.url")])
def test_a_role_that_cannot_run_is_refused(longhold, role, message):
    assert message in longhold("run", role, code=2).err
