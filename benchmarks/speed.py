"""Time put and get against plain tar with SHA-256 (the "baseline") and other tools, and time start-up."""

import argparse
import shlex
import shutil
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks.measure import forget_cached, ratio, run, seconds
from benchmarks.tools import LONGHOLD, TOOLS, Tool, longhold_tool
from benchmarks.workloads import GIB, MIB, large_files, small_files

FRESH = "rm -rf repo out; mkdir repo out"


def speed(folder: Path, options: argparse.Namespace) -> None:
    tools = TOOLS[:2] + ([longhold_tool("other longhold", options.against)] if options.against else [])
    for peer in [] if options.no_peers else TOOLS[2:]:
        if shutil.which(peer.program):
            tools.append(peer)
        else:
            print(f"{peer.name} is not on the PATH, and is left out.")
    print(f"\n| Work | {' | '.join(tool.name for tool in tools)} |\n{'|---' * (len(tools) + 1)}|")
    for title, make, works in (
        ("100,000 x 4 KiB", lambda tree: small_files(tree, 100_000), ("put", "again", "get")),
        ("4 x 256 MiB", lambda tree: large_files(tree, 4, 256 * MIB), ("put", "get")),
        ("1 x 2 GiB", lambda tree: large_files(tree, 1, 2 * GIB), ("put", "get")),
    ):
        make(folder / "data")
        times = times_of(folder, tools, works, options.rounds)
        for work in works:
            baseline = times[work, "baseline"]
            ratios = (f"{ratio(times[work, tool.name], baseline):.2f}x" for tool in tools[1:])
            print(f"| {work} {title} | {median(baseline):.2f} s | {' | '.join(ratios)} |", flush=True)
        run("rm -rf data repo out", folder)


def times_of(
    folder: Path, tools: list[Tool], works: tuple[str, ...], rounds: int
) -> dict[tuple[str, str], list[float]]:
    times = defaultdict(list)
    for number in range(rounds):
        for tool in tools:
            run(f"{FRESH}; {tool.prepare}; sync -f .", folder)
            for work in works:
                if work == "get":
                    forget_cached(folder / "repo")
                times[work, tool.name].append(seconds(f"({getattr(tool, work)}); sync -f .", folder))
            if number == 0:
                run("diff -r --no-dereference data out/data", folder)
    return times


def startup(folder: Path, options: argparse.Namespace) -> None:
    small_files(folder / "data", 100)
    run(f"{LONGHOLD} --home home put data", folder)
    commands = f"{LONGHOLD} --home home ls", f"{shlex.quote(sys.executable)} -c 'import sqlalchemy'"
    pairs = [[seconds(command, folder) for command in commands] for _ in range(5 * options.rounds)]
    own, base = zip(*pairs, strict=True)
    print(f"\n`longhold ls` takes {ratio(own, base):.2f}x the {median(base):.2f} s of importing SQLAlchemy.")
    if options.against:
        run(f"{options.against} --home other-home put data", folder)
        for words, other_words in (("--home home ls", "--home other-home ls"), ("--help", "--help")):
            commands = f"{LONGHOLD} {words}", f"{options.against} {other_words}"
            pairs = [[seconds(command, folder) for command in commands] for _ in range(5 * options.rounds)]
            print(f"`longhold {words}` takes {ratio(*zip(*pairs, strict=True)):.2f}x the other's time.")
