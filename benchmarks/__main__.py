import argparse
import os
import shlex
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks.care import care
from benchmarks.cluster import cluster
from benchmarks.deposit import deposit
from benchmarks.measure import forget_cached, peak_memory, run, seconds
from benchmarks.server import server
from benchmarks.stores import stores, stores_at_scale
from benchmarks.tools import LONGHOLD, TOOLS, Tool
from benchmarks.workloads import GIB, MIB, large_files, small_files, sparse_file

FRESH = "rm -rf repo out; mkdir repo out"


def compare(title: str, folder: Path, tools: list[Tool], rounds: int) -> None:
    times = defaultdict(list)
    for number in range(rounds):
        for tool in tools:
            run(f"{FRESH}; {tool.prepare}; sync -f .", folder)
            times["put", tool.name].append(seconds(f"({tool.put}); sync -f .", folder))
            forget_cached(folder / "repo")
            times["get", tool.name].append(seconds(f"({tool.get}); sync -f .", folder))
            if number == 0:
                run("diff -r data out/data", folder)
    for work in ("put", "get"):
        floor = times[work, "floor"]
        ratios = (
            f"{median(own / base for own, base in zip(times[work, tool.name], floor, strict=True)):.2f}x"
            for tool in tools[1:]
        )
        print(f"| {work} {title} | {median(floor):.2f} s | {' | '.join(ratios)} |", flush=True)


def speed(folder: Path, options: argparse.Namespace) -> None:
    tools = TOOLS[:2]
    for peer in [] if options.no_peers else TOOLS[2:]:
        if shutil.which(peer.program):
            tools.append(peer)
        else:
            print(f"{peer.name} is not installed, and is left out.")
    print(f"\n| Work | {' | '.join(tool.name for tool in tools)} |\n{'|---' * (len(tools) + 1)}|")
    small_files(folder / "data", 100_000)
    compare("100,000 x 4 KiB", folder, tools, options.rounds)
    run("rm -rf data", folder)
    large_files(folder / "data", 4, 256 * MIB)
    compare("4 x 256 MiB", folder, tools, options.rounds)


def startup(folder: Path, options: argparse.Namespace) -> None:
    small_files(folder / "data", 100)
    run(f"{LONGHOLD} --home home put data", folder)
    commands = f"{LONGHOLD} --home home ls", f"{shlex.quote(sys.executable)} -c 'import sqlalchemy'"
    pairs = [[seconds(command, folder) for command in commands] for _ in range(4 * options.rounds)]
    ratio, reference = median(own / base for own, base in pairs), median(base for _, base in pairs)
    print(f"\n`longhold ls` takes {ratio:.2f}x the {reference:.2f} s of importing SQLAlchemy.")


def memory(folder: Path, options: argparse.Namespace) -> None:
    print("\n| Peak memory | put | get | verify | rebuild |\n|---|---|---|---|---|")
    for title, make in (
        ("100,000 x 4 KiB", lambda tree: small_files(tree, 100_000)),
        ("1,000,000 x 4 KiB", lambda tree: small_files(tree, 1_000_000)),
        ("one sparse file of 10 GiB", lambda tree: sparse_file(tree, 10 * GIB)),
    ):
        run(FRESH, folder)
        make(folder / "data")
        peaks = [peak_memory(f"{LONGHOLD} --home repo put data", folder)]
        run("rm -rf data", folder)
        for command in ("get data --target out", "verify", "rebuild"):
            peaks.append(peak_memory(f"{LONGHOLD} --home repo {command}", folder))
        print(f"| {title} | {' | '.join(f'{peak / 1e6:.0f} MB' for peak in peaks)} |", flush=True)


PARTS = {
    "speed": speed,
    "startup": startup,
    "memory": memory,
    "care": care,
    "deposit": deposit,
    "cluster": cluster,
    "server": server,
    "stores": stores,
    "stores-at-scale": stores_at_scale,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench ARGS=")
    parser.add_argument("--only", choices=PARTS, action="append", help="run only this part")
    parser.add_argument("--dir", default="/dev/shm", help="where the data goes: 2 GB to 12 GB (%(default)s)")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-peers", action="store_true", help="leave restic and borg out")
    options = parser.parse_args()
    print(f"{len(os.sched_getaffinity(0))} cores, data in {options.dir}, medians of {options.rounds} rounds")
    for name in options.only or PARTS:
        with tempfile.TemporaryDirectory(prefix="longhold-bench-", dir=options.dir) as folder:
            PARTS[name](Path(folder), options)


main()
