import os
import shutil

import pytest

from longhold.errors import JobFailed, StoreError
from tests.support import trees
from tests.support.faults import SMALL_PACKS, TWO_STORES, failing, flip_at, on, packs_in, records_in, rot


def differences(archive, path, **options):
    comparison = archive.diff("tree", path, **options)
    found = sorted(
        (difference.state, os.path.basename(difference.path).decode()) for difference in comparison
    )
    return comparison.safe, found


def test_yes_by_content_whatever_the_times_say(archive, tree):
    archive.put(tree)
    os.utime(tree / "notes.txt", (0, 0))
    (tree / "empty").unlink()
    assert differences(archive, tree) == (True, [("only-archived", "empty")])
    assert differences(archive, tree / "raw") == (True, [])
    assert differences(archive, tree / "notes.txt") == (True, [])


def test_no_for_anything_that_would_be_lost(archive, tree):
    archive.put(tree)
    before = (tree / "notes.txt").stat()
    (tree / "latest").unlink()
    trees.build(
        tree, {"notes.txt": b"FIRST WORDS", "latest": trees.Link("raw"), "new": b"", "new-folder": {}}
    )
    os.utime(tree / "notes.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    expected = [("changed", "latest"), ("changed", "notes.txt"), ("new", "new"), ("new", "new-folder")]
    assert differences(archive, tree) == (False, expected)


def test_a_tree_that_was_moved_or_restored_elsewhere_is_recognised(archive, tree, tmp_path, out):
    archive.put(tree)
    archive.get("tree", target=out)
    shutil.move(tree, tmp_path / "renamed")
    for path in (out / "tree", tmp_path / "renamed"):
        assert differences(archive, path) == (True, [])


def test_no_until_every_copy_of_the_policy_exists(open_archive, tree):
    archive = open_archive(TWO_STORES)
    archive.put(tree)
    comparison = archive.diff("tree", tree)
    assert "longhold migrate" in next(iter(comparison)).reason
    assert not comparison.safe
    archive.migrate()
    assert differences(archive, tree) == (True, [])


def test_no_for_rot_that_nobody_has_seen_yet(archive, home, tree):
    archive.put(tree)
    rot(home / "store", b"first words")
    assert differences(archive, tree) == (False, [("unsafe", "notes.txt")])


def test_no_for_a_rotten_index_since_the_store_alone_could_not_name_the_files(archive, home, tree):
    archive.put(tree)
    (pack,) = packs_in(home / "store")
    flip_at(pack, pack.read_bytes().index(b'"kind"'))
    assert not archive.diff("tree", tree).safe


@pytest.mark.parametrize("lost", [packs_in, records_in])
@pytest.mark.parametrize("read_back", [True, False])
def test_no_when_the_store_has_lost_an_object(archive, home, tree, lost, read_back):
    archive.put(tree)
    lost(home / "store")[0].unlink()
    assert not archive.diff("tree", tree, read_back=read_back).safe


def test_no_for_a_put_that_has_not_finished(open_archive, tree):
    archive = open_archive(SMALL_PACKS, on("write", failing(StoreError("broken"), 1, after=1)))
    with pytest.raises(JobFailed):
        archive.put(tree)
    assert differences(archive, tree / "empty") == (False, [("unsafe", "empty")])


def test_no_for_a_tree_that_holds_the_archive_whatever_is_excluded(open_archive, tree):
    archive = open_archive(home=tree / ".local/archive")
    archive.put(tree, exclude=".*")
    assert differences(archive, tree, exclude=".*") == (False, [("unsafe", "archive")])


def test_no_for_extended_attributes_that_are_not_archived(archive, tree):
    archive.put(tree)
    for name in ("empty", "raw"):
        os.setxattr(tree / name, "user.note", b"added")
    assert differences(archive, tree) == (False, [("changed", "empty"), ("changed", "raw")])
