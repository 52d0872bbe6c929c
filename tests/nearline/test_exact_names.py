"""An argument that is exactly the name of an entry means that entry, and is not a pattern."""

import os
from pathlib import Path

import fsspec
import pytest

from longhold.errors import NotFound, UsageError
from tests.support import trees

FILES = {
    "f [1].txt": b"meant",
    "f 1.txt": b"neighbour",
    "what?": b"?",
    "whats": b"s",
    "d [1]": {"inner": b"meant"},
    "d 1": {"inner": b"neighbour"},
}


@pytest.fixture
def tree(tmp_path):
    return trees.build(tmp_path / "tree", FILES)


def names(entries):
    return {os.fsdecode(entry.path).partition("/tree/")[2] for entry in entries if entry.has_content}


def test_every_reader_and_rm_take_a_name_as_a_name(either, tree):
    either.put(tree)
    for name, meant in (("f [1].txt", "f [1].txt"), ("what?", "what?"), ("d [1]", "d [1]/inner")):
        for spelling in (name, f"tree/{name}", f"{tree}/{name}"):
            assert names(either.entries("tree", spelling)) == {meant}
            assert either.preview_delete("tree", [spelling]).paths == [bytes(tree / name)]
            for label in ("tree", None):
                assert [match.entry.path for match in either.find(spelling, label=label)] == [
                    bytes(tree / name)
                ]
    either.get("tree", ["f [1].txt", "d [1]"], target="out")
    assert set(trees.files_in("out/tree")) == {"f [1].txt", "d [1]/inner"}


def test_what_is_no_name_is_still_a_pattern(archive, tree):
    archive.put(tree)
    assert names(archive.entries("tree", "f [12].txt")) == {"f 1.txt"}
    assert names(match.entry for match in archive.find("what*")) == {"what?", "whats"}
    assert archive.preview_delete("tree", ["*.txt"]).files == 2


def test_a_pattern_in_a_folder_with_such_a_name_stays_in_that_folder(archive, tree):
    archive.put(tree)
    for pattern in ("d [1]/*", "tree/d [1]/in*", f"{tree}/d [1]/**"):
        assert names(archive.entries("tree", pattern)) == {"d [1]/inner"}
        assert archive.preview_delete("tree", [pattern]).paths == [bytes(tree / "d [1]/inner")]
    assert names(archive.entries("tree", "d [12]/*")) == {"d 1/inner"}


def test_a_repeated_rm_never_treats_the_deleted_name_as_a_pattern(start_either, site, run, tree):
    (archive := start_either(deletion__grace_days=0)).put(tree)
    run("rm", "tree", "f [1].txt", "--yes")
    for _ in ("before the purge", "after the purge"):
        for spelling in ("f [1].txt", "tree/f [1].txt"):
            assert "deleted earlier" in run("rm", "tree", spelling, "--yes", code=1).err
            with pytest.raises(NotFound, match="exact name"):
                archive.entries("tree", spelling)
        site.archive.purge()
    assert names(archive.entries("tree", "*.txt")) == {"f 1.txt"}


def test_a_name_of_another_version_is_no_pattern(archive, tree):
    archive.put(tree)
    (tree / "f [1].txt").unlink()
    archive.put(tree, snapshot=True)
    with pytest.raises(NotFound, match="exact name"):
        archive.get("tree", "f [1].txt", target="out")
    assert archive.delete("tree", ["f [1].txt"]).paths == [bytes(tree / "f [1].txt")]


def test_rm_asks_for_the_path_of_a_name_that_several_folders_have(archive, tmp_path):
    archive.put(trees.build(tmp_path / "tree", {"a": {"x[1]": b"1", "x1": b""}, "b": {"x[1]": b"2"}}))
    with pytest.raises(UsageError, match="Give more of the path"):
        archive.delete("tree", ["x[1]"])
    assert archive.delete("tree", ["tree/a/x[1]"]).files == 1


def test_a_deleted_file_with_the_name_of_a_pattern_does_not_spoil_find(archive, tree):
    archive.put(trees.build(tree, {"*.txt": b"made by a typo"}))
    assert archive.delete("tree", ["*.txt"]).files == 1
    assert names(match.entry for match in archive.find("*.txt")) == {"f [1].txt", "f 1.txt"}


def test_fsspec_takes_a_name_as_a_name(either, tree):
    either.put(tree)
    files = fsspec.filesystem("longhold")
    assert files.cat("tree/f [1].txt") == b"meant"
    assert files.glob("tree/what?") == ["tree/what?"]
    assert files.glob("tree/tree/f [12].txt") == ["tree/tree/f 1.txt"]
    with fsspec.open("longhold://tree/f [1].txt") as file:
        assert file.read() == b"meant"
    Path("out").mkdir()
    files.get("tree/f [1].txt", "out/renamed")
    files.get("tree/f [1].txt", "out")
    files.get("tree/d [1]", "out", recursive=True)
    assert trees.files_in("out") == dict.fromkeys(("renamed", "f [1].txt", "d [1]/inner"), b"meant")
