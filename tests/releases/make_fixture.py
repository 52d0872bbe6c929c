"""Write this release's fixture with `python -m tests.releases.make_fixture`. Older fixtures are kept."""

import json
import os
import socket
import tarfile
import tempfile
from datetime import UTC, date, datetime
from importlib.metadata import version
from pathlib import Path
from unittest import mock

from longhold import Archive
from tests.support import encoded, packages, trees
from tests.support.store_servers import toml

PASSWORD = "the fixture's password"
AWKWARD = {
    b"caf\xe9": b"not UTF-8",
    "line\nbreak %41 \\": b"control characters",
    "e\u0301": b"decomposed",
    "\u00e9": b"composed",
    "n" * 255: {"blank ": b"long"},
}
SETTINGS = toml(
    disk={"kind": "directory", "path": "store"}, tape={"kind": "hsm", "mount": "/", "path": "tape"}
)
FORMAT_2_SETTINGS = 'user = "archivist"\ndeposit.identify = false\ndeletion.grace_days = 0\n' + toml(
    disk={"kind": "directory", "path": "store"}, encrypted=encoded.ENCODED | {"path": "encrypted"}
)
SHARED = b"content that three names share" * 10


def describe(folder):
    """Describe the tree, without the facts that depend on which user restores it."""
    found = {path.hex(): facts for path, facts in trees.describe(folder).items() if path != b"."}
    kept = ("mode", "mtime", "content", "names")
    return json.loads(
        json.dumps({p: {k: f.get(k) for k in kept} for p, f in found.items()}, default=bytes.hex)
    )


def write(folder):
    (home := folder / "home").mkdir()
    (home / "longhold.toml").write_text(SETTINGS)
    tree = trees.build(folder / "data/tree", trees.SAMPLE | AWKWARD | {"purged": b"purged for good"})
    expected = {}

    def open_archive(grace_days):
        settings = {"user": "archivist", "deletion.grace_days": grace_days, "deposit.identify": False}
        return Archive(home, settings=settings)

    with open_archive(0) as archive:
        archive.put(tree, "draft", group="library", tags={"year": "2026"})
        archive.update("draft", new_label="tree", tags={"place": "Köln"})
        archive.migrate()
        archive.delete("tree", tree / "purged")
        archive.purge()
        expected["1"] = {path: facts for path, facts in describe(tree).items() if path != b"./purged".hex()}
        for name in ("purged", "empty"):
            (tree / name).unlink()
        (tree / "notes.txt").write_text("second words")
        archive.put(tree, "tree", snapshot=True)
        expected["2"] = describe(tree)
        sip, update = packages.uof(), {"mets.xml": packages.uof(title="Neue Karte")["mets.xml"]}
        for name, files in (("sip.zip", sip), ("update.tar", update)):
            archive.deposit(packages.write(folder / name, files), group="library")
        expected["dip"] = {name: content.hex() for name, content in (sip | update).items()}
        archive.retain(packages.ID, datetime(2999, 1, 1, tzinfo=UTC))
        archive.users.add("reader", ["api"], password=PASSWORD, groups=["library"])
    with open_archive(36_500) as archive:
        archive.put(tree / "raw", "deleted", group="library")
        archive.delete("deleted")
        archive.verify()
        archive.migrate()
        archive.backup_catalog()
    (folder / "expected.json").write_text(json.dumps(expected, indent=1))


def write_format_2(folder):
    """Write a second archive, with what format 1 lacks. Its second store is encrypted and compressed."""
    (home := folder / "format-2/home").mkdir(parents=True)
    (home / "longhold.toml").write_text(FORMAT_2_SETTINGS)
    encoded.new_key(home / encoded.KEY_NAME)
    first = trees.build(folder / "data/first-place", {"a": SHARED, "erased-name": b"erased content"})
    with Archive(home) as archive:
        archive.users.add("reader", ["api"], password=PASSWORD, groups=["library"])
        archive.put(first, "moved", note="the first version")
        second = first.rename(first.with_name("second-place"))
        os.link(trees.build(second, {"copy": SHARED}) / "copy", second / "link")
        archive.put(second, "moved", moved_from=first)
        archive.describe("moved", {"title": "Köln"})
        archive.describe("moved", {"creator": ["Ada", "Bo"]}, path=second / "copy")
        archive.share("moved", group="library")
        archive.embargo("moved", date(2999, 1, 1))
        archive.hand_over("moved", owner="reader")
        archive.add_link("moved", days=None)
        for name, add in (("first", False), ("accrual", True)):
            archive.deposit(trees.build(folder / "data" / name, {name: name.encode()}), "asset", add=add)
        archive.migrate()
        archive.delete("moved", second / "erased-name")
        archive.purge()
        archive.migrate()


def _plain(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return None if member.name.endswith("home/work") else member


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory(prefix="fixture-") as scratch,
        mock.patch.object(socket, "gethostname", str),
    ):
        write(folder := Path(os.path.realpath(scratch)))
        write_format_2(folder)
        with tarfile.open(Path(__file__).with_name(f"{version('longhold')}.tar.xz"), "x:xz") as fixture:
            for name in ("home", "expected.json", "format-2"):
                fixture.add(Path(scratch, name), name, filter=_plain)
