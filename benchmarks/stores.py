"""Time S3 against rclone, and migration against xrdcp, each with the same server on loopback."""

import argparse
import shlex
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks.measure import peak_memory, run, seconds
from benchmarks.tools import LONGHOLD
from benchmarks.workloads import GIB, MIB, large_files, small_files, sparse_file
from tests.support.services import PASSWORD, program
from tests.support.store_servers import CONDA, Minio, XrootdServer, toml

OURS = f"{LONGHOLD} --home repo"
DISK = {"kind": "directory", "path": "store"}
TREES = {"2,000 x 16 KiB": (2000, 16 * 1024), "2 x 256 MiB": (2, 256 * MIB), "8 x 256 MiB": (8, 256 * MIB)}


def stores(folder: Path, options: argparse.Namespace) -> None:
    print("\n| Work | Reference | Its time | longhold's | Ratio |\n|---|---|---|---|---|")
    for title, (number, size) in TREES.items():
        run("rm -rf data", folder)
        large_files(folder / "data", number, size)
        with Minio() as minio:
            _against_rclone(title, folder, minio, options.rounds)
    with XrootdServer() as xrootd:
        _against_xrdcp(folder, xrootd, options.rounds)


def stores_at_scale(folder: Path, _: argparse.Namespace) -> None:
    with Minio() as minio, XrootdServer() as xrootd:
        small_files(folder / "data", 100_000)
        _fresh(folder, disk=DISK, tape=(tape := xrootd.settings()), policy={"cache": ["disk"]})
        run(f"{OURS} put data; {OURS} migrate; rm -rf data", folder)
        print(f"\n100,000 small files make {len(xrootd.objects(tape))} objects on tape.")
        sparse_file(folder / "data", 10 * GIB)
        _fresh(folder, s3=minio.settings(), tape=xrootd.settings(), policy={"cache": ["s3"]})
        for command in ("put data", "migrate", "evict --all", "get data --target out"):
            peak = peak_memory(f"{OURS} {command}", folder)
            print(f"{command}, of 10 GiB on S3 and tape: {peak / 1e6:.0f} MB", flush=True)


def _fresh(folder: Path, **tables: dict) -> None:
    run("rm -rf repo out theirs; mkdir repo", folder)
    (folder / "repo/longhold.toml").write_text(toml(**tables))


def _against_rclone(title: str, folder: Path, minio: Minio, rounds: int) -> None:
    keys = f"type = s3\nprovider = Minio\naccess_key_id = longhold\nsecret_access_key = {PASSWORD}"
    (folder / "rclone.conf").write_text(f"[far]\n{keys}\nendpoint = {minio.url}\n")
    rclone, times = f"env -u AWS_CA_BUNDLE {program('rclone', CONDA)} --config rclone.conf", defaultdict(list)
    for _ in range(rounds):
        _fresh(folder, s3=(settings := minio.settings()))
        theirs = f"far:{settings['bucket']}-theirs"
        run(f"echo > first; {OURS} put first; {rclone} mkdir {theirs}", folder)
        times["put"].append(_pair(f"{rclone} copy data {theirs}", f"{OURS} put data", folder))
        times["get"].append(_pair(f"{rclone} copy {theirs} theirs", f"{OURS} get data --target out", folder))
        run(
            f"diff -r data out/data; {rclone} purge {theirs}; {rclone} purge far:{settings['bucket']}", folder
        )
    for work, pairs in times.items():
        _row(f"{work} {title}", "rclone copy", pairs)


def _against_xrdcp(folder: Path, xrootd: XrootdServer, rounds: int) -> None:
    run("rm -rf data", folder)
    large_files(folder / "data", 4, 256 * MIB)
    pairs = []
    for _ in range(rounds):
        _fresh(folder, disk=DISK, tape=(tape := xrootd.settings()), policy={"cache": ["disk"]})
        run(f"{OURS} put data; mkdir -m 777 {xrootd.folder_of(tape)}", folder)
        copy = f"{program('xrdcp', CONDA)} -s --cksum adler32 repo/store/packs/*/* {tape['url']}/"
        pairs.append(_pair(f"{copy}; sync -f {xrootd.folder}", f"{OURS} migrate", folder))
        run(f"rm -rf {shlex.quote(str(xrootd.folder))}/data/*", folder)
    _row("migrate 1 GiB", "xrdcp, with ADLER32 and a sync", pairs)


def _pair(theirs: str, ours: str, folder: Path) -> tuple[float, float]:
    return seconds(theirs, folder), seconds(ours, folder)


def _row(work: str, reference: str, pairs: list[tuple[float, float]]) -> None:
    theirs, ours = (median(times) for times in zip(*pairs, strict=True))
    ratio = median(own / base for base, own in pairs)
    print(f"| {work} | {reference} | {theirs:.2f} s | {ours:.2f} s | {ratio:.2f}x |", flush=True)
