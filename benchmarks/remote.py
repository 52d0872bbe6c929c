"""Time put, get and deposit through a server on loopback, against the same commands on a local archive."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks.measure import ratio, run, seconds
from benchmarks.server import serving
from benchmarks.tools import LONGHOLD
from benchmarks.workloads import GIB, MIB, large_files, small_files, write_mets


def remote(folder: Path, options: argparse.Namespace) -> None:
    print("\n| Work | On a home | Through the server |\n|---|---|---|")
    for title, make in (
        ("100,000 x 4 KiB", lambda tree: small_files(tree, 100_000)),
        ("4 x 256 MiB", lambda tree: large_files(tree, 4, 256 * MIB)),
    ):
        make(folder / "data")
        rounds = [_round(folder) for _ in range(options.rounds)]
        for work in ("put", "get"):
            here, there = zip(*(times[work] for times in rounds), strict=True)
            print(f"| {work} {title} | {median(here):.2f} s | {ratio(there, here):.2f}x |", flush=True)
        run("rm -r data", folder)
    large_files(folder / "sip/content", 1, 2 * GIB)
    write_mets(folder / "sip")
    run("tar cf sip.tar -C sip mets.xml content; rm -r sip", folder)
    here, there = zip(*(_deposits(folder) for _ in range(options.rounds)), strict=True)
    print(f"| deposit 1 x 2 GiB | {median(here):.2f} s | {ratio(there, here):.2f}x |", flush=True)


@contextmanager
def _both_ways(folder: Path) -> Iterator[tuple[str, str]]:
    """Yield the command for a new home, and that for a new server."""
    (site := folder / "site").mkdir()
    with serving(site) as (client, _):
        (site / "token").write_text(client.token)
        login = f"XDG_STATE_HOME=$PWD/site LONGHOLD_URL={client.url} LONGHOLD_TOKEN=$(<site/token)"
        yield f"{LONGHOLD} --home site/local", f"{login} {LONGHOLD}"
    run("rm -r site", folder)


def _deposits(folder: Path) -> list[float]:
    with _both_ways(folder) as commands:
        return [seconds(f"{longhold} deposit sip.tar 2>/dev/null", folder) for longhold in commands]


def _round(folder: Path) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {"put": [], "get": []}
    with _both_ways(folder) as commands:
        for longhold in commands:
            times["put"].append(seconds(f"{longhold} put data", folder))
            times["get"].append(seconds(f"{longhold} get data --target out", folder))
            run("diff -r data out/data; rm -r out", folder)
    return times
