"""A folder that is put from a new place."""

import os
import shutil

import pytest

from longhold import LongholdError
from tests.support import promises, trees
from tests.support.faults import packs_in, rot, unprotect

B_DAT = trees.SAMPLE["raw"]["b.dat"]


@pytest.fixture
def old(tmp_path):
    return trees.build(tmp_path / "old/proj", trees.SAMPLE)


@pytest.fixture
def new(old, tmp_path):
    (tmp_path / "new").mkdir()
    return tmp_path / "new/proj"


def paths_of(archive, **options):
    return sorted(os.fsdecode(entry.path) for entry in archive.entries("proj", **options))


def test_a_move_stops_the_put_until_the_user_chooses(either, run, old, new, out):
    run("put", old)
    first = trees.describe(old)
    shutil.copytree(old, new, symlinks=True)
    (new / "notes.txt").write_bytes(b"second words")
    for options in ([], ["-l", "proj"], ["-l", "proj", "--dry-run"]):
        refusal = run("put", new, *options, code=1).err
        assert "--moved-from" in refusal
        assert "--keep-both" in refusal
    assert len(list(either.versions("proj"))) == 1

    tally = run("put", new, "--moved-from", old, "--json").json["tally"]
    assert (tally["size"] - tally["reused_size"], tally["removed"]) == (len(b"second words"), 0)
    for number, expected in enumerate([first, trees.describe(new)], 1):
        either.get("proj", target=out / str(number), version=number)
        assert trees.describe(out / str(number) / "proj") == expected
    os.chdir(old.parent)
    assert run("cat", "proj", "proj/notes.txt").out == "second words"
    for options in ([], ["--moved-from", old]):  # A script may keep the option.
        assert "nothing new" in run("put", new, *options).out


def test_what_is_only_in_the_archive_moves_along(start_either, old, new, out):
    either = start_either(packs__max_entries=3)
    trees.build(
        old, {"was-a-folder": {"inside": b"inside"}, "nothing": b"", "also-nothing": trees.SameAs("nothing")}
    )
    either.put(old)
    expected = trees.describe(old)
    trees.build(new, {"notes.txt": b"first words", "was-a-folder": b"file"})
    assert either.put(new, moved_from=old).state == "done"
    either.get("proj", target=out)
    restored = trees.describe(out / "proj")
    for path in (b".", b"./notes.txt", b"./was-a-folder"):
        del restored[path], expected[path]
    del expected[b"./was-a-folder/inside"]
    assert restored == expected


def test_a_move_survives_a_rebuild_and_a_purge_of_the_older_version(open_archive, old, new, home, out):
    archive = open_archive("[deletion]\ngrace_days = 0\n")
    archive.put(old, note="a secret remark")
    old.rename(new)
    expected = trees.files_in(new)
    (new / "raw/b.dat").unlink()
    archive.put(new, moved_from=old, note="on the new laptop")
    promises.check_sound(archive)
    assert promises.restore_without_longhold(home / "store", out).returncode == 0
    assert [trees.files_in(f"{top}{new}") for top in out.glob("OUT/*/proj")] == [expected]
    archive.delete("proj", version=1)
    archive.purge()
    promises.check_sound(archive)
    assert promises.files_of(archive, "proj") == expected
    assert [version.note for version in archive.versions("proj")] == ["on the new laptop"]
    assert b"a secret remark" not in promises.bytes_in(home / "store")


def test_a_snapshot_brings_only_what_is_on_disk(archive, old, new):
    archive.put(old)
    archive.put(trees.build(new, {"only": b"this"}), moved_from=old, snapshot=True)
    assert paths_of(archive) == [str(new), str(new / "only")]


def test_a_file_that_cannot_be_brought_along_keeps_the_old_place_in_the_version(archive, home, old, new):
    archive.put(old)
    unprotect(packs_in(home / "store")[0])
    rot(home / "store", B_DAT)
    with pytest.raises(LongholdError, match="the move was not finished"):
        archive.put(trees.build(new, {"only": b"this"}), moved_from=old)
    assert str(old / "raw/b.dat") in paths_of(archive)


@pytest.mark.parametrize("typed", ["proj/raw/b.dat", "b.dat", "*.dat", "./new"])
def test_a_deletion_reaches_the_versions_before_the_move(open_archive, home, old, new, typed):
    archive = open_archive("[deletion]\ngrace_days = 0\n")
    archive.put(old)
    archive.put(old.rename(new), moved_from=old)
    archive.delete("proj", [typed])
    archive.purge()
    assert B_DAT not in promises.bytes_in(home / "store")
    promises.check_sound(archive)


