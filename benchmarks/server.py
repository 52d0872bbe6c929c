"""Measure `longhold serve`, through NLDS's client library and over HTTP."""

import argparse
import json
import os
import pwd
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

import psutil
import requests

from benchmarks.measure import memory_of, seconds
from benchmarks.workloads import GIB, MIB, large_files
from longhold import Archive
from tests.support.services import PEERS, free_port
from tests.support.waiting import wait_for
from tests.support.web import Client

PUTS = {"1 x 1 KiB": (1, 1024), "2,000 x 16 KiB": (2000, 16 * 1024)}


def server(folder: Path, options: argparse.Namespace) -> None:
    with serving(folder) as (client, tree):
        puts(folder, options.rounds)
        after_puts = memory_of(tree) / 1e6
        transfers(folder, client, tree)
        after_all = memory_of(tree) / 1e6
        print(f"\nIdle, it holds {after_puts:.0f} MB after the puts, and {after_all:.0f} MB after all.")


@contextmanager
def serving(folder: Path) -> Iterator[tuple[Client, psutil.Process]]:
    """Serve the home `repo`, with the root `root`, the log `serve.log` and NLDS's files in `client`."""
    # As root, each task runs in a child that has become this user.
    user, port = "nobody" if os.geteuid() == 0 else pwd.getpwuid(os.geteuid()).pw_name, free_port()
    url, root = f"http://127.0.0.1:{port}", folder / "root"
    folder.chmod(0o755)
    root.mkdir()
    with Archive(folder / "repo") as archive:
        archive.users.add("operator", ["admin"])
        archive.users.add("me", ["api"], system_user=user)
        archive.nlds_config("me", folder / "client", url=url)
        client = Client(url, "me", archive.tokens.add("me", "benchmark").secret)
    command = [sys.executable, "-m", "longhold", "--home", folder / "repo", "serve"]
    command += ["--port", str(port), "--root", root]
    with (folder / "serve.log").open("wb") as log, subprocess.Popen(command, stderr=log) as process:
        try:
            wait_for(lambda: _answers(client))
            yield client, psutil.Process(process.pid)
        finally:
            process.terminate()


def puts(folder: Path, rounds: int) -> None:
    print("\n| nlds put | Until COMPLETE | Slowest | Against tar, SHA-256 and sync |\n|---|---|---|---|")
    for title, (number, size) in PUTS.items():
        trees = [folder / "root" / f"{number}-{turn}" for turn in range(rounds + 1)]
        for tree in trees:
            tree.mkdir()
            for name in range(number):
                (tree / str(name)).write_bytes(os.urandom(size))
        command = [PEERS / "python", "-P", Path(__file__).with_name("nlds_put.py"), *trees]
        # The first is left out, as it also sets the store up.
        times = json.loads(subprocess.check_output(command, env={"HOME": str(folder / "client")}))[1:]
        baseline = median(
            seconds(f"tar -c -C {tree} . | tee baseline.tar | sha256sum; sync baseline.tar", folder)
            for tree in trees
        )
        print(
            f"| {title} | {median(times):.3f} s | {max(times):.3f} s | {median(times) / baseline:.1f}x |",
            flush=True,
        )


def transfers(folder: Path, client: Client, process: psutil.Process) -> None:
    print("\n| File | Upload and ingest | Download | Peak memory, up | Down |\n|---|---|---|---|---|")
    for size in (128 * MIB, 2 * GIB):
        large_files(folder / "data", 1, size)
        (file,) = (folder / "data").iterdir()

        def upload(file: Path = file, size: int = size) -> None:
            with file.open("rb") as body:
                chunks = iter(lambda: body.read(MIB), b"")
                ticket = client(
                    "POST", "/tickets", data=chunks, params={"name": "large.bin", "identifier": size}
                )
            assert client.ended(ticket.json(), "tickets")["state"] == "done"

        def download(size: int = size) -> None:
            (url,) = [entry["url"] for entry in client.all("/entries", pattern="large.bin", label=size)]
            assert sum(map(len, client("GET", url, stream=True).iter_content(MIB))) == size

        (up, up_peak), (down, down_peak) = _watched(upload, process), _watched(download, process)
        speeds = f"{size / up / 1e6:.0f} MB/s | {size / down / 1e6:.0f} MB/s"
        print(
            f"| {size // MIB:,} MiB | {speeds} | {up_peak / 1e6:.0f} MB | {down_peak / 1e6:.0f} MB |",
            flush=True,
        )
        shutil.rmtree(folder / "data")


def _watched(work: Callable[[], None], process: psutil.Process) -> tuple[float, int]:
    """Return the seconds that the work takes, and the server's peak memory use."""
    samples, done = [], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            with suppress(psutil.NoSuchProcess):
                samples.append(memory_of(process))

    watcher, began = threading.Thread(target=watch), time.perf_counter()
    watcher.start()
    try:
        work()
    finally:
        done.set()
        watcher.join()
    return time.perf_counter() - began, max(samples)


def _answers(client: Client) -> bool:
    with suppress(requests.ConnectionError):
        return client("GET", "/me").ok
    return False
