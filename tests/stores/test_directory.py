import os

import pytest

from longhold.errors import StoreUnavailable
from longhold.stores.directory import DirectoryStore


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
