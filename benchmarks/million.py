"""Measure a holding of a million real files: memory use, a rebuild, and the get of one file."""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.measure import forget_cached, peak_memory, ratio, run, seconds
from benchmarks.tools import LONGHOLD
from benchmarks.workloads import GIB, small_files, sparse_file
from longhold import Archive
from longhold.stores.wrapper import StoreWrapper

OWN = f"{LONGHOLD} --home repo"
ONE_FILE = "d0000/f0000050.dat"


def million(folder: Path, options: argparse.Namespace) -> None:
    print("\n| Peak memory | put | get | verify | rebuild |\n|---|---|---|---|---|")
    for title, make in (
        ("one sparse file of 10 GiB", lambda tree: sparse_file(tree, 10 * GIB)),
        ("100,000 x 4 KiB", lambda tree: small_files(tree, 100_000)),
        ("1,000,000 x 4 KiB in one directory", lambda tree: small_files(tree, 10**6, per_directory=10**6)),
        ("1,000,000 x 4 KiB", lambda tree: small_files(tree, 10**6)),
    ):
        run("rm -rf repo", folder)
        make(folder / "data")
        peaks, times = {}, {}
        for command in ("put data", "get data --target out", "verify", "rebuild"):
            forget_cached(folder / "repo/store")
            began = time.perf_counter()
            peaks[command] = peak_memory(f"{OWN} {command}", folder)
            times[command] = time.perf_counter() - began
            run("rm -rf data out", folder)
        print(f"| {title} | {' | '.join(f'{peak / 1e6:.0f} MB' for peak in peaks.values())} |", flush=True)
    put = times["put data"]
    print(f"\nThe last rebuild takes {times['rebuild'] / put:.2f}x the {put:.1f} s of its put.")
    print(f"Its catalog has {(folder / 'repo/catalog.db').stat().st_size / 1e6:.0f} bytes an entry.")
    _one_file(folder, options.rounds)


def _one_file(folder: Path, rounds: int) -> None:
    small_files(folder / "few/data", 100)
    run(f"{LONGHOLD} --home few/home put few/data", folder)
    large, small = [], []
    for _ in range(5 * rounds):
        for home, times in (("repo", large), ("few/home", small)):
            times.append(seconds(f"{LONGHOLD} --home {home} get data data/{ONE_FILE} --target out", folder))
            run(f"rm out/data/{ONE_FILE}", folder)
    sizes = []

    class Counting(StoreWrapper):
        def read(self, key: str, offset: int = 0, size: int | None = None) -> Iterator[bytes]:
            for chunk in super().read(key, offset, size):
                sizes.append(len(chunk))
                yield chunk

    with Archive(folder / "repo", wrap_store=Counting) as archive:
        archive.get("data", f"data/{ONE_FILE}", target=folder / "out")
    print(
        f"One file of it takes {ratio(large, small):.2f}x the {median(small):.2f} s that one of 100 takes,"
        f" and {sum(sizes):,} bytes from the store."
    )
