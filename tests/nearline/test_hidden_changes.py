"""A file whose content changes while its size and times stay the same is still stored again."""

import mmap
import os
from contextlib import contextmanager

import pytest

from tests.support import trees


@pytest.fixture
def tree(site):
    return trees.build(site.root / "tree", {"grid": b"." * 8192, "twin": trees.SameAs("grid"), "other": b"1"})


@contextmanager
def mapped(path):
    """Map a file and dirty its page, so that a second write does not change the file's times."""
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as view:
        view[0:1] = b"A"
        yield view


@pytest.fixture
def unnoticed(either, tree):
    """Hide from the put that the file is mapped, as when the writer is on another machine."""
    with mapped(tree / "grid") as view, pytest.MonkeyPatch.context() as patch:
        patch.setattr("longhold.fs.reading.may_change_unnoticed", lambda _: False)
        either.put(tree)
        before = os.stat(tree / "grid").st_ctime_ns
        view[1:2] = b"B"
    if os.stat(tree / "grid").st_ctime_ns != before:
        pytest.skip("the page was written to disk between the two writes")
    assert either.put(tree).tally.files == 0
    return either


def stored(archive):
    return {b"".join(archive.read("tree", f"tree/{name}"))[:2] for name in ("grid", "twin")}


def test_a_file_that_was_mapped_during_a_put_is_read_again_by_the_next(either, tree):
    with mapped(tree / "grid") as view:
        either.put(tree)
        assert either.put(tree).tally.files == 0
        view[1:2] = b"B"
    either.put(tree)
    assert stored(either) == {b"AB"}


def test_a_put_stores_what_a_diff_has_found_changed(unnoticed, tree):
    assert not unnoticed.diff("tree", tree / "grid", read_back=False).safe
    assert unnoticed.put(tree).tally.files == 2
    assert stored(unnoticed) == {b"AB"}
    assert unnoticed.diff("tree", tree).safe
    assert unnoticed.put(tree).tally.files == 0


def test_rehash_stores_only_what_has_other_content(unnoticed, run, tree):
    assert run("put", tree, "--rehash", "--dry-run", "--json").json["tally"]["files"] == 2
    assert run("put", tree, "--rehash", "--json").json["tally"]["files"] == 2
    assert stored(unnoticed) == {b"AB"}
    run("put", tree, "--rehash")
    assert unnoticed.holding("tree").newest.number == 2


@pytest.mark.parametrize("start_either", ["server"], indirect=True)
def test_a_queued_put_takes_rehash(unnoticed, tree):
    unnoticed.follow(unnoticed.put(tree, rehash=True, queue=True).id)
    assert stored(unnoticed) == {b"AB"}


def test_a_rebuild_remembers_that_a_mapped_file_must_be_read_again(archive, tree):
    with mapped(tree / "grid") as view:
        archive.put(tree)
        view[1:2] = b"B"
    archive.rebuild()
    archive.put(tree)
    assert stored(archive) == {b"AB"}
