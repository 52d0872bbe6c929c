"""`demo --serve`: a temporary archive with sample data, and a steady flow of deposits and retrievals."""

import hashlib
import json
import math
import os
import random
import secrets
import sysconfig
import tempfile
import threading
import zipfile
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import timedelta
from functools import partial
from itertools import count
from pathlib import Path

from longhold.archive.local import Archive
from longhold.catalog import Catalog, totals
from longhold.cli.base import Invocation
from longhold.config.variables import KOALA
from longhold.errors import LongholdError
from longhold.model import Permission
from longhold.util.clock import now

_SETTINGS = """
user = "admin"
stores.fast = {kind = "directory", path = "fast", max_bytes = 150_000_000}
stores.vault = {kind = "directory", path = "vault", max_bytes = 2_000_000_000}
stores.offsite = {kind = "directory", path = "offsite", max_bytes = 4_000_000_000}
policy = {cache = ["fast"], copies = ["vault", "offsite"], interval_seconds = 20}
uploads.maps = {path = "upload/maps", receipts = "receipts/maps", owner = "map-room", group = "maps"}
uploads.press = {path = "upload/press", receipts = "receipts/press", owner = "press-desk", group = "press"}
deposit.quiet_seconds = 0
stats.health_cycles = 2
logging.level = "error"
"""
_ACCOUNTS: dict[str, tuple[Permission, str]] = {
    "admin": ("admin", "staff"),
    "night-watch": ("monitor", "staff"),
    "map-room": ("api", "maps"),
    "press-desk": ("api", "press"),
}
_SERIES = {
    "maps": ("Survey of the northern coast, sheet", "River atlas, plate", "Town plans, folio"),
    "press": ("Harbour gazette, issue", "Farmers' weekly, issue", "Railway timetables, volume"),
}
_FIRST_PACKAGES, _MAX_PACKAGES, _INTERVAL_SECONDS = 14, 300, 12
_SCAN_BYTES = 400_000


def serve_demo(run: Invocation, port: int) -> None:
    # The user's own settings must not lead the demo to a real catalog or store.
    for name in [name for name in os.environ if name.startswith("LONGHOLD_") or name in KOALA]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="longhold-demo-") as scratch:
        home, password, stop = Path(scratch), secrets.token_urlsafe(9), threading.Event()
        (home / "longhold.toml").write_text(_SETTINGS)
        with Archive(home, settings={"web.port": port}) as archive, suppress(KeyboardInterrupt):
            _add_sample_data(archive, password)
            welcome = partial(_print_welcome, run, home, f"http://127.0.0.1:{port}", password)
            traffic = threading.Thread(target=_simulate_traffic, args=(archive, stop, welcome))
            traffic.start()
            try:
                archive.serve(stop=stop)
            finally:
                stop.set()
                traffic.join()


def _print_welcome(run: Invocation, home: Path, url: str, password: str) -> None:
    if run.as_json:
        run.json(url=url, users=list(_ACCOUNTS), password=password, home=str(home))
    else:
        run.line(f"Open {url} and sign in as admin, with the password {password}")
        run.line(
            f"The same password works for the accounts {', '.join(list(_ACCOUNTS)[1:])}, which have fewer "
            "permissions."
        )
        run.line(
            f"To simulate a storage outage, rename the folder {home / 'fast'}, and rename it back after a "
            "minute."
        )
    run.message(
        "The packages and the history in the charts are sample data. Press Ctrl-C to stop the server and "
        "delete the sample archive."
    )


def _add_sample_data(archive: Archive, password: str) -> None:
    for name, (permission, group) in _ACCOUNTS.items():
        archive.users.add(name, [permission], password=password, groups=[group])
    for type_id, text in (
        ("fmt/353", "Tagged Image File Format"),
        ("x-fmt/111", "Plain text"),
        ("fmt/817", "JSON"),
    ):
        archive.file_types.add(type_id, text)
    for name in ("email", "asyncio"):
        tree = Path(sysconfig.get_path("stdlib"), name)
        archive.put(tree, label=f"python-{name}", tags={"kind": "source code"}, exclude=["__pycache__"])
    with closing(Catalog(archive.settings.catalog, archive.home)) as catalog:
        _add_sample_history(catalog)


def _add_sample_history(catalog: Catalog) -> None:
    rng, start = random.Random(1), now()
    # Each sample has an age and a duration, both in minutes.
    samples = [(age, 1) for age in range(1, 61 + start.minute)] + [
        (60 * age, 60) for age in range(2, 49 + start.hour)
    ]
    samples += [(1440 * age, 1440) for age in range(3, 365)]
    with catalog.writing() as tx:
        for age, minutes in reversed(samples):
            time = start - timedelta(minutes=age)
            load = 1 + 0.6 * math.cos(math.tau * age / 1440) if minutes < 1440 else 1.3 - age / 700_000
            for kind, rate in (("deposit", 3), ("retrieve", 1)):
                done = round(rate * minutes * load * rng.uniform(0.5, 1.1))
                failed = round(done * 0.04 * rng.random() ** 3)
                totals.add_activity(
                    tx, kind, time, totals.Amounts(done, failed, 9 * done, 6 * _SCAN_BYTES * done)
                )


def _simulate_traffic(archive: Archive, stop: threading.Event, welcome: Callable[[], None]) -> None:
    while not archive.workers():  # Once a worker runs, the server has opened its port.
        if stop.wait(0.1):
            return
    welcome()
    rng = random.Random(2)
    for number in count(1):
        if number > _MAX_PACKAGES or stop.wait(_INTERVAL_SECONDS * (number > _FIRST_PACKAGES)):
            return
        folder = Path(archive.settings.uploads[source := rng.choice(list(_SERIES))].path)
        folder.mkdir(parents=True, exist_ok=True)
        _write_bag(folder / "next.tmp", source, number, rng)
        (folder / "next.tmp").rename(folder / f"{source}-{number:04}.zip")
        assets = [holding.label for holding in archive.holdings() if holding.door == "deposit"]
        if assets and number % 3 == 0:
            with suppress(LongholdError):  # The user may be trying out an outage.
                archive.retrieve(rng.choice(assets), target=f"dip-{number}.zip", queue=True)


def _write_bag(path: Path, source: str, number: int, rng: random.Random) -> None:
    title = f"{rng.choice(_SERIES[source])} {number}"
    files = {
        f"data/scans/{page:03}.tif": b"II*\0" + rng.randbytes(_SCAN_BYTES)
        for page in range(1, rng.randint(4, 11))
    }
    files |= {"data/notes.txt": f"{title}\n".encode(), "data/scan.json": json.dumps({"dpi": 400}).encode()}
    manifest = "".join(f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in files.items())
    if number % 17 == 6:  # Simulate damage in transit.
        files["data/scans/002.tif"] = files["data/scans/002.tif"][:-1]
    with zipfile.ZipFile(path, "w") as bag:
        bag.writestr("bagit.txt", "BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n")
        bag.writestr(
            "bag-info.txt", f"External-Identifier: urn:example:{source}-{number:04}\nTitle: {title}\n"
        )
        bag.writestr("manifest-sha256.txt", manifest)
        for name, data in files.items():
            bag.writestr(name, data)