@pytest.mark.parametrize(
    ("put", "was"), [("new/renamed", "old/proj"), ("new/proj/raw", "old/proj/raw"), ("new", "old")]
)
def test_a_renamed_folder_a_part_and_a_parent_are_recognised(archive, old, tmp_path, put, was):
    archive.put(old)
    shutil.copytree(old, tmp_path / ("new/renamed" if "renamed" in put else "new/proj"), symlinks=True)
    with pytest.raises(LongholdError, match=f"--moved-from {tmp_path / was}`"):
        archive.put(put, "proj")
    archive.put(put, "proj", moved_from=was)
    assert not [path for path in paths_of(archive) if path.startswith(str(tmp_path / was))]


def test_another_run_with_the_same_names_and_sizes_is_no_move(archive, tmp_path):
    for run in ("run1", "run2"):
        files = {
            "small": trees.noise(100, run),
            "large": trees.noise(2**21, run),
            "also": trees.noise(9, run),
        }
        archive.put(trees.build(tmp_path / run, files | {"settings": b"equal"}), "runs")
    assert archive.holding("runs").newest.files == 8


@pytest.mark.parametrize(
    ("was", "label", "cause"),
    [
        ("nowhere", "proj", "does not have"),
        (".", "proj", "contains the other"),
        ("old/proj", "b", "no holding"),
    ],
)
def test_a_wrong_old_place_changes_nothing(either, old, new, was, label, cause):
    either.put(old)
    with pytest.raises(LongholdError, match=cause):
        either.put(old.rename(new), label, moved_from=was)
    assert [(holding.label, holding.newest.number) for holding in either.holdings()] == [("proj", 1)]


def test_the_options_that_a_refusal_gives_keep_both_folders(either, run, old, new):
    run("put", old)
    shutil.copytree(old, new, symlinks=True)
    run("put", new, *run("put", new, code=1).err.split("`")[-2].split())
    assert {os.fspath(folder / "notes.txt") for folder in (old, new)} <= set(paths_of(either))


def test_a_path_that_fits_two_trees_is_refused(either, run, old, new, out):
    run("put", old)
    shutil.copytree(old, new, symlinks=True)
    run(
        "put",
        new,
        *trees.build(old.parent, {f"a{n}": b"" for n in range(30)}).glob("a*"),
        "-l",
        "proj",
        "--keep-both",
    )
    for folder in (old.parent, old.parents[1]):
        os.chdir(folder)
        for command in (["get", "--target", out], ["cat"], ["history"], ["ls"], ["rm", "--yes"]):
            assert "could mean" in run(*command, "proj", "proj/notes.txt", code=2).err
    assert "several files" in run("cat", "proj", "b.dat", code=2).err
    assert run("cat", "proj", new / "notes.txt").out == "first words"


def test_no_deletion_takes_only_half_of_a_move_or_an_unrelated_file(archive, old, new):
    archive.put(old)
    archive.put(old.rename(new), moved_from=old)
    with pytest.raises(LongholdError, match="Give the new path"):
        archive.delete("proj", [old / "notes.txt"])
    archive.put(trees.build(old / "raw", {"unrelated": b"1"}) / "unrelated", "proj")
    with pytest.raises(LongholdError, match="records that the folder has moved"):
        archive.delete("proj", version=2)
    archive.delete("proj", [new / "raw"])
    assert str(old / "raw/unrelated") in paths_of(archive)


def test_a_file_that_cannot_be_stored_from_the_new_place_keeps_its_archived_state(open_archive, old, new):
    open_archive().put(old)
    (old.rename(new) / "notes.txt").write_bytes(bytes(9999))
    archive = open_archive("[put]\nmax_file_bytes = 6000\n")
    assert archive.put(new, moved_from=old).state == "partial"
    assert b"".join(archive.read("proj", new / "notes.txt")) == b"first words"


def test_a_mistaken_move_is_refused(archive, old, new):
    archive.put(old)
    old.rename(new)
    for paths, cause in (([new / "raw"], "and not like"), ([new / "raw", new / "notes.txt"], "exactly one")):
        with pytest.raises(LongholdError, match=cause):
            archive.put(paths, moved_from=old)
    assert archive.holding("proj").newest.number == 1
