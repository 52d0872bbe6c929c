"""A process or a service fails while four workers are in the middle of puts and deposits."""

import os
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from longhold.config.routing import QUEUES
from tests.support import promises, trees
from tests.support.faults import SMALL_PACKS, packs_in
from tests.support.packages import retrieved, uof, write
from tests.support.waiting import wait_for
from tests.support.workers import SHARED_PLACES

ROLES = ("scheduler", "loader", "purger", "index", "transfer-put")
# On a busy machine a short lease may run out for a healthy worker too, which costs a try.
SETTINGS = SHARED_PLACES + SMALL_PACKS + "[jobs]\nlease_seconds = 3\nmax_retries = 20\n"
PACKAGES = {f"urn:test:{number}": uof(identifier=f"urn:test:{number}") for number in range(5)}

# Each of these tests is slow, so only those in which the two databases differ most run on both.
on_one_database = pytest.mark.parametrize("cluster", ["postgresql"], indirect=True)


@pytest.fixture
def site(cluster, open_archive, workers, home, tmp_path, monkeypatch):
    for name in ("DEPOSIT_INTERVAL", "BROKER_SWEEP"):  # Twenty roles poll at this interval.
        monkeypatch.setenv(f"LONGHOLD_{name}_SECONDS", "0.5")
    archive = open_archive(SETTINGS)
    contents = {
        label: {f"{number}.dat": trees.noise(2000, f"{label}{number}") for number in range(14)}
        for label in ("first", "second", "third")
    }
    sources = {label: trees.build(tmp_path / label, content) for label, content in contents.items()}

    def get_busy():
        workers.hold()
        for source in sources.values():
            archive.put(source, queue=True)
        for number, package in enumerate(PACKAGES.values()):
            write(home / f"upload/{number}.zip", package)
        for _ in range(4):
            workers.start(*ROLES)
        workers.wait_until_held(roles=8)

    def wait_until_done():
        def is_done():
            states = Counter(job.state for job in archive.jobs())
            assert states.keys() <= {"queued", "running", "done", "fatal"}, list(archive.jobs())
            return states["done"] == len(sources) + len(PACKAGES) and not os.listdir(home / "upload/.queued")

        wait_for(is_done)

    def check():
        wait_until_done()
        named = sum(job.tally.packs for job in archive.jobs() if job.state == "done")
        wait_for(lambda: len(packs_in(home / "store")) <= named)
        workers.stop()
        stored = b"".join(pack.read_bytes() for pack in packs_in(home / "store"))
        for label, source in sources.items():
            assert [stored.count(data) for data in contents[label].values()] == [1] * 14
            assert len(list(archive.versions(label))) == 1
            promises.check_round_trip(archive, label, source)
        for identifier, package in PACKAGES.items():
            assert stored.count(package["mets.xml"]) == len(list(archive.packages(identifier))) == 1
            assert retrieved(archive, identifier) == package
        assert (len(trees.files_in(home / "receipts")), trees.files_in(home / "error")) == (len(PACKAGES), {})
        promises.check_sound(archive)

    return SimpleNamespace(archive=archive, get_busy=get_busy, wait_until_done=wait_until_done, check=check)


@on_one_database
def test_a_worker_is_killed(site, workers):
    site.get_busy()
    workers.processes[0].kill()
    workers.release()
    site.check()
    assert f":{workers.processes[0].pid}) died" in workers.log
    assert "fatal" in [job.state for job in site.archive.jobs()]


def test_a_worker_is_frozen_past_its_lease_and_then_woken(site, workers):
    site.get_busy()
    workers.processes[0].send_signal(signal.SIGSTOP)
    workers.release()
    site.wait_until_done()
    workers.processes[0].send_signal(signal.SIGCONT)
    wait_for(lambda: [worker.job_id for worker in site.archive.workers()] == [None] * 4 * len(ROLES))
    site.check()
    assert f":{workers.processes[0].pid}) died or stopped answering" in workers.log


@on_one_database
def test_rabbitmq_is_restarted(site, workers, cluster):
    site.get_busy()
    with cluster.rabbit.stopped():
        workers.release()
        wait_for(lambda: "trying again" in workers.log)
    site.check()
    assert "is back" in workers.log


