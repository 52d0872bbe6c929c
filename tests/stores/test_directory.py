import errno
import os
import runpy
import sys

import pytest

from longhold.errors import ObjectExists, StoreError, StoreUnavailable
from longhold.format import restore_script
from longhold.stores.directory import DirectoryStore
from tests.support import trees


def test_a_write_syncs_the_file_before_it_has_a_name_and_every_new_folder_after(tmp_path, monkeypatch):
    store = DirectoryStore("disk", tmp_path / "store")
    store.create()
    final, synced, sync = tmp_path / "store/packs/ab/x", [], os.fsync

    def spy(descriptor):
        synced.append((os.fstat(descriptor).st_ino, final.exists()))
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", spy)
    store.write("packs/ab/x", [b"data"], 4)
    file, *folders = (path.stat().st_ino for path in (final, *final.parents[:3]))
    assert synced[0] == (file, False)
    assert synced[-1] == (folders[0], True)
    assert set(folders) <= {inode for inode, _ in synced}
    assert final.stat().st_mode & 0o222 == 0


def test_an_empty_mount_point_is_down_and_is_not_written_to(tmp_path):
    (tmp_path / "mount").mkdir()
    with pytest.raises(StoreUnavailable, match="mounted"):
        DirectoryStore("nfs", tmp_path / "mount").write("a", [b"x"], 1)
    assert list((tmp_path / "mount").iterdir()) == []


@pytest.fixture
def store(tmp_path):
    store = DirectoryStore("disk", tmp_path / "store")
    store.create()
    store.write("packs/ab/x", [b"data"], 4)
    return store


def failing_with(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.mark.parametrize("name", ["packs", "packs/ab"])
def test_a_link_to_a_volume_that_is_not_mounted_is_an_outage(store, tmp_path, name):
    (store.root / name).rename(tmp_path / "away")
    (store.root / name).symlink_to(tmp_path / "volume")
    for call in (store.stat, store.read_all, store.delete, lambda _: list(store.list("packs"))):
        with pytest.raises(StoreUnavailable, match="Mount the volume"):
            call("packs/ab/x")
    (tmp_path / "away").rename(tmp_path / "volume")
    assert (store.read_all("packs/ab/x"), list(store.list("packs"))) == (b"data", [("packs/ab/x", 4)])


def test_a_folder_that_is_a_loop_of_links_is_not_an_empty_one(store):
    (store.root / "records").symlink_to("records")
    with pytest.raises(StoreUnavailable):
        list(store.list("records"))


@pytest.mark.parametrize("number", [errno.EACCES, errno.EIO, errno.ENOTDIR])
def test_a_folder_that_cannot_be_listed_is_not_an_empty_one(store, monkeypatch, number):
    scandir = os.scandir
    with monkeypatch.context() as patch:
        patch.setattr(
            os,
            "scandir",
            lambda path: (failing_with(number) if os.path.basename(path) == "ab" else scandir)(path),
        )
        with pytest.raises(StoreUnavailable):
            list(store.list("packs"))


def test_a_read_error_is_a_failed_medium_only_while_the_rest_of_the_disk_works(store, monkeypatch):
    for number, error in (
        (errno.EACCES, StoreUnavailable),
        (errno.ENOMEM, StoreUnavailable),
        (errno.EIO, StoreError),
    ):
        monkeypatch.setattr(os, "pread", failing_with(number))
        with pytest.raises(error):
            store.read_all("packs/ab/x")
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", failing_with(errno.EIO))
        with pytest.raises(StoreUnavailable):
            store.read_all("packs/ab/x")


def test_the_temporary_files_of_the_first_release_are_found(store):
    (store.root / ".incoming/packs+ab+y@0123456789abcdef").touch()
    assert list(store.unfinished()) == ["packs/ab/y"]
    store.delete("packs/ab/y")
    assert os.listdir(store.root / ".incoming") == []


def test_without_hard_links_a_key_is_still_written_once(store, monkeypatch):
    monkeypatch.setattr(os, "link", failing_with(errno.ENOSYS))
    store.write("a", [b"first"], 5)
    with pytest.raises(ObjectExists):
        store.write("a", [b"other"], 5)
    assert (store.read_all("a"), list(store.unfinished())) == (b"first", [])


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.EPERM])
def test_put_and_get_work_without_hard_links(open_archive, monkeypatch, out, number):
    tree = trees.build("data", {"file": trees.noise(2**20 + 5), "other": b"words"})
    (tree / "link").symlink_to("file")
    (tree / "file").chmod(0o440)
    os.utime(tree / "file", (5, 5))
    monkeypatch.setattr(os, "link", failing_with(number))
    archive = open_archive()
    archive.put(tree)
    assert archive.get("data", target=out).state == "done"
    assert trees.describe(out / "data") == trees.describe(tree)


def test_without_hard_links_each_name_of_a_file_is_restored_as_a_copy(archive, home, monkeypatch, out):
    tree = trees.build("data", {"first": b"words"})
    os.link(tree / "first", tree / "second")
    archive.put(tree)
    monkeypatch.setattr(os, "link", failing_with(errno.ENOSYS))
    archive.get("data", target=out)
    by_script = out.with_name("by-script")
    monkeypatch.setattr(sys, "argv", ["restore.py", str(home / "store"), str(by_script)])
    with pytest.raises(SystemExit) as end:
        runpy.run_path(restore_script.__file__, run_name="__main__")
    assert not end.value.code
    for top in (out, by_script):
        assert [file.read_bytes() for file in top.rglob("second")] == [b"words"]


def test_a_replace_that_another_overtakes_succeeds_only_if_both_have_the_same_content(tmp_path):
    store = DirectoryStore("disk", tmp_path / "store")
    store.create()

    def overtaken_by(content):
        yield b"ours"
        store.replace("records/x", [content], 9)

    store.replace("records/x", overtaken_by(b"ours"), 9)
    assert store.read_all("records/x") == b"ours"
    with pytest.raises(StoreUnavailable):
        store.replace("records/x", overtaken_by(b"theirs"), 9)
