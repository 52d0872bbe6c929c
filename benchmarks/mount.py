"""Compare `longhold mount` with `restic mount`. Each figure is from a new mount, so no kernel cache helps."""

import argparse
import os
import shutil
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import psutil

from benchmarks.measure import forget_cached, memory_of, ratio, run, seconds, start
from benchmarks.tools import LONGHOLD
from benchmarks.workloads import GIB, MIB, large_files, small_files

# For each tool: how it archives `data`, how it mounts, and where `data` then is.
_TOOLS = {
    "longhold": (
        f"{LONGHOLD} --home repo/home put data 2>/dev/null",
        f"{LONGHOLD} --home repo/home mount mnt",
        "mnt/data/latest/data",
    ),
    "restic": (
        "restic init --repository-version 2; restic backup --quiet --compression off data",
        "restic mount --quiet mnt",
        "mnt/snapshots/latest/data",
    ),
}
_TASKS = {
    "Read a file of 1 GiB with `cat`": "cat {}/large/f0.dat",
    "`find` over 100,000 files": "find {}/small",
    "`find -ls` over 100,000 files": "find {}/small -ls",
    "Read 2,000 files of 4 KiB": "cat {}/small/d000[01]/*",
}


def mount(folder: Path, options: argparse.Namespace) -> None:
    tools = [name for name in _TOOLS if name == "longhold" or (shutil.which(name) and not options.no_peers)]
    large_files(folder / "data/large", 1, GIB)
    small_files(folder / "data/small", 100_000)
    (folder / "mnt").mkdir()
    for tool in tools:
        run(_TOOLS[tool][0], folder)
    shutil.rmtree(folder / "data")
    print(f"\n| Task | {' | '.join(tools)} | Ratio |\n" + "|---" * (len(tools) + 2) + "|")
    for title, task in _TASKS.items():
        times, memory = defaultdict(list), defaultdict(list)
        for tool in tools * options.rounds:
            taken, used = _measure(tool, task, folder)
            times[tool].append(taken)
            memory[tool].append(used)
        cells = (f"{median(times[tool]):.2f} s, {max(memory[tool]) // MIB} MiB" for tool in tools)
        print(f"| {title} | {' | '.join(cells)} | {ratio(times['longhold'], times[tools[-1]]):.2f} |")


def _measure(tool: str, task: str, folder: Path) -> tuple[float, int]:
    """Return the seconds that the task takes, and the memory of the mount's process after it."""
    _, command, top = _TOOLS[tool]
    forget_cached(folder / "repo")
    process = start(f"exec {command}", folder)
    try:
        while not os.path.isdir(folder / top):
            if process.poll() is not None:
                raise SystemExit(f"`{command}` ended with code {process.returncode}")
            time.sleep(0.05)
        return seconds(task.format(top), folder), memory_of(psutil.Process(process.pid))
    finally:
        if os.path.ismount(folder / "mnt"):
            run("fusermount3 -u -z mnt", folder)
        process.wait()
