"""Write a home with unfinished jobs of this release: `python -m tests.releases.make_jobs_fixture`."""

import os
import socket
import tarfile
import tempfile
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from unittest import mock

from longhold import Archive
from tests.support import packages, trees
from tests.support.faults import Watched
from tests.support.store_servers import toml

FILES = {"a": b"the first file", "deep": {"b": b"the second file"}}
SETTINGS = 'user = "archivist"\ndeposit.identify = false\n' + toml(
    disk={"kind": "directory", "path": "store"}, second={"kind": "directory", "path": "second"}
)


def scratch_folder():
    """The paths of these folders all have one length, so a test can replace one with another in a job."""
    return tempfile.TemporaryDirectory(prefix="fixture-", dir="/tmp")


def write(folder):
    (home := folder / "home").mkdir()
    (home / "longhold.toml").write_text(SETTINGS)
    # The jobs read and write only under `files`. Those paths are the ones that the test replaces.
    files = folder / "files"
    tree, stored = trees.build(files / "tree", FILES), trees.build(folder / "stored/tree", FILES)
    with Archive(home) as archive:
        archive.put(stored, "stored", group="library")
        archive.deposit(stored, "asset", group="library")
        archive.put(tree, "planned", group="library", queue=True)
        archive.run(["index"], once=True)
        archive.put(tree, "queued", group="library", queue=True)
        archive.get("stored", ["tree/deep"], target=files / "queued", queue=True)
        archive.stage("stored", queue=True)
        archive.retrieve("asset", target="dip.zip", queue=True)

    def interrupt(kind, key):
        if key.startswith("packs/") and kind in ("read", "write"):
            raise KeyboardInterrupt

    sip = packages.write(files / "sip.zip", packages.bag({"file": b"in a package"}))
    for start in (
        lambda archive: archive.put(tree, "interrupted", group="library"),
        lambda archive: archive.get("stored", target=files / "interrupted"),
        lambda archive: archive.deposit(sip, group="library"),
        lambda archive: archive.migrate(),
        lambda archive: archive.verify("stored"),
    ):
        with (
            Archive(home, wrap_store=lambda store: Watched(store, interrupt)) as archive,
            suppress(KeyboardInterrupt),
        ):
            start(archive)
    (folder / "made-in").write_text(str(files))


def _plain(member):
    member.uname = member.gname = ""
    return None if member.name.startswith("./home/work") else member


if __name__ == "__main__":
    assert os.geteuid() == 0, "A job names the user who made it, and the test runs as root."
    with scratch_folder() as scratch, mock.patch.object(socket, "gethostname", str):
        write(Path(scratch))
        with tarfile.open(Path(__file__).parent / f"jobs/{version('longhold')}.tar.xz", "x:xz") as fixture:
            fixture.add(scratch, ".", filter=_plain)