@on_one_database
def test_the_queues_are_purged(site, workers, cluster):
    site.get_busy()
    wait_for(lambda: cluster.rabbit.count("transfer_put_q") and cluster.rabbit.count("loader_q"))
    with cluster.rabbit.client() as channel:
        for queue in QUEUES.values():
            channel.queue_purge(queue)
    workers.release()
    site.check()


@on_one_database
def test_the_queues_are_deleted(site, workers, cluster):
    site.get_busy()
    with cluster.rabbit.client() as channel:
        for queue in QUEUES.values():
            channel.queue_delete(queue)
    workers.release()
    site.check()


@contextmanager
def doubling(rabbit):
    """Send a second copy of every message straight to its queue. Yield the queues that got one."""
    stop, queues = threading.Event(), set()

    def echo():
        method, properties, body = channel.basic_get("echo", auto_ack=True)
        if method:
            queues.add(queue := QUEUES.get(method.routing_key.split(".")[1], "logging_q"))
            channel.basic_publish("", queue, body, properties)
        else:
            stop.wait(0.01)

    def keep_echoing():
        while not stop.is_set():
            echo()

    with rabbit.client() as channel, ThreadPoolExecutor(1) as pool:
        channel.exchange_declare("longhold", "topic", durable=True)
        channel.queue_declare("echo", exclusive=True)
        channel.queue_bind("echo", "longhold", "#")
        echoing = pool.submit(keep_echoing)
        try:
            yield queues
        finally:
            stop.set()
        echoing.result()


@on_one_database
def test_every_message_is_doubled(site, workers, cluster):
    with doubling(cluster.rabbit) as queues:
        site.get_busy()
        workers.release()
        site.check()
    assert {"index_q", "transfer_put_q", "loader_q"} <= queues


def test_the_database_is_restarted(site, workers, cluster):
    site.get_busy()
    with cluster.database.stopped():
        workers.release()
        wait_for(lambda: "does not answer" in workers.log)
    site.check()


@on_one_database
def test_the_database_is_restarted_amid_the_commits(site, workers, cluster, home):
    site.get_busy()
    workers.release()
    wait_for(lambda: len(packs_in(home / "store")) > 12)
    with cluster.database.stopped():
        pass
    site.check()


@on_one_database
def test_redis_is_flushed_and_then_stopped(site, workers, cluster):
    site.get_busy()
    with cluster.redis.client() as client:
        client.flushall()
    wait_for(lambda: len(site.archive.workers()) == 4 * len(ROLES))
    with cluster.redis.stopped():
        workers.release()
        site.wait_until_done()
    site.check()


@on_one_database
def test_tasks_outlast_the_consumer_timeout(site, workers, cluster):
    site.get_busy()
    with cluster.rabbit.client() as channel:
        # This consumer never acknowledges its message, so its channel closes when the timeout has passed.
        channel.queue_declare("witness", exclusive=True)
        channel.basic_consume("witness", lambda *_: None)
        channel.basic_publish("", "witness", b"")
        wait_for(lambda: not channel.is_open)
    workers.release()
    site.check()
    assert "the broker" not in workers.log


@on_one_database
def test_a_task_that_kills_every_worker_ends_as_failed_with_the_reason(
    cluster, open_archive, workers, home, tree
):
    archive = open_archive(SHARED_PLACES + "[jobs]\nlease_seconds = 2\n[roles.transfer-put]\nmax_retries = 2")
    job = archive.put(tree, queue=True)
    archive.run(["index"], once=True)
    for _ in range(4):
        workers.start("transfer-put", dies_on_packs=True)
    wait_for(lambda: archive.job(job.id).ended and not packs_in(home / "store"))
    job = archive.job(job.id)
    assert job.state == "failed"
    assert job.error.startswith("longhold gave up after 3 tries: a worker")
    assert "died" in job.error
    workers.stop()
    assert archive.retry(job.id).state == "done"
    promises.check_round_trip(archive, "tree", tree)
    promises.check_sound(archive)
