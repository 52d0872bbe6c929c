"""Time `longhold verify` against a plain SHA-256 of the packs."""

import argparse
from pathlib import Path
from statistics import median

from benchmarks.measure import forget_cached, ratio, run, seconds
from benchmarks.tools import LONGHOLD
from benchmarks.workloads import MIB, large_files

OWN = f"{LONGHOLD} --home home"


def care(folder: Path, options: argparse.Namespace) -> None:
    def cold(command: str) -> float:
        forget_cached(folder / "home/store")
        return seconds(command, folder)

    print("\n| Work | `openssl dgst -sha256` | longhold |\n|---|---|---|")
    for count in (4, 16):
        large_files(folder / "data", count, 256 * MIB)
        run(f"{OWN} put data; rm -r data", folder)
        commands = f"{OWN} verify", "openssl dgst -sha256 home/store/packs/*/*.tar"
        own, base = zip(*(map(cold, commands) for _ in range(options.rounds)), strict=True)
        print(f"| verify {count} x 256 MiB | {median(base):.2f} s | {ratio(own, base):.2f}x |", flush=True)
        run("rm -r home", folder)
