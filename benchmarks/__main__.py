import argparse
import os
import tempfile
from pathlib import Path

from benchmarks.browser import browser
from benchmarks.care import care
from benchmarks.cluster import cluster
from benchmarks.crowd import crowd
from benchmarks.deposit import deposit, uploads
from benchmarks.encrypted import encrypted
from benchmarks.formats import formats
from benchmarks.healing import healing
from benchmarks.million import million
from benchmarks.mount import mount
from benchmarks.nlds_import import nlds_import
from benchmarks.remote import remote
from benchmarks.scale import HOLDINGS, scale
from benchmarks.server import server
from benchmarks.speed import speed, startup
from benchmarks.stores import stores, stores_at_scale

PARTS = {
    "speed": speed,
    "encrypted": encrypted,
    "startup": startup,
    "million": million,
    "care": care,
    "healing": healing,
    "deposit": deposit,
    "formats": formats,
    "uploads": uploads,
    "cluster": cluster,
    "server": server,
    "remote": remote,
    "mount": mount,
    "browser": browser,
    "crowd": crowd,
    "stores": stores,
    "stores-at-scale": stores_at_scale,
    "scale": scale,
    "nlds-import": nlds_import,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench ARGS=")
    parser.add_argument("--only", choices=PARTS, action="append", help="run only this part")
    parser.add_argument("--dir", default="/dev/shm", help="where the data goes: 2 GB to 20 GB (%(default)s)")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-peers", action="store_true", help="compare with the baseline alone")
    parser.add_argument("--database", choices=HOLDINGS, action="append", help="for scale: only this one")
    parser.add_argument("--minutes", type=int, default=5, help="for crowd: how long it runs (%(default)s)")
    parser.add_argument("--against", help="for speed and startup: also time this other longhold command")
    options = parser.parse_args()
    print(f"{len(os.sched_getaffinity(0))} cores, data in {options.dir}, medians of {options.rounds} rounds")
    for name in options.only or PARTS:
        with tempfile.TemporaryDirectory(prefix="longhold-bench-", dir=options.dir) as folder:
            print(f"\n## {name}", flush=True)
            PARTS[name](Path(folder), options)


main()
