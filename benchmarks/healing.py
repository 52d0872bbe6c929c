"""Measure memory and time while a pack with a damaged run of 1% is healed."""

import argparse
import os
import time
from pathlib import Path

from benchmarks.measure import peak_memory, run
from benchmarks.tools import LONGHOLD
from benchmarks.workloads import GIB, MIB

_COMMANDS = ("put data", "get data --target out", "verify --repair")


def healing(folder: Path, _: argparse.Namespace) -> None:
    print("\n| One file | put | get while healing | verify --repair |\n|---|---|---|---|")
    for size in (GIB, 10 * GIB):
        (folder / "data").mkdir()
        with (folder / "data/file").open("wb") as file:  # Mostly holes, so that it fits on a RAM disk.
            for offset in range(0, size, 16 * MIB):
                os.pwrite(file.fileno(), os.urandom(MIB), offset)
            file.truncate(size)
        cells = []
        for command in _COMMANDS:
            began = time.perf_counter()
            peak = peak_memory(f"{LONGHOLD} --home repo {command} >/dev/null", folder)
            cells.append(f"{peak / 1e6:.0f} MB, {time.perf_counter() - began:.0f} s")
            if command == _COMMANDS[0]:
                _damage(max((folder / "repo/store/packs").glob("*/*"), key=lambda pack: pack.stat().st_size))
        run(f"cmp data/file out/data/file && {LONGHOLD} --home repo verify >/dev/null", folder)
        run("rm -rf data out repo", folder)
        print(f"| {size // GIB} GiB | {' | '.join(cells)} |", flush=True)


def _damage(pack: Path) -> None:
    size = pack.stat().st_size
    pack.chmod(0o600)
    with pack.open("r+b") as file:
        file.seek(size // 3)
        file.write(os.urandom(size // 100))
