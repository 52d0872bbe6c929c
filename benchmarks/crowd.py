"""Fifty clients poll and upload, while one large put follows another."""

import argparse
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from statistics import median, quantiles

import psutil
import urllib3

from benchmarks.measure import memory_of
from benchmarks.server import serving
from benchmarks.workloads import KIB, small_files
from tests.support.web import Client

CLIENTS = 50
POLL_SECONDS, UPLOAD_SECONDS = 1, 30  # For each client, on average.


def crowd(folder: Path, options: argparse.Namespace) -> None:
    with serving(folder) as (client, process), ThreadPoolExecutor(CLIENTS + 1) as threads:
        small_files(folder / "root/data", 100_000, size=KIB)
        end = time.monotonic() + 60 * options.minutes
        puts = threads.submit(_put_until, client, folder / "root/data", end)
        clients = [threads.submit(_poll_and_upload, client, number, end) for number in range(CLIENTS)]
        memory = _memory_until(process, end)
        waits = [wait for future in clients for wait in future.result()[0]]
        tickets = [client.ended(ticket, "tickets") for future in clients for ticket in future.result()[1]]
        assert {ticket["state"] for ticket in tickets} == {"done"}
        print(
            f"\n{puts.result()} puts of 100,000 files, {len(tickets)} uploads, {len(waits):,} status calls."
        )
    log = (folder / "serve.log").read_text().splitlines()
    faults = [line for line in log if "ERROR" in line or "WARNING" in line or "locked" in line]
    print(f"No request failed, and the log has {len(faults)} errors and warnings.", *faults[:5], sep="\n")
    slow = quantiles(waits, n=100)[-1]
    print(f"Status calls: {1000 * median(waits):.0f} ms, and 99% under {1000 * slow:.0f} ms.")
    print(f"Memory by minute: {', '.join(f'{size / 1e6:.0f}' for size in memory)} MB.")


def _put_until(client: Client, tree: Path, end: float) -> int:
    done = 0
    while time.monotonic() < end:
        done += 1
        assert client.put(tree, label=f"large-{done}")["tally"]["files"] == 100_000
    return done


def _poll_and_upload(client: Client, number: int, end: float) -> tuple[list[float], list[dict]]:
    rng, waits, tickets = random.Random(number), [], []
    with urllib3.PoolManager(headers={"Authorization": f"Bearer {client.token}"}, retries=False) as pool:
        while time.sleep(rng.uniform(0, 2 * POLL_SECONDS)) or time.monotonic() < end:
            if not tickets or rng.random() < POLL_SECONDS / UPLOAD_SECONDS:
                url = f"{client.url}/api/v1/tickets?name=file.bin&identifier={number}-{len(tickets)}"
                answer = pool.request("POST", url, body=os.urandom(100 * KIB))
                tickets.append(answer.json())
            else:
                began = time.perf_counter()
                answer = pool.request("GET", f"{client.url}/api/v1/jobs/{tickets[-1]['id']}")
                waits.append(time.perf_counter() - began)
            assert answer.status in (200, 202), answer.data
    return waits, tickets


def _memory_until(process: psutil.Process, end: float) -> list[float]:
    """Return the median memory use of each minute."""
    samples = []
    while time.sleep(1) or time.monotonic() < end:
        with suppress(psutil.Error):
            samples.append((int(end - time.monotonic()) // 60, memory_of(process)))
    return [median(size for _, size in minute) for _, minute in groupby(samples, lambda sample: sample[0])]
