import os
import shutil
import socket

import pytest

from longhold.errors import Conflict, JobFailed, StoreError, UsageError
from longhold.fs.walk import ArchivePaths, Excludes, Walk
from tests.support import trees
from tests.support.backends import on_every_backend
from tests.support.faults import SMALL_PACKS, failing, on, pack_with, packs_in, records_in, rot
from tests.support.promises import check_round_trip, check_sound, findings, objects_in


def shown(archive, label="tree", version=None):
    listing = archive.entries(label, version=version)
    return sorted(os.fsdecode(os.path.relpath(entry.path, listing.version.base)) for entry in listing)


def test_the_totals_count_a_file_with_two_names_once_by_size(archive, tree):
    tally, version = archive.put(tree).tally, archive.holding("tree").newest
    for totals in (tally, version):
        assert (totals.files, totals.size, totals.links, totals.directories) == (6, 8711, 1, 4)


def test_putting_again_with_nothing_changed_writes_nothing(archive, home, tree):
    archive.put(tree)
    before = objects_in(home / "store")
    job = archive.put(tree)
    assert (job.state, job.version, job.tally.files, job.tally.unchanged) == ("done", 1, 0, 11)
    assert objects_in(home / "store") == before


@on_every_backend
def test_putting_again_stores_only_changes_and_keeps_the_old_version(archive, tree):
    archive.put(tree)
    first = trees.describe(tree)
    trees.build(tree, {"notes.txt": b"second words", "new": b"new"})
    job = archive.put(tree)
    assert (job.version, job.tally.files, job.tally.size) == (2, 2, 15)
    check_round_trip(archive, "tree", first, version=1)
    check_round_trip(archive, "tree", tree)
    check_sound(archive)


