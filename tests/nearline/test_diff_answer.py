"""When diff answers yes, that is true of both the folder and the archive at that moment."""

import mmap
import os

import pytest

from longhold.fs.reading import OpenFile
from longhold.nearline.diff import Comparison
from tests.support import trees
from tests.support.faults import TWO_STORES, Watched, packs_in


@pytest.fixture
def compare_while(monkeypatch):
    """Run a diff, and call `action` after all files have been read and compared."""

    def compare_while(archive, tree, action):
        last_step = Comparison._only_archived
        with monkeypatch.context() as patch:
            patch.setattr(Comparison, "_only_archived", lambda *given: (action(), last_step(*given))[1])
            comparison = archive.diff("tree", tree)
            found = {
                (difference.state, os.path.basename(difference.path).decode()) for difference in comparison
            }
        return comparison.safe, found

    return compare_while


def rewrite_keeping_mtime(path):
    before = path.stat()
    path.write_bytes(path.read_bytes().upper())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def relink(path):
    path.unlink()
    path.symlink_to("elsewhere")


def test_no_for_what_changes_on_disk_meanwhile(either, tree, compare_while):
    for action, difference in (
        (lambda: rewrite_keeping_mtime(tree / "notes.txt"), ("changed", "notes.txt")),
        (lambda: (tree / "raw/deep/added").write_bytes(b"1"), ("new", "added")),
        (lambda: (tree / "folder").mkdir(), ("new", "folder")),
        (lambda: relink(tree / "latest"), ("changed", "latest")),
        (lambda: (tree / "empty").rename(tree / "renamed"), ("new", "renamed")),
    ):
        either.put(tree, snapshot=True)
        safe, found = compare_while(either, tree, action)
        assert (safe, difference in found) == (False, True)


def test_yes_if_a_file_only_goes_from_disk_meanwhile(archive, tree, compare_while):
    archive.put(tree)
    assert compare_while(archive, tree, (tree / "notes.txt").unlink) == (
        True,
        {("only-archived", "notes.txt")},
    )


def test_no_for_a_write_through_a_memory_map_meanwhile(archive, tree, compare_while):
    with open(tree / "notes.txt", "r+b") as file, mmap.mmap(file.fileno(), 0) as view:
        view[0:1] = b"F"
        archive.put(tree)
        assert compare_while(archive, tree, lambda: view.write(b"FIRST")) == (
            False,
            {("changed", "notes.txt")},
        )


def test_no_for_what_goes_from_the_archive_meanwhile(either, site, tree, compare_while):
    either.put(tree)
    either.put(trees.build(tree, {"later": b"1"}))
    for deletion, name in (
        ({"paths": ["tree/notes.txt"]}, "notes.txt"),
        ({"version": 2}, "tree"),
        ({}, "tree"),
    ):
        answer = compare_while(either, tree, lambda: either.delete("tree", **deletion))  # noqa: B023
        assert answer == (False, {("unsafe", name)})
        either.undelete("tree")
    safe, found = compare_while(either, tree, packs_in(site.home / "store")[0].unlink)
    assert (safe, {state for state, _ in found}) == (False, {"unsafe"})


def test_no_for_a_colleagues_holding_until_the_files_are_in_ones_own(site, run, monkeypatch):
    ada, cyd, admin = site.start().account("ada"), site.account("cyd"), site.account("eve", "admin")
    holding = ada.put(tree := trees.build(site.root / "tree", {"f": b"1"}))["holding"]
    job = cyd.run("/diffs", "partial", holding=holding, path=tree)
    assert "belongs to ada" in job["findings"][str(tree)]
    monkeypatch.setenv("LONGHOLD_URL", site.url)
    monkeypatch.setenv("LONGHOLD_TOKEN", admin.token)
    assert "(owned by ada)" in run("diff", "tree", tree).out
    monkeypatch.setenv("LONGHOLD_TOKEN", cyd.token)
    assert "belongs to ada" in run("diff", "tree", tree, code=1).out
    assert run("diff", "tree", tree, "--json", code=1).json["owner"] == "ada"
    run("put", tree, "--owner", "cyd")
    assert "ada" not in run("diff", "tree", tree).out.replace(str(tree), "")


def test_a_file_with_many_names_is_read_once_on_each_side(start_either, tmp_path, monkeypatch):
    events, hashed, sha256 = [], [], OpenFile.sha256
    archive = start_either(lambda store: Watched(store, lambda *event: events.append(event)))
    names = {f"name{number}": trees.SameAs("file") for number in range(30)}
    archive.put(tree := trees.build(tmp_path / "tree", {"file": trees.noise(2**20), **names}))
    monkeypatch.setattr(OpenFile, "sha256", lambda *given: hashed.append(1) or sha256(*given))
    monkeypatch.setattr("longhold.fs.walk._PAGE", 10)
    events.clear()
    comparison = archive.diff("tree", tree)
    assert (comparison.safe, comparison.matched.files, len(hashed)) == (True, 31, 1)
    # The file is read once, and the pack's index once for each request.
    assert sum(event == "read" and key.startswith("packs/") for event, key in events) <= 3


def test_a_store_that_is_down_is_named_once_with_a_count(start_either, site, run):
    site.home.mkdir()
    (site.home / "longhold.toml").write_text(TWO_STORES)
    archive = start_either()
    archive.put(tree := trees.build(site.root / "tree", {f"f{number}": b"1" for number in range(19)}))
    site.archive.migrate()
    (site.home / "second").rename(site.home / "away")
    cause, answer = run("diff", "tree", tree, code=1).out.splitlines()
    assert ("20 paths" in cause, "'two'" in cause, answer[:2]) == (True, True, "No")
    assert len(run("diff", "tree", tree, "--json", code=1).json["differences"]) == 20


def test_an_exclusion_that_is_a_name_leaves_out_only_that_file(either, tmp_path):
    tree = trees.build(tmp_path / "tree", {"f [1].txt": b"scratch", "kept": b"1", "x.tmp": b""})
    exclude = ["f [1].txt", "*.tmp"]
    either.put(tree, exclude=exclude)
    (tree / "f 1.txt").write_bytes(b"the only copy")
    assert [difference.path for difference in either.diff("tree", tree, exclude=exclude)] == [
        bytes(tree / "f 1.txt")
    ]
    job = either.put(tree, exclude=exclude)
    assert [(finding.code, finding.path) for finding in either.findings(job.id)] == [
        ("exact-name", b"f [1].txt")
    ]
    assert (job.state, job.tally.files, either.diff("tree", tree, exclude=exclude).safe) == ("done", 1, True)
