import os

import pytest

from tests.support import trees
from tests.support.faults import on
from tests.support.promises import check_round_trip, check_sound, check_with_outside_tools, findings

SIZE = 4 * 2**20


def append(path):
    with path.open("ab") as file:
        file.write(b"more")


def shrink(path):
    os.truncate(path, path.stat().st_size - 1000)


def overwrite(path):
    with path.open("r+b") as file:
        file.write(os.urandom(16))


@pytest.fixture
def log(tree):
    return trees.build(tree, {"log": trees.noise(SIZE)}) / "log"


@pytest.mark.parametrize("change", [append, shrink, overwrite])
def test_a_file_that_keeps_changing_fails_alone(open_archive, home, tree, out, log, change):
    archive = open_archive(wrap_store=on("chunk", lambda: change(log)))
    job = archive.put(tree)
    assert (job.state, findings(archive, job)) == ("partial", [("changing", "log")])
    archive.get("tree", target=out)
    log.unlink()
    assert trees.files_in(out / "tree") == trees.files_in(tree)
    check_with_outside_tools(home / "store")
    check_sound(archive)


@pytest.mark.parametrize("change", [append, shrink, overwrite])
def test_a_file_that_changes_once_is_read_again(open_archive, tree, log, change):
    turns = iter([False, True])
    archive = open_archive(wrap_store=on("chunk", lambda: next(turns, False) and change(log)))
    job = archive.put(tree)
    assert (job.state, job.tally.packs) == ("done", 2)
    check_round_trip(archive, "tree", tree)


def test_what_takes_a_files_place_after_the_walk_is_stored_as_what_it_is(open_archive, tree, tmp_path):
    (tmp_path / "secret").write_bytes(b"not to be read")

    def swap():
        if not (tree / "notes.txt").is_symlink():
            for name in ("notes.txt", "empty", "raw/b.dat"):
                (tree / name).unlink()
            (tree / "notes.txt").symlink_to(tmp_path / "secret")
            os.mkfifo(tree / "empty")

    archive = open_archive(wrap_store=on("write", swap))
    assert findings(archive, archive.put(tree)) == [("missing", "b.dat"), ("special", "empty")]
    assert [entry.kind for entry in archive.entries("tree", "notes.txt")] == ["symlink"]
