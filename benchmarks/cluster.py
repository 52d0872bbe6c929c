"""Time workers on local PostgreSQL, RabbitMQ and Redis servers, with durable commits as in production."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

from benchmarks.measure import run
from benchmarks.workloads import MIB, large_files
from longhold import Archive
from tests.support.services import NotInstalled, PostgreSQL, RabbitMQ, Redis
from tests.support.waiting import wait_for

EMPTY_TASKS = 3000
FILES = 8
ROLES = ("index", "transfer-put", "transfer-get")
REAL_WORKER = ("longhold", "run", *ROLES)
EMPTY_WORKER = ("benchmarks.empty_worker",)


class Site:
    def __init__(self, folder: Path, closer: ExitStack) -> None:
        self.folder = folder
        self.database = closer.enter_context(PostgreSQL(durable=True))
        self._rabbit, self._redis = closer.enter_context(RabbitMQ()), closer.enter_context(Redis())

    @contextmanager
    def archive(self, program: tuple[str, ...], cores: list[int]) -> Iterator[Archive]:
        """Yield a new archive, with a worker on each of these cores."""
        home = self.folder / "repo"
        run("rm -rf repo out; mkdir repo", self.folder)
        with self.database.database() as url, ExitStack() as closer:
            urls = {"catalog": url, "broker": self._rabbit.url, "redis": self._redis.url}
            lines = [*(f"{name}.url = '{url}'" for name, url in urls.items()), "logging.level = 'warning'"]
            (home / "longhold.toml").write_text("\n".join(lines))
            archive = closer.enter_context(Archive(home))
            for core in cores:
                command = ["taskset", "-c", str(core), sys.executable, "-m", *program]
                worker = subprocess.Popen(command, env=os.environ | {"LONGHOLD_HOME": str(home)})
                closer.enter_context(worker)
                closer.callback(worker.terminate)
            wait_for(lambda: len({beat.pid for beat in archive.workers()}) == len(cores))
            yield archive


def cluster(folder: Path, options: argparse.Namespace) -> None:
    cores = sorted(os.sched_getaffinity(0))[:2]
    with ExitStack() as closer:
        try:
            site = Site(folder, closer)
        except NotInstalled as missing:
            print(f"The cluster is left out: it {missing}.")
            return
        empty_tasks(site, cores, options.rounds)
        if len(cores) == 2:
            scaling(site, cores, options.rounds)


def empty_tasks(site: Site, cores: list[int], rounds: int) -> None:
    print("\n| Workers | Empty tasks a second | Bare commits in the time of one task |\n|---|---|---|")
    for number in range(1, len(cores) + 1):
        with site.archive(EMPTY_WORKER, cores[:number]) as archive:
            pairs = [(_task_seconds(archive), _commit_seconds(site.database)) for _ in range(rounds)]
        rate, commits = median(1 / task for task, _ in pairs), median(task / bare for task, bare in pairs)
        print(f"| {number} | {rate:.0f} | {commits:.1f} |", flush=True)


def scaling(site: Site, cores: list[int], rounds: int) -> None:
    def put_and_get(cores: list[int]) -> list[float]:
        with site.archive(REAL_WORKER, cores) as archive:
            return [
                _seconds(archive, lambda: archive.put(site.folder / "data", queue=True).id),
                _seconds(archive, lambda: archive.get("data", target=site.folder / "out", queue=True).id),
            ]

    large_files(site.folder / "data", FILES, 256 * MIB)
    times = [(put_and_get(cores[:1]), put_and_get(cores)) for _ in range(rounds)]
    run("diff -r data out/data", site.folder)
    print(f"\n| {FILES} x 256 MiB | One worker | Two workers | Speed-up |\n|---|---|---|---|")
    for place, work in enumerate(("put", "get")):
        pairs = [(one[place], two[place]) for one, two in times]
        one, two = map(median, zip(*pairs, strict=True))
        print(f"| {work} | {one:.2f} s | {two:.2f} s | {median(a / b for a, b in pairs):.2f}x |", flush=True)


def _seconds(archive: Archive, submit: Callable[[], int]) -> float:
    began = time.perf_counter()
    job = archive.follow(submit())
    assert job.state == "done"
    return time.perf_counter() - began


def _task_seconds(archive: Archive) -> float:
    queue = archive._queue
    return _seconds(archive, lambda: queue.submit("get", "me", None, EMPTY_TASKS, (), True)) / EMPTY_TASKS


def _commit_seconds(database: PostgreSQL, commits: int = 1000) -> float:
    with database.client() as connection:
        connection.execute("CREATE TABLE IF NOT EXISTS bare (number integer)")
        began = time.perf_counter()
        for number in range(commits):
            connection.execute("INSERT INTO bare VALUES (%s)", (number,))
        return (time.perf_counter() - began) / commits
