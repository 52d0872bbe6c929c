"""Time put and get through a server on loopback, against the same commands on a local archive."""

import argparse
from pathlib import Path
from statistics import median

from benchmarks.measure import ratio, run, seconds
from benchmarks.server import serving
from benchmarks.tools import LONGHOLD
from benchmarks.workloads import MIB, large_files, small_files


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


def _round(folder: Path) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {"put": [], "get": []}
    (site := folder / "site").mkdir()
    with serving(site) as (client, _):
        (site / "token").write_text(client.token)
        login = f"XDG_STATE_HOME=$PWD/site LONGHOLD_URL={client.url} LONGHOLD_TOKEN=$(<site/token)"
        for longhold in (f"{LONGHOLD} --home site/local", f"{login} {LONGHOLD}"):
            times["put"].append(seconds(f"{longhold} put data", folder))
            times["get"].append(seconds(f"{longhold} get data --target out", folder))
            run("diff -r data out/data; rm -r out", folder)
    run("rm -r site", folder)
    return times
