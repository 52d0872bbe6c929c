"""Checks of what the archive promises, made from outside it wherever that can be done."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import bagit

from longhold import Archive
from longhold.catalog import totals
from longhold.model import Tally
from tests.support import encoded, trees
from tests.support.faults import packs_in, records_in
from tests.support.store_servers import toml

URLS = ("LONGHOLD_CATALOG_URL", "LONGHOLD_BROKER_URL", "LONGHOLD_REDIS_URL")


def check_with_outside_tools(store):
    """Check that GNU tar unpacks every pack without a warning, and that sha256sum and bagit accept it."""
    packs = packs_in(store)
    assert packs
    for pack in packs:
        with tempfile.TemporaryDirectory() as scratch:
            tar = ["tar", "--warning=no-timestamp", "-xf", pack, "-C", scratch]
            done = subprocess.run(tar, capture_output=True)
            assert (done.returncode, done.stderr) == (0, b"")
            (bag,) = Path(scratch).iterdir()
            sums = ["sha256sum", "--quiet", "--strict", "-c", "manifest-sha256.txt", "tagmanifest-sha256.txt"]
            subprocess.run(sums, cwd=bag, check=True)
            bagit.Bag(str(bag)).validate()


def restore_without_longhold(store, out):
    """Restore the store's files with the commands in its README."""
    readme = (Path(store) / "README.txt").read_text()
    commands = [line.strip() for line in readme.partition("#!/usr")[0].splitlines() if "restore.py" in line]
    assert len(commands) == 2
    out.mkdir()
    script = " && ".join(commands).replace("python3", '"$PYTHON" -I -S')
    environment = {"STORE": str(store), "PYTHON": sys.executable, "PATH": "/usr/bin:/bin"}
    return subprocess.run(script, shell=True, cwd=out, env=environment, capture_output=True, text=True)


def contents(archive):
    """Return everything about the holdings that a rebuild from the stores must reproduce."""
    return [
        (
            holding,
            version,
            _entries_of(archive, holding, version),
            _of_asset(archive, holding),
            list(archive.descriptions(holding.label, version=version.number)),
        )
        for holding in archive.holdings()
        for version in archive.versions(holding.label)
    ]


def _entries_of(archive, holding, version):
    found, tally = list(archive.entries(holding.label, version=version.number)), Tally()
    for entry in found:
        tally.count(entry)
    assert (tally.files, tally.links) == (version.files, version.links)  # An export relies on it.
    return found


def bookkeeping(archive):
    """Return the other state that follows from the records: events, deletions, usage and formats."""
    events = {holding.label: list(archive.events(holding.label)) for holding in archive.holdings()}
    return (
        events,
        list(archive.deletions()),
        [usage.used for usage in archive.usage() if usage.used],
        archive.report().formats,
        archive.report().unscanned,
    )


def _of_asset(archive, holding):
    if holding.door == "deposit":
        found = archive.search(f"id:{holding.label}", all_versions=True)
        return list(archive.packages(holding.label)), list(found)
    return None


@contextmanager
def home_with_only(store):
    """Open a new home that has no catalog, and a copy of this folder as its only permanent store."""
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(store, Path(scratch, "home/only"))
        stores = {"only": {"kind": "directory", "path": "only"} | encoded.settings_of(store)}
        if Path(store, "archive").exists():
            stores = {"cache": {"kind": "directory", "path": "cache"}, "policy": {"cache": ["cache"]}}
            stores["only"] = {"kind": "hsm", "mount": "/", "path": "only"} | encoded.settings_of(store)
        Path(scratch, "home/longhold.toml").write_text(toml(**stores))
        with mock.patch.dict(os.environ, dict.fromkeys(URLS, "")):
            archive = Archive(Path(scratch, "home"))
        with archive:
            yield archive


@contextmanager
def rebuilt_from(store):
    with home_with_only(store) as rebuilt:
        # A crash may leave an object that the lost catalog would have swept.
        assert [
            finding for finding in rebuilt.rebuild(force=True).findings if finding.severity != "note"
        ] == []
        yield rebuilt


def check_store_is_enough(archive, store="store"):
    with rebuilt_from(archive.home / store) as rebuilt:
        assert contents(rebuilt) == contents(archive)
        assert bookkeeping(rebuilt) == bookkeeping(archive)


def files_of(archive, label, version=None):
    """Get the holding, and return its files by their paths from the one folder that was put."""
    with tempfile.TemporaryDirectory() as scratch:
        job = archive.get(label, target=scratch, version=version)
        assert job.state == "done", list(archive.findings(job.id))
        (top,) = Path(scratch).iterdir()
        return trees.files_in(top)


def check_no_litter(store):
    """Check that the store has only its records, their live packs and its two own files, with parity."""
    records, named = records_in(store), {}
    assert [int(record.stem) for record in records] == list(range(1, len(records) + 1))
    for number, change in enumerate(map(change_in, records), 1):
        if "pack" in change:
            named[number] = f"{change['pack']['id']}.tar"
        elif change["type"] == "packs-retired":
            for retired, _ in change["packs"]:
                del named[retired]
    present = {
        path.name for path in Path(store).rglob("*") if path.is_file() and path.parent.name != "store-id"
    }
    objects = {*named.values(), *(record.name for record in records), "README.txt", "archive.json"}
    assert present == {*objects, *(f"{name}.parity" for name in objects)}


def change_in(record):
    return json.loads(encoded.plain(record))["record"]["change"]


def bytes_in(*stores):
    return b"".join(
        path.read_bytes() for store in stores for path in Path(store).rglob("*") if path.is_file()
    )


def objects_in(store):
    """Return a digest of each finished object."""
    found = (path for path in Path(store).rglob("*") if path.is_file() and path.parent.name != ".incoming")
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in found}


def check_round_trip(archive, label, tree, version=None):
    """Check that a get restores `tree`, which is a path or a result of `trees.describe`."""
    expected = tree if isinstance(tree, dict) else trees.describe(tree)
    with tempfile.TemporaryDirectory() as scratch:
        assert archive.get(label, target=scratch, version=version).state == "done"
        (restored,) = Path(scratch).iterdir()
        assert trees.describe(restored) == expected
    check_totals(archive)


def check_sound(archive, download_stores=lambda home: None):
    job = archive.verify()
    found = [finding for finding in archive.findings(job.id) if finding.code != "nlds-not-checked"]
    assert (job.state, found) == ("done", [])
    download_stores(archive.home)
    check_no_litter(archive.home / "store")
    check_store_is_enough(archive)
    check_totals(archive)


def check_totals(archive):
    with archive._catalog.reading() as tx:
        assert totals.read(tx) == totals.counted(tx)


def findings(archive, job):
    """Return the code and the file name of each finding."""
    found = archive.findings(job.id)
    return sorted(
        (finding.code, (finding.path or b"").rpartition(b"/")[2].decode("latin-1")) for finding in found
    )
