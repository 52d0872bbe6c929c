"""Cause each disaster that the guides cover, and follow the steps of its section. Only paths are changed."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from longhold import Archive, LongholdError
from tests.support import packages, promises, trees
from tests.support.faults import lose_catalog, packs_in
from tests.support.manual import sections_of, steps_of
from tests.support.store_servers import toml

# test_manual.py does not run these guides, so each of their sections with commands needs a test here.
ONLY_HERE = {
    title: text
    for guide in ("recover-the-catalog", "recover-without-longhold", "replace-a-disk", "my-computer-is-gone")
    for title, text in sections_of(guide).items()
    if steps_of(text)
}
SECTIONS = sections_of("delete-data") | sections_of("verify-and-repair") | ONLY_HERE
TWO_FOLDERS = toml(
    disk={"kind": "directory", "path": "store"}, second={"kind": "directory", "path": "second"}
)


def as_command(step):
    return step.replace("/srv/disk-3/longhold", '"$LONGHOLD_HOME/third"').replace("/srv/", "srv/")


class Site:
    def __init__(self, home, tree, settings):
        self.home, self.tree = home, tree
        home.mkdir()
        (home / "longhold.toml").write_text(settings)
        with Archive(home) as archive:
            archive.users.add("bo", ["api"])
            archive.put(tree, "gone")
            archive.backup_catalog()
        shutil.copy(home / "catalog.db", "last-week.db")
        with Archive(home) as archive:
            archive.put(tree, "photos", tags={"year": "2024"})
            archive.deposit(packages.write("sip.zip", packages.uof()))
            archive.delete("gone")
            archive.migrate()
            self._contents = promises.contents(archive)

    def follow(self, title, **variables):
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        environment = os.environ | {"PATH": path, "LONGHOLD_HOME": self.home} | variables
        script = "\n".join(map(as_command, steps_of(SECTIONS[title])))
        assert script
        done = subprocess.run(["bash", "-e", "-c", script], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def check(self, users):
        with Archive(self.home) as archive:
            assert promises.contents(archive) == self._contents
            assert [user.name for user in archive.users.all()] == users
            promises.check_round_trip(archive, "photos", self.tree)
            assert archive.verify().state == "done"
            assert not any(store.short for store in archive.copies().stores if store.use == "copy")
            assert archive.put(self.tree, "later").state == "done"


@pytest.fixture
def on_disks(home, tree):
    return Site(home, tree, TWO_FOLDERS)


@pytest.fixture
def on_tape(home, tree, xrootd):
    tape, policy = xrootd.settings(), {"cache": ["disk"], "poll_seconds": 0.05}
    return Site(home, tree, toml(disk={"kind": "directory", "path": "store"}, tape=tape, policy=policy)), tape


def test_each_section_has_a_test():
    source = Path(__file__).read_text()
    assert [title for title in ONLY_HERE if not re.search(rf'follow\(\s*"{title}"', source)] == []


def test_a_deletion(on_disks, home):
    with Archive(home) as archive:
        archive.delete("photos")
    on_disks.follow("Undo a deletion")
    on_disks.check(["bo"])


def test_damaged_copies(on_disks, home):
    packs_in(home / "second")[0].unlink()
    os.truncate(packs_in(home / "store")[1], 600)
    assert "has made 2 repairs" in on_disks.follow("Repair damaged copies")
    on_disks.check(["bo"])


def test_a_lost_pack_comes_back_from_a_backup_of_the_store(on_disks, home):
    whole = (pack := packs_in(home / "store")[0]).read_bytes()
    for folder in ("store", "second"):
        (home / folder / pack.relative_to(home / "store")).unlink()
    with Archive(home) as archive:
        assert archive.verify(repair=True).state == "partial"
    pack.write_bytes(whole)
    assert "No files are lost." in on_disks.follow("Repair damaged copies")
    on_disks.check(["bo"])


def test_a_failing_disk(on_disks, home):
    os.truncate(packs_in(home / "second")[0], 600)
    on_disks.follow("Move the data off a disk that still works")
    assert len(packs_in(home / "third")) == len(packs_in(home / "store"))
    shutil.rmtree(home / "second")
    on_disks.check(["bo"])


def test_a_lost_computer(on_disks, home, tree, longhold):
    longhold(
        "store", "add", "usb", "srv/usb/archive", "--removable", "--key-file", "longhold.key", "--compress"
    )
    longhold("migrate")
    shutil.rmtree(home)
    on_disks.follow("Get your files back")
    assert trees.describe("restored/tree") == trees.describe(tree)
    on_disks.follow("Make the archive safe again")
    shutil.rmtree("srv/usb")
    on_disks.check([])


@pytest.mark.parametrize("folder", ["store", "second"])
def test_a_lost_store(on_disks, home, folder):
    shutil.rmtree(home / folder)
    on_disks.follow("Replace a disk that has died")
    on_disks.check(["bo"])


@pytest.mark.parametrize("is_corrupt", [False, True])
def test_a_lost_catalog_with_a_backup(on_disks, home, is_corrupt, longhold):
    lose_catalog(home)
    if is_corrupt:
        (home / "catalog.db").write_bytes(trees.noise(9000))
    assert "catalog restore" in longhold("ls", code=1).err
    on_disks.follow("Restore the catalog from a backup")
    on_disks.check(["bo"])


def test_a_lost_catalog_with_no_backup(on_disks, home):
    lose_catalog(home)
    Path("password.txt").write_text("a long password\n")
    on_disks.follow("Rebuild the catalog without a backup")
    on_disks.check(["ada"])


def test_an_old_catalog(on_disks, home, tree):
    lose_catalog(home)
    shutil.copy("last-week.db", home / "catalog.db")
    with Archive(home) as archive, pytest.raises(LongholdError, match="rebuild"):
        archive.put(tree, "refused")
    on_disks.follow("Update an old catalog")
    on_disks.check(["bo"])


def test_only_tape(on_tape, xrootd, home, tree, out):
    site, tape = on_tape
    lose_catalog(home)
    shutil.rmtree(home / "store")
    xrootd.take_offline(tape)
    site.follow("Recover from tape alone")
    assert trees.describe(out / "tree") == trees.describe(tree)
    site.check([])


def test_only_tar(on_tape, xrootd, tmp_path, tree):
    site, tape = on_tape
    variables = {"TAPE": xrootd.folder_of(tape), "STORE": tmp_path / "unpacked", "PATH": "/usr/bin:/bin"}
    site.follow("If the store is on tape", **variables)
    shown = site.follow("Unpack everything with tar", **variables)
    (bag,) = re.findall(r"(\w+)/bag-info.txt:Longhold-Label: photos", shown)
    found = trees.files_in(tmp_path / "bags" / bag / f"data{tree}")
    assert set(found.values()) == set(trees.files_in(tree).values())
    assert found["raw/deep/c.nc"] == trees.SAMPLE["raw"]["deep"]["c.nc"]
    site.follow("Restore the newest versions with Python", **variables)
    (restored,) = tmp_path.glob("restored/*/photos")
    assert trees.files_in(restored / tree.relative_to("/")) == trees.files_in(tree)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_one_version_with_standard_tools(on_disks, home, tmp_path, version):
    folder, expected = trees.build(tmp_path / "p", {"raw": {"a b": b"one", "c": b"two"}, "d": b"three"}), []
    with Archive(home) as archive:
        for change in ("true", "mv raw data && echo new >d", "rm data/a?b"):
            subprocess.run(change, shell=True, cwd=folder, check=True)
            archive.put(folder, "project", snapshot=True)
            expected.append(trees.files_in(folder))
        uid = archive.holding("project").uid
    variables = {"STORE": home / "store", "HOLDING": uid, "VERSION": str(version), "PATH": "/usr/bin:/bin"}
    on_disks.follow("Unpack everything with tar", **variables)
    on_disks.follow("Put one version together", **variables)
    assert trees.files_in(tmp_path / f"version{folder}") == expected[version - 1]


def test_two_histories(on_disks, home, tree, tmp_path):
    shutil.copytree(home, tmp_path / "backup", ignore=shutil.ignore_patterns("second"))
    with Archive(home) as archive:
        archive.put(tree, "before the restore")
        archive.migrate()
    (home / "second").rename(tmp_path / "disconnected")
    shutil.rmtree(home)
    shutil.copytree(tmp_path / "backup", home)
    with Archive(home) as archive:
        archive.put(tree, "after the restore")
    (tmp_path / "disconnected").rename(home / "second")
    on_disks.follow("Two histories")
    with Archive(home) as archive:
        for label in ("before the restore", "after the restore"):
            assert archive.diff(label, tree).safe
