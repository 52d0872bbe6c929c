import errno
import os
import random
import subprocess
import sys
from pathlib import Path

import h5py
import numpy
import pytest

from longhold import Archive
from tests.support import trees
from tests.support.commands import need
from tests.support.faults import TWO_STORES, pack_with, records_in
from tests.support.store_servers import toml
from tests.support.waiting import wait_for
from tests.support.web import ROLES

LARGE = trees.noise(13 * 2**20 + 5)


def error_of(action, *arguments):
    with pytest.raises(OSError) as raised:  # noqa: PT011
        action(*arguments)
    return raised.value.errno


def ruin(store, content):
    """Overwrite the second half of the content, which is more than the parity can heal."""
    pack, half = pack_with(store, content[:99]), len(content) // 2
    pack.chmod(0o600)
    with pack.open("r+b") as file:
        file.seek(pack.read_bytes().index(content[:99]) + half)
        file.write(bytes(half))


def test_diff_rsync_and_hdf5_see_the_tree_as_it_was_archived(either, mount, folder, tree, out):
    need("rsync", "diff")
    odd = {b"caf\xe9\n": b"latin", "third": trees.SameAs("raw/a.dat"), "large": LARGE, "run": b"#!/bin/sh\n"}
    trees.build(tree, odd | {"broken": trees.Link(b"/nowhere\xff"), "holes": b"start"})
    os.truncate(tree / "holes", 2**21)
    (tree / "run").chmod(0o4751 if isinstance(either, Archive) else 0o751)  # A server refuses this bit.
    for path in tree.rglob("*"):  # rsync does not set a time that is right to the second.
        os.utime(path, ns=(0, 10**18 + 7), follow_symlinks=False)
    os.utime(tree / "run", ns=(0, -1_500_000_001))
    os.setxattr(tree / "notes.txt", "user.colour", b"\0blue")
    with h5py.File(tree / "grid.h5", "w") as grid:
        grid.create_dataset("warmth", data=numpy.arange(2**20).reshape(1024, 1024), chunks=(64, 64))
    for path in (tree, tree / "grid.h5"):
        os.utime(path, ns=(0, 10**18))
    either.put(tree)
    problems, shown = mount(either), folder / "tree/latest/tree"

    assert trees.describe(shown) == trees.describe(tree)
    assert [(shown / name).stat().st_nlink for name in ("third", "large")] == [3, 1]
    subprocess.run(["diff", "-r", "--no-dereference", tree, shown], check=True)
    subprocess.run(["rsync", "-aHX", f"{folder}/tree/versions/1/", out], check=True)
    assert trees.describe(out / "tree") == trees.describe(tree)
    read_column = "import h5py, sys; print(h5py.File(sys.argv[1])['warmth'][:, 7].sum())"
    total = subprocess.check_output([sys.executable, "-c", read_column, shown / "grid.h5"])
    assert int(total) == sum(range(7, 2**20, 1024))
    with (shown / "large").open("rb", buffering=0) as file:
        for offset in (len(LARGE) - 3, len(LARGE) + 9, *random.Random(1).sample(range(len(LARGE)), 12)):
            assert os.pread(file.fileno(), 300_000, offset) == LARGE[offset : offset + 300_000]

    flags = os.ST_RDONLY | os.ST_NOSUID | os.ST_NODEV
    assert os.statvfs(folder).f_flag & flags == flags
    assert error_of((shown / "run").write_bytes, b"") == error_of((shown / "run").unlink) == errno.EROFS
    for absent in (
        "absent",
        "\udcff",
        "%~99",
        "tree/x",
        "tree/versions/2",
        "tree/versions/01",
        "tree/latest/x",
    ):
        assert error_of((folder / absent).stat) == errno.ENOENT
    assert problems == []


