"""`free` is the one command that deletes a user's own files."""

import mmap
import os
import random
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from longhold import LongholdError
from longhold.fs import removal
from longhold.fs.removal import FileRemoval
from tests.support import promises, trees
from tests.support.faults import TWO_STORES, rot
from tests.support.waiting import wait_for

B_DAT = trees.SAMPLE["raw"]["b.dat"]


def kept(archive, tree, **options):
    outcomes = archive.free("tree", tree, **options)
    return {os.path.relpath(one.path, bytes(tree)).decode(): one.reason for one in outcomes if one.reason}


@pytest.fixture
def stored(archive, tree):
    archive.put(tree)
    return archive


def test_it_asks_and_then_deletes_everything_that_is_archived(either, run, tree, out):
    run("put", tree)
    before = trees.describe(tree)
    assert "would delete 6 files" in run("free", "tree", tree, "--dry-run").out
    run("free", "tree", tree, stdin="n\n", code=1)
    assert "--yes" in run("free", "tree", tree, code=2).err
    assert trees.describe(tree) == before
    assert "Done: deleted 6 files" in run("free", "tree", tree, stdin="y\n").out
    assert not tree.exists()
    run("get", "tree", "--target", out)
    assert trees.describe(out / "tree") == before


def test_it_keeps_everything_else_and_says_why(either, run, tree, tmp_path):
    outside = trees.build(tmp_path / "outside", {"c.nc": trees.SAMPLE["raw"]["deep"]["c.nc"]})
    run("put", trees.build(tree, {".longholdignore": b"*.tmp", "x.tmp": b"ignored", "tagged": b""}))
    before = os.stat(tree / "notes.txt")
    (tree / "notes.txt").write_bytes(b"FIRST WORDS")
    os.utime(tree / "notes.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    (tree / "raw/deep").rename(tmp_path / "deep")
    (tree / "latest").unlink()
    trees.build(tree, {"latest": trees.Link("other"), "new-folder": {}, "raw/deep": trees.Link(str(outside))})
    os.setxattr(tree / "tagged", "user.remark", b"new")
    os.mkfifo(tree / "pipe")
    planned = run("free", "tree", tree, "--dry-run", "--json", code=3).json
    done = run("free", "tree", tree, "--yes", "--json", code=3).json
    assert done["items"] == planned["items"]
    left = {str(path.relative_to(tree)) for path in tree.rglob("*")}
    assert left == {
        ".longholdignore",
        "x.tmp",
        "tagged",
        "notes.txt",
        "latest",
        "new-folder",
        "pipe",
        "raw",
        "raw/deep",
    }
    assert {os.path.relpath(one["path"], tree) for one in done["items"] if one["reason"]} == left - {"raw"}
    assert (outside / "c.nc").exists()
    assert "Nothing was deleted" in run("free", "tree", tree, "--yes", code=1).out


def test_each_required_copy_is_read_back(open_archive, home, tree):
    archive = open_archive(TWO_STORES)
    archive.put(tree)
    assert "no good copy yet" in kept(archive, tree)["notes.txt"]
    assert len(trees.files_in(tree)) == 6
    archive.migrate()
    rot(home / "second", B_DAT)
    assert list(kept(archive, tree)) == ["raw/b.dat"]
    assert trees.files_in(tree) == {"raw/b.dat": B_DAT}


def test_a_copy_on_a_disk_in_a_drawer_does_not_count(stored, open_archive, home, tree):
    stored.add_store("usb", home / "usb", removable=True)
    stored.migrate()
    (home / "usb").rename(home / "drawer")
    archive = open_archive((home / "longhold.toml").read_text() + "[policy]\nmin_copies = 2\n")
    assert archive.diff("tree", tree).safe
    assert "cannot be read back" in kept(archive, tree)["notes.txt"]


def test_it_enters_no_mounted_folder_and_leaves_the_archive_alone(
    open_archive, tree, volume, tmp_path, closer
):
    trees.build(volume("tree/mounted", "1m"), {"file": b"on another disk"})
    (tree / "bound").mkdir()
    subprocess.run(
        ["mount", "--bind", trees.build(tmp_path / "source", {"f": b"f"}), tree / "bound"], check=True
    )
    closer.callback(subprocess.run, ["umount", "--lazy", tree / "bound"])
    archive = open_archive(home=tree / "home")
    archive.put(tree)
    assert kept(archive, tree).keys() == {"mounted", "bound", "home"}
    assert (tree / "mounted/file").exists()
    assert (tree / "bound/f").exists()
    assert archive.verify().state == "done"


def test_a_file_that_is_open_or_mapped_for_writing_stays(stored, tree):
    with (tree / "raw/b.dat").open("r+b") as file:
        mapped = mmap.mmap(file.fileno(), 0)
    with mapped, (tree / "notes.txt").open("ab"), (tree / "empty").open("rb"):
        assert kept(stored, tree).keys() == {"notes.txt", "raw/b.dat"}


def test_without_leases_a_recent_file_stays(archive, tree, monkeypatch):
    os.utime(tree / "notes.txt", (0, 0))
    archive.put(tree)
    monkeypatch.setattr(removal, "take_read_lease", lambda _: None)
    assert "last 10 minutes" in kept(archive, tree)["raw/b.dat"]
    assert not (tree / "notes.txt").exists()


def before(monkeypatch, step, action):
    real = getattr(FileRemoval, step)

    def hooked(self, *arguments):
        if self.path.endswith(b"/notes.txt"):
            action(self)
        real(self, *arguments)

    monkeypatch.setattr(FileRemoval, step, hooked)


@pytest.mark.parametrize("step", ["check", "set_aside", "delete"])
@pytest.mark.parametrize("how", ["replace", "rename", "append"])
def test_a_change_just_before_each_step_is_never_lost(stored, tree, monkeypatch, step, how):
    notes, writes = tree / "notes.txt", []

    def append(path):
        with open(path, "ab") as file:
            file.write(b" and new words")

    def change(one):
        now = tree / os.fsdecode(one.left_as or b"notes.txt")
        if how == "append":
            writes.append(pool.submit(append, now))
            wait_for(lambda: writes[0].done() or (one._file and not removal.has_lease(one._file.descriptor)))
        else:
            if how == "rename":
                now.rename(tree / "renamed")
            trees.build(tree, {"draft": b"first words and new words"}).joinpath("draft").replace(notes)

    with ThreadPoolExecutor() as pool:
        before(monkeypatch, step, change)
        list(stored.free("tree", tree))
    expected = {"notes.txt": b"first words and new words"} | (
        {"renamed": b"first words"} if how == "rename" else {}
    )
    assert trees.files_in(tree) == expected


@pytest.mark.parametrize("what", [["tree/notes.txt"], None])
def test_a_deletion_from_the_archive_meanwhile_keeps_the_file(stored, open_archive, tree, monkeypatch, what):
    before(monkeypatch, "set_aside", lambda _: open_archive().delete("tree", what))
    try:
        assert "deleted from the archive" in kept(stored, tree)["notes.txt"]
    except LongholdError:
        assert what is None
    assert (tree / "notes.txt").read_bytes() == b"first words"


def test_ctrl_c_puts_the_files_back(stored, tree, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    before(monkeypatch, "set_aside", interrupt)
    files = trees.files_in(tree)
    with pytest.raises(KeyboardInterrupt):
        list(stored.free("tree", tree))
    assert trees.files_in(tree) == files


def test_a_busy_writer_loses_nothing(archive, tmp_path):
    names = [f"{number:03}" for number in range(600)]
    tree = trees.build(tmp_path / "tree", {name: name.encode() for name in names} | {"stays": {}})
    archive.put(tree, exclude="stays")
    is_over, written = threading.Event(), {}

    def write():
        rng = random.Random(0)
        for number, name in enumerate(rng.sample(names, 500)):
            path, new = tree / name, b"new %d" % number
            if number % 3 == 0:
                with path.open("ab") as file:
                    file.write(new)
            elif number % 3 == 1:
                (draft := tree / "stays/draft").write_bytes(new)
                draft.replace(path)
            else:
                (tree / "stays/draft").write_bytes(new)
                (tree / "stays/draft").rename(tree / f"{name}.new")
                (tree / f"{name}.new").rename(path)
            written[name] = new
            if is_over.wait(0.002):
                return

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        wait_for(lambda: written)
        list(archive.free("tree", tree))
        is_over.set()
        writer.result()
    left = trees.files_in(tree)
    assert len(left) < 600
    for name, new in written.items():
        assert any(content.endswith(new) for path, content in left.items() if path.endswith(name)), name
    assert promises.files_of(archive, "tree") == {name: name.encode() for name in names}


def test_a_holding_of_someone_else_is_not_enough(site, remote_for, tree):
    site.start()
    remote_for(site.account("ada")).put(tree)
    with pytest.raises(LongholdError, match="belongs to ada"):
        remote_for(site.account("bob")).free("tree", tree)


def test_a_single_file_that_a_killed_run_has_set_aside_is_found(stored, tree):
    (tree / "notes.txt").rename(tree / ".longhold-free-0123abcd-notes.txt")
    assert [one.action for one in stored.free("tree", tree / "notes.txt")] == ["deleted"]
    assert not list(tree.glob("*notes.txt"))
