import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from benchmarks.tools import ENVIRONMENT


def start(command: str, folder: Path) -> subprocess.Popen:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("LONGHOLD_", "RESTIC_", "BORG_"))
    }
    shell = ["bash", "-e", "-o", "pipefail", "-c", command]
    return subprocess.Popen(shell, cwd=folder, env=inherited | ENVIRONMENT, stdout=subprocess.DEVNULL)


def run(command: str, folder: Path) -> None:
    if code := start(command, folder).wait():
        raise SystemExit(f"`{command}` ended with code {code}")


def seconds(command: str, folder: Path) -> float:
    began = time.perf_counter()
    run(command, folder)
    return time.perf_counter() - began


def ratio(times: Sequence[float], references: Sequence[float]) -> float:
    """Return the median of the ratios of each round."""
    return median(own / base for own, base in zip(times, references, strict=True))


def memory_of(top: psutil.Process) -> int:
    """Return the proportional set size (PSS), summed over the process tree."""
    return sum(process.memory_full_info().pss for process in (top, *top.children(recursive=True)))


def peak_memory(command: str, folder: Path) -> int:
    """Return the command's highest memory use, sampled twenty times a second."""
    process, peak = start(command, folder), 0
    top = psutil.Process(process.pid)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, memory_of(top))
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"`{command}` ended with code {process.returncode}")
    return peak


def forget_cached(tree: Path) -> None:
    """Drop the files from the page cache, so that every tool reads its store from the medium.

    longhold does this to its own packs anyway.
    """
    for path in tree.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