def test_a_folder_of_many_pages_is_listed_and_read_whole(archive, mount, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("longhold.mount.layout._PAGE", 100)
    files = {f"{number:03}": b"file %d" % number for number in range(400)}
    archive.put([trees.build(tmp_path / "a/b", files), trees.build(tmp_path / "c/d", {})], "many")
    mount(archive)
    shown = folder / "many/latest/a/b"  # The folder `a` was not archived itself.
    inode = (shown / "250").stat().st_ino
    assert {one.name: one.inode() for one in os.scandir(shown)}["250"] == inode
    descriptor = os.open(shown, os.O_RDONLY)
    assert os.listdir(descriptor) == os.listdir(descriptor) == list(files)  # This rewinds the folder.
    os.close(descriptor)
    assert trees.files_in(shown) == files
    assert (shown.parent.stat().st_mode, sorted(os.listdir(shown.parents[1]))) == (0o40755, ["a", "c"])


def test_every_label_and_owner_gets_a_folder(site, remote_for, mount, folder, tmp_path):
    site.start(("web", "index", "transfer-put"))
    ada, bob = (remote_for(site.account(name)) for name in ("ada", "bob"))
    names = {"10.1/a%2F": "10.1%2Fa%252F", "..": "%2E%2E", "x@bob": "x%40bob", "x": "x"}
    for label in (*names, "é" * 200):
        ada.put(trees.build(tmp_path / "tree", {"label": label.encode()}).joinpath("label"), label)
        (tmp_path / "tree/label").unlink()
    bob.put(trees.build(tmp_path / "tree", {"label": b"of bob"}) / "label", "x", owner="bob")
    names |= {"of bob": "x@bob", "é" * 200: f"{'é' * 115}%~{ada.holding('é' * 200).id}"}
    mount(ada)
    assert {label: (folder / name / "latest/label").read_text() for label, name in names.items()} == {
        label: label for label in names
    }
    assert sorted(os.listdir(folder)) == sorted(names.values())


def test_an_open_file_keeps_its_version_and_deletions_disappear(either, mount, folder, tmp_path):
    either.put(tree := trees.build(tmp_path / "tree", {"large": LARGE, "small": b"one"}))
    mount(either)
    shown = folder / "tree/latest/tree"
    with (shown / "large").open("rb") as file:
        start = file.read(99)
        (tree / "large").write_bytes(LARGE[::-1])
        either.put(tree)
        wait_for(lambda: os.readlink(shown.parent) == "versions/2")
        assert (shown / "large").read_bytes() == LARGE[::-1]
        assert start + file.read() == LARGE
    either.delete("tree", version=1)
    either.delete("tree", [tree / "small"])
    assert (os.listdir(folder / "tree/versions"), os.listdir(shown)) == (["2"], ["large"])
    either.delete("tree")
    assert os.listdir(folder) == []
    either.put(trees.build(tmp_path / "other/tree", {"small": b"two"}))
    wait_for(lambda: os.path.exists(folder / "tree/versions/1/tree/small"))
    assert (shown / "small").read_bytes() == b"two"


def test_latest_is_refused_if_the_catalog_is_behind_a_store(archive, mount, folder, home, tree):
    archive.put(tree)
    last = records_in(home / "store")[-1]
    last.with_stem(f"{int(last.stem) + 1:0{len(last.stem)}}").write_bytes(b"rotten")
    assert "the catalog is behind" in mount(archive)[0]
    assert error_of(os.listdir, folder / "tree/latest") == errno.EIO
    assert os.listdir(folder / "tree") == ["versions"]
    assert (folder / "tree/versions/1/tree/notes.txt").read_bytes() == b"first words"


def test_damage_gives_another_copy_or_an_error_but_no_wrong_byte(
    start_either, site, mount, folder, home, tmp_path
):
    home.mkdir()
    (home / "longhold.toml").write_text(TWO_STORES)
    archive, files = start_either(), {"large": LARGE, "small": trees.noise(2**21, 1)}
    for name, content in files.items():
        archive.put(trees.build(tmp_path / name, {"file": content}) / "file", name)
    site.archive.migrate()
    problems = mount(archive)
    for name, content in files.items():
        ruin(home / "store", content)
        assert (folder / name / "latest/file").read_bytes() == content
        ruin(home / "second", content)
        copied = subprocess.run(["cat", folder / name / "latest/file"], capture_output=True)
        assert os.strerror(errno.EIO) in copied.stderr.decode()
        assert content[: len(content) // 2].startswith(copied.stdout)
        assert any(f"cannot read {tmp_path / name}/file" in problem for problem in problems)


@pytest.mark.parametrize("way", ["home", "server"])
def test_only_opening_a_file_recalls_it_from_tape(way, site, remote_for, mount, folder, home, xrootd, tree):
    home.mkdir()
    tape, policy = xrootd.settings(), {"cache": ["disk"], "poll_seconds": 0.05}
    (home / "longhold.toml").write_text(
        toml(disk={"kind": "directory", "path": "store"}, tape=tape, policy=policy)
    )
    archive = site.start(ROLES).archive
    archive.put(tree)
    archive.migrate()
    archive.evict("tree")
    xrootd.take_offline(tape)
    problems = mount(archive if way == "home" else remote_for(site.account("ada", "admin")))

    assert b"notes.txt" in subprocess.check_output(["find", folder, "-ls"])
    assert (folder / "tree/latest/tree/empty").read_bytes() == b""
    assert [job for job in archive.jobs() if job.kind == "stage"] == []
    notes = folder / "tree/latest/tree/notes.txt"
    assert error_of(Path.read_bytes, notes) == errno.EAGAIN
    (recall,) = (job for job in archive.jobs() if job.kind == "stage")
    assert f"recalled from tape by job {recall.id}" in problems[0]
    archive.follow(recall.id)
    assert notes.read_bytes() == b"first words"
    archive.pause("retrieval")
    assert error_of(Path.read_bytes, notes) == errno.EAGAIN


def test_a_grantee_sees_only_the_shared_holding_while_the_grant_lasts(site, remote_for, mount, folder, tree):
    grantee = site.start(["web"]).account("bob", groups=["ocean"])
    for label in ("shared", "private"):
        site.archive.put(tree, label)
    site.archive.share("shared", user="bob")
    mount(remote_for(grantee))
    assert os.listdir(folder) == ["shared"]
    assert (folder / "shared/latest/tree/notes.txt").read_bytes() == b"first words"
    site.archive.unshare("shared")
    with pytest.raises(OSError, match=r"No such file|Input/output"):
        (folder / "shared/latest/tree/raw/b.dat").read_bytes()
