"""Measure the time and the peak memory of importing generated NLDS catalogs of two sizes."""

import argparse
import os
import sqlite3
import subprocess
import sys
import time
import uuid
from contextlib import closing
from pathlib import Path

from tests.support.nlds_site import MadeUpSite

FILES_IN_A_TRANSACTION, TRANSACTIONS_IN_A_HOLDING = 2000, 5


def generate(site, files):
    """Every file has an object, and a copy in a tar of 1,000 files."""
    with closing(sqlite3.connect(site.database)) as db, db:
        for number in range(files // FILES_IN_A_TRANSACTION):
            holding, name = number // TRANSACTIONS_IN_A_HOLDING + 1, str(uuid.uuid4())
            db.execute(
                "REPLACE INTO holding VALUES (?, ?, ?, 'climate')",
                (holding, f"run-{holding}", f"user{holding % 20}"),
            )
            db.execute(
                """INSERT INTO "transaction" VALUES (?, ?, '2020-05-01 12:00:00.000000', ?)""",
                (number, name, holding),
            )
            for id in range(number * FILES_IN_A_TRANSACTION, (number + 1) * FILES_IN_A_TRANSACTION):
                path, tar = f"/gws/climate/run-{holding}/{id // 200}/{id}.nc", id // 1000
                db.execute(
                    "INSERT INTO file VALUES (?, ?, ?, 'FILE', NULL, 1000000, 1, 1, 420)", (id, number, path)
                )
                db.execute("REPLACE INTO aggregation VALUES (?, ?, '1', 'ADLER32', 0)", (tar, f"{tar}.tar"))
                locations = (
                    ("OBJECT_STORAGE", site.tenancy, name, path, id, None),
                    ("TAPE", site.tape_host, site.base, f"{tar}.tar", id, tar),
                )
                db.executemany("INSERT INTO location VALUES (NULL, ?, '', ?, ?, ?, NULL, ?, ?)", locations)


def timed_import(folder, site):
    start = time.monotonic()
    command = [sys.executable, "-m", "longhold", "--home", folder / "home", "import-nlds", site.config]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    return f"{time.monotonic() - start:.0f} s, {usage.ru_maxrss // 1024} MiB"


def nlds_import(folder: Path, _: argparse.Namespace) -> None:
    print("\n| Files | First import | A further import, with nothing new |\n|---|---|---|")
    for files in (100_000, 1_000_000):
        (own := folder / str(files)).mkdir()
        generate(site := MadeUpSite(own), files)
        print(f"| {files:,} | {timed_import(own, site)} | {timed_import(own, site)} |", flush=True)
