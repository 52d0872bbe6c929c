"""File permissions, as they affect a user who is not root."""

import os

from tests.support import trees


def test_unreadable_paths_fail_alone_and_a_retry_stores_them(longhold, tree, out):
    for name in ("notes.txt", "raw/deep"):
        (tree / name).chmod(0)
    result = longhold.as_user("put", tree, code=3)
    assert f"failed: {tree}/notes.txt: permission denied" in result.err
    assert f"failed: {tree}/raw/deep: permission denied" in result.err
    assert result.out.startswith("Done in part: stored 4 files")
    assert "No, do not delete" in longhold.as_user("diff", "tree", tree, code=1).out
    for name in ("notes.txt", "raw/deep"):
        (tree / name).chmod(0o700)
    longhold.as_user("retry", 1)
    longhold.as_user("get", "tree", "--target", out)
    assert trees.describe(out / "tree") == trees.describe(tree)


def test_read_only_files_and_directories_come_back(longhold, tree, out):
    os.setxattr(tree / "raw/a.dat", "user.note", b"kept")
    for name, mode in (("raw/a.dat", 0o400), ("raw/deep", 0o500), ("raw", 0o555)):
        (tree / name).chmod(mode)
    longhold.as_user("put", tree)
    longhold.as_user("get", "tree", "--target", out)
    assert trees.describe(out / "tree") == trees.describe(tree)


def test_a_second_get_writes_into_folders_that_the_first_made_read_only(longhold, archive, tree, out):
    for name, mode in (("raw/deep", 0o500), ("raw", 0o555), (".", 0o550)):
        (tree / name).chmod(mode)
    archive.put(tree)
    longhold.as_user("get", "tree", "tree/raw/deep/c.nc", "--target", out)
    (out / "tree/raw/deep/c.nc").write_bytes(b"edited")
    longhold.as_user("get", "tree", "--target", out, "--overwrite")
    assert trees.files_in(out / "tree") == trees.files_in(tree)
    modes = [(out / "tree" / name).stat().st_mode & 0o7777 for name in ("raw/deep", "raw", ".")]
    assert modes == [0o500, 0o555, 0o550]


def test_a_remote_get_writes_into_a_read_only_folder_too(site, longhold, tree, out, monkeypatch):
    monkeypatch.setenv(
        "LONGHOLD_TOKEN", site.start(["web", "index", "transfer-get"]).account("ada", "admin").token
    )
    monkeypatch.setenv("LONGHOLD_URL", site.url)
    (tree / "raw").chmod(0o555)
    site.archive.put(tree)
    longhold.home = None
    longhold("get", "tree", "tree/raw/a.dat", "--target", out)
    longhold.as_user("get", "tree", "tree/raw/b.dat", "--target", out)
    assert sorted(os.listdir(out / "tree/raw")) == ["a.dat", "b.dat"]
    assert (out / "tree/raw").stat().st_mode & 0o7777 == 0o555


def test_a_file_never_becomes_setuid_for_another_user(longhold, tree, out, as_root):
    os.chown(tree / "notes.txt", 4321, 4321)
    (tree / "notes.txt").chmod(0o6755)
    longhold("put", tree / "notes.txt")
    longhold.as_user("get", "notes.txt", "--target", out)
    assert (out / "notes.txt").stat().st_mode & 0o7777 == 0o755


def test_what_is_archived_is_private_even_in_folders_that_are_not(archive, home, tree):
    (home / "store").mkdir(0o755, parents=True)
    archive.put(tree)
    for name in ("catalog.db", "catalog.db-wal", "store/packs", "store/records", "store/.incoming"):
        assert (home / name).stat().st_mode & 0o077 == 0
