import os

import pytest

from longhold.errors import JobFailed, NotFound, UsageError
from tests.support import trees
from tests.support.faults import Watched, failing, on
from tests.support.promises import findings
from tests.support.trees import Link, files_in


@pytest.fixture
def archive(archive, tree):
    archive.put(tree)
    return archive


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        (["tree/notes.txt"], ["notes.txt"]),
        (["{tree}/raw/deep/"], ["raw/deep/c.nc"]),
        (["*.dat"], ["raw/a.dat", "raw/b.dat", "twin.dat"]),
        (["deep"], ["raw/deep/c.nc"]),
        (["tree/raw", "*.nc", "tree/raw/a.dat"], ["raw/a.dat", "raw/b.dat", "raw/deep/c.nc"]),
        (["tree/twin.dat"], ["twin.dat"]),
    ],
)
def test_paths_and_patterns_pick_files_and_keep_their_places(archive, tree, out, wanted, expected):
    job = archive.get("tree", [pattern.format(tree=tree) for pattern in wanted], target=out)
    assert (job.state, job.tally.files) == ("done", len(expected))
    assert files_in(out / "tree") == {name: (tree / name).read_bytes() for name in expected}


def test_full_paths(archive, tree, out):
    archive.get("tree", target=out, full_paths=True)
    assert trees.describe(out / tree.relative_to("/")) == trees.describe(tree)


def test_several_trees_lie_as_under_their_common_parent(archive, tmp_path, out):
    trees.build(tmp_path / "x", {"a": {"one": {"f": b"1"}}, "b": {"two": b"2"}})
    archive.put(["x/a/one", "x/b/two"], "two")
    archive.get("two", target=out)
    assert files_in(out) == {"a/one/f": b"1", "b/two": b"2"}


def test_a_pattern_that_matches_nothing_fails_alone(archive, out):
    job = archive.get("tree", ["*.nc", "*.typo"], target=out)
    assert (job.state, job.tally.files, findings(archive, job)) == ("partial", 1, [("no-match", "*.typo")])
    with pytest.raises(NotFound, match="no file or folder matches"):
        archive.get("tree", "*.typo", target=out)


def test_a_name_typed_in_another_normal_form_is_found_with_a_note(archive, tmp_path, out):
    archive.put(trees.build(tmp_path / "mac", {"Cafe\u0301": b"decomposed"}))
    job = archive.get("mac", "mac/Caf\u00e9", target=out)
    assert [code for code, _ in findings(archive, job)] == ["normalised"]
    assert files_in(out) == {"mac/Cafe\u0301": b"decomposed"}


def test_one_file_is_one_ranged_read(archive, open_archive, out):
    sizes = []

    class Measured(Watched):
        def read(self, key, offset=0, size=None):
            sizes.extend([size] * key.startswith("packs/"))
            return super().read(key, offset, size)

    open_archive(wrap_store=lambda store: Measured(store, lambda *_: None)).get("tree", "b.dat", target=out)
    assert sizes == [5000]


def test_nothing_is_overwritten_and_an_identical_file_counts_as_delivered(archive, out):
    trees.build(out, {"tree": {"notes.txt": b"first words", "empty": b"mine", "latest": Link("mine")}})
    job = archive.get("tree", target=out)
    assert findings(archive, job) == [("exists", "empty"), ("exists", "latest")]
    assert (job.state, job.tally.unchanged) == ("partial", 1)
    assert ((out / "tree/empty").read_bytes(), os.readlink(out / "tree/latest")) == (b"mine", "mine")


def test_overwrite_replaces_files_and_links_but_never_a_directory(archive, tree, out):
    trees.build(out, {"tree": {"notes.txt": {"mine": b"x"}, "empty": b"mine", "latest": b"x", "raw": b"x"}})
    job = archive.get("tree", target=out, overwrite=True)
    assert findings(archive, job) == [("exists", "notes.txt")]
    expected = {name: content for name, content in files_in(tree).items() if name != "notes.txt"}
    assert files_in(out / "tree") == expected | {"notes.txt/mine": b"x"}


def test_getting_again_changes_nothing(archive, out):
    archive.get("tree", target=out)
    before = trees.describe(out)
    job = archive.get("tree", target=out)
    assert (job.state, job.tally.files, job.tally.unchanged) == ("done", 0, 7)
    assert trees.describe(out) == before


@pytest.mark.parametrize("overwrite", [False, True])
def test_no_link_in_the_target_leads_a_write_outside(archive, tmp_path, out, overwrite):
    outside = trees.build(tmp_path / "outside", {"file": b"mine", "hard": b"mine too"})
    trees.build(out, {"tree": {"raw": Link(str(outside)), "notes.txt": Link(str(outside / "file"))}})
    os.link(outside / "hard", out / "tree/empty")
    before = trees.describe(outside)
    assert archive.get("tree", target=out, overwrite=overwrite).state == ("done" if overwrite else "partial")
    assert trees.describe(outside) == before


def test_a_link_restored_from_one_version_is_not_followed_for_another(archive, tmp_path, out):
    outside = trees.build(tmp_path / "outside", {})
    source = trees.build(tmp_path / "source", {"way": Link(str(outside))})
    archive.put(source)
    (source / "way").unlink()
    archive.put(trees.build(source, {"way": {"file": b"x"}}))
    archive.get("source", target=out, version=1)
    with pytest.raises(JobFailed):
        archive.get("source", target=out, version=2)
    assert list(outside.iterdir()) == []


def test_a_directory_swapped_for_a_link_in_mid_get_is_not_followed(archive, open_archive, tmp_path, out):
    outside = trees.build(tmp_path / "outside", {})

    def swap():
        if not (out / "moved").exists():
            (out / "tree").rename(out / "moved")
            (out / "tree").symlink_to(outside)

    open_archive(wrap_store=on("read", swap)).get("tree", target=out)
    assert list(outside.iterdir()) == []


@pytest.mark.parametrize("mode", [0o700, 0o751])
def test_a_directory_that_was_there_keeps_its_mode(archive, tree, out, mode):
    (out / "tree/raw").mkdir(parents=True)
    for folder in (out, out / "tree/raw"):
        folder.chmod(mode)
    archive.get("tree", target=out, overwrite=True)
    assert [folder.stat().st_mode & 0o7777 for folder in (out, out / "tree/raw")] == [mode, mode]
    assert (out / "tree/raw").stat().st_mtime_ns != (tree / "raw").stat().st_mtime_ns


def test_the_store_is_no_target(archive, home):
    with pytest.raises(UsageError, match="stores"):
        archive.get("tree", target=home / "store/packs")


def test_a_missing_version_names_the_newest(archive, out):
    with pytest.raises(NotFound, match="newest version is 1"):
        archive.get("tree", target=out, version=2)


def test_a_dry_run_says_what_would_happen_and_writes_nothing(archive, out):
    trees.build(out, {"tree": {"notes.txt": b"first words", "empty": b"mine"}})
    before = trees.describe(out)
    actions = {
        os.path.basename(place): action for _, place, action in archive.preview_get("tree", target=out)
    }
    assert (actions[b"notes.txt"], actions[b"empty"], actions[b"c.nc"]) == ("present", "conflict", "restore")
    assert trees.describe(out) == before


def test_another_get_finishes_the_directories_of_one_that_was_cut_short(archive, open_archive, tree, out):
    with pytest.raises(KeyboardInterrupt):
        open_archive(wrap_store=on("read", failing(KeyboardInterrupt(), 1))).get("tree", target=out)
    archive.get("tree", target=out, overwrite=True)
    assert trees.describe(out / "tree") == trees.describe(tree)