def test_a_change_that_keeps_size_and_mtime_is_seen(archive, tree):
    archive.put(tree)
    before = (tree / "notes.txt").stat()
    (tree / "notes.txt").write_bytes(b"FIRST WORDS")
    os.utime(tree / "notes.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert archive.put(tree).tally.files == 1
    check_round_trip(archive, "tree", tree)


@on_every_backend
def test_what_was_deleted_from_disk_stays_until_a_snapshot(archive, tree):
    archive.put(tree)
    shutil.rmtree(tree / "raw/deep")
    archive.put(tree)
    assert "tree/raw/deep/c.nc" in shown(archive)
    assert archive.put(tree, snapshot=True).tally.removed == 2
    check_round_trip(archive, "tree", tree)
    assert "tree/raw/deep/c.nc" in shown(archive, version=2)


def test_a_snapshot_keeps_what_was_excluded_or_lies_under_a_missing_root(archive, tree, tmp_path):
    other = trees.build(tmp_path / "mount", {"kept": b"x"})
    archive.put([tree, other], "both")
    before = shown(archive, "both")
    shutil.rmtree(other)
    assert archive.put([tree, other], "both", exclude="*.dat", snapshot=True).state == "partial"
    assert shown(archive, "both") == before


@on_every_backend
def test_files_and_directories_may_take_each_others_places(archive, tree):
    archive.put(tree)
    first = trees.describe(tree)
    shutil.rmtree(tree / "raw/deep")
    (tree / "notes.txt").unlink()
    trees.build(tree, {"raw/deep": trees.Link("elsewhere"), "notes.txt": {"page": b"1"}})
    archive.put(tree)
    check_round_trip(archive, "tree", tree)
    check_round_trip(archive, "tree", first, version=1)


@pytest.mark.parametrize(
    "loss", ["rot that verify found", "the pack is gone", "the pack is cut", "the record is gone"]
)
def test_a_put_stores_again_what_was_lost(open_archive, home, tree, loss):
    archive = open_archive(SMALL_PACKS)
    archive.put(tree)
    pack = pack_with(home / "store", b"first words")
    if loss == "rot that verify found":
        rot(home / "store", b"first words")
        archive.verify()
    elif loss == "the record is gone":
        records_in(home / "store")[0].unlink()
    else:
        pack.unlink()
        if loss == "the pack is cut":
            pack.write_bytes(b"cut")
    job = archive.put(tree)
    assert 1 <= job.tally.files <= 3
    check_round_trip(archive, "tree", tree)


def test_put_with_verify_also_reads_back_unchanged_files(archive, home, tree):
    archive.put(tree)
    rot(home / "store", b"first words")
    assert archive.put(tree, verify=True).tally.files == 1
    check_round_trip(archive, "tree", tree)


def test_a_missing_path_and_special_files_fail_alone(archive, tree):
    os.mkfifo(tree / "pipe")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("tree/socket")
    job = archive.put([tree, "typo"], "tree")
    assert (job.state, job.tally.files) == ("partial", 6)
    assert findings(archive, job) == [("missing", "typo"), ("special", "pipe"), ("special", "socket")]


def test_a_device_is_skipped(archive, tree, as_root):
    os.mknod(tree / "null", 0o020600, os.makedev(1, 3))
    assert findings(archive, archive.put(tree)) == [("special", "null")]


def test_a_put_that_stores_nothing_fails_and_makes_no_holding(archive):
    with pytest.raises(JobFailed, match="nothing was stored"):
        archive.put("typo")
    assert list(archive.holdings()) == []


@pytest.mark.parametrize("paths", [[], [""], ["a\0b"]])
def test_an_empty_argument_never_means_the_working_directory(archive, paths):
    with pytest.raises(UsageError):
        archive.put(paths)


def test_the_archives_own_home_is_left_out_with_a_note(open_archive, tree):
    archive = open_archive(home=tree / "archive")
    job = archive.put(tree)
    assert (job.state, findings(archive, job)) == ("done", [("own-home", "archive")])
    assert not [path for path in shown(archive) if "archive" in path]
    assert not archive.diff("tree", tree).safe


def test_links_that_lead_out_of_the_put_are_noted(archive, tree):
    trees.build(tree, {"out": trees.Link("../elsewhere"), "dangling": trees.Link("raw/none")})
    job = archive.put(tree)
    assert (job.state, findings(archive, job)) == ("done", [("link-outside", "out")])


def test_a_link_given_with_a_slash_is_followed(archive, tree, tmp_path):
    (tmp_path / "shortcut").symlink_to(tree)
    assert archive.put("shortcut", "link").tally.files == 0
    assert archive.put("shortcut/", "followed").tally.files == 6


def test_paths_given_twice_or_inside_each_other_are_stored_once(archive, tree):
    assert archive.put([tree / "raw", tree, "tree/../tree/notes.txt", "./tree"]).tally.files == 6
    check_round_trip(archive, "tree", tree)


def test_excludes(archive, tree):
    archive.put(tree, exclude=["*.dat", "deep/", "empty/", "./tree/latest"])
    assert shown(archive) == ["tree", "tree/empty", "tree/notes.txt", "tree/nothing-here", "tree/raw"]


def test_a_default_label_never_mixes_trees_from_two_places(archive, tree, tmp_path):
    archive.put(tree)
    with pytest.raises(Conflict, match="choose a different label"):
        archive.put(trees.build(tmp_path / "other/tree", {"f": b"x"}))


def test_packs_close_at_their_size_and_never_split_a_file(open_archive, home, tmp_path):
    archive = open_archive("[packs]\nmax_bytes = 1000")
    content = {"a": trees.noise(600), "b": trees.noise(300), "c": trees.noise(5000), "d": trees.noise(600)}
    archive.put(trees.build(tmp_path / "sized", content))
    packs = [entry.pack for entry in archive.entries("sized") if entry.kind == "file"]
    assert packs[0] == packs[1] < packs[2] < packs[3]
    assert len(packs_in(home / "store")) == 3


def test_a_dry_run_tells_what_a_put_then_does_and_writes_nothing(archive, home, tree):
    preview = archive.preview_put(tree)
    assert len(list(preview)) == 11
    assert not home.exists()
    tally = archive.put(tree).tally
    assert (preview.tally.files, preview.tally.size) == (tally.files, tally.size)


def test_a_resumed_put_never_changes_what_another_put_called_done(open_archive, tree, out):
    with pytest.raises(JobFailed):
        open_archive(SMALL_PACKS, on("write", failing(StoreError("broken"), 1, after=2))).put(tree)
    archive = open_archive()
    version = archive.put(tree / "notes.txt", "tree").version
    (tree / "notes.txt").write_bytes(b"junk")
    assert archive.put(tree).id == 1
    assert archive.get("tree", "notes.txt", target=out, version=version).state == "done"
    assert trees.files_in(out) == {"tree/notes.txt": b"first words"}


def test_a_path_that_appears_in_mid_put_is_never_restored_under_a_wrong_name(open_archive, tree, tmp_path):
    archive = open_archive()
    archive.put(tree / "raw/deep", "some")
    late = tmp_path / "z-late"
    paths = [tree / "raw/deep", *(tree / f"raw/none{number}" for number in range(2000)), late]
    job = open_archive(wrap_store=on("stat", late.touch)).put(paths, "some")
    assert ("changing", "z-late") in findings(archive, job)


def test_a_link_in_place_of_an_archived_directory_is_noted(archive, tree):
    archive.put(tree)
    shutil.rmtree(tree / "raw")
    (tree / "raw").symlink_to("empty")
    assert findings(archive, archive.put(tree)) == [("displaced", "raw")]


def test_findings_come_in_pages_however_many_paths_fail(tmp_path):
    walk = Walk(
        (b"/none/%d" % number for number in range(5000)), Excludes([]), ArchivePaths([], [tmp_path]).marks()
    )
    assert [len(findings) for _, findings in walk.pages()] == [2000, 2000, 1000]
