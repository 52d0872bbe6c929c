"""Verify against a bare SHA-256 of the packs, and a rebuild against the put that it replays."""

import argparse
from pathlib import Path
from statistics import median

from benchmarks.measure import forget_cached, run, seconds
from benchmarks.tools import LONGHOLD
from benchmarks.workloads import MIB, large_files, small_files

OWN = f"{LONGHOLD} --home home"


def care(folder: Path, options: argparse.Namespace) -> None:
    print("\n| Work | Reference | Its time | longhold |\n|---|---|---|---|")
    for count in (4, 16):
        large_files(folder / "data", count, 256 * MIB)
        run(f"{OWN} put data; rm -r data", folder)
        commands = f"{OWN} verify", "openssl dgst -sha256 home/store/packs/*/*.tar"
        pairs = [[_cold(command, folder) for command in commands] for _ in range(options.rounds)]
        _print(f"verify {count} x 256 MiB", "`openssl dgst -sha256`", pairs)
        run("rm -r home", folder)
    small_files(folder / "data", 1_000_000, size=100)
    pairs = []
    for _ in range(options.rounds):
        put = seconds(f"{OWN} put data", folder)
        run("rm home/catalog.db*", folder)
        pairs.append([_cold(f"{OWN} rebuild", folder), put])
        run("rm -r home", folder)
    _print("rebuild 1,000,000 entries", "their put, at 100 bytes each", pairs)


def _cold(command: str, folder: Path) -> float:
    forget_cached(folder / "home/store")
    return seconds(command, folder)


def _print(work: str, reference: str, pairs: list[list[float]]) -> None:
    ratio, time = median(own / base for own, base in pairs), median(base for _, base in pairs)
    print(f"| {work} | {reference} | {time:.2f} s | {ratio:.2f}x |", flush=True)
