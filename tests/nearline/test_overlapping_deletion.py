"""A read that overlaps a deletion returns the whole version, or reports what it left out."""

import fsspec
import pytest

from longhold.catalog import entries
from longhold.errors import JobFailed, LongholdError
from longhold.nearline import sources
from tests.support import trees
from tests.support.faults import on

FILES = {name: name.encode() * 100 for name in ("a", "b", "c", "d", "e", "f")}
DELETIONS = {"path": {"paths": ["tree/e"]}, "version": {"version": 2}, "holding": {}}


@pytest.fixture
def tree(tmp_path):
    return trees.build(tmp_path / "tree", dict.fromkeys(FILES, b"old"))


def put_twice(archive, tree):
    archive.put(tree)
    for name, content in FILES.items():
        (tree / name).write_bytes(content)
    archive.put(tree)


class Once:
    """Calls `action` once, on the first call after `action` is set."""

    action = None

    def __call__(self):
        action, self.action = self.action, None
        if action:
            action()


def assert_whole_or_named(archive, job_id, out):
    delivered, findings = trees.files_in(out / "tree"), list(archive.findings(job_id))
    assert delivered.items() <= FILES.items()
    named = {
        finding.path and finding.path.rpartition(b"/")[2].decode()
        for finding in findings
        if finding.severity == "failed"
    }
    assert None in named or FILES.keys() - delivered.keys() <= named
    assert delivered == FILES or archive.job(job_id).state != "done"


@pytest.mark.parametrize("what", DELETIONS)
def test_a_deletion_and_purge_while_a_get_reads(start_either, site, tree, out, what):
    interrupt = Once()
    archive = start_either(on("read", interrupt), deletion__grace_days=0, packs__max_entries=2)
    put_twice(archive, tree)
    interrupt.action = lambda: (site.archive.delete("tree", **DELETIONS[what]), site.archive.purge())
    try:
        job_id = archive.get("tree", target=out).id
    except JobFailed as failure:
        job_id = failure.job_id
    assert interrupt.action is None
    assert_whole_or_named(archive, job_id, out)


@pytest.mark.parametrize("what", ["path", "version"])
def test_a_deletion_between_two_pages_of_a_listing(archive, tree, monkeypatch, what):
    put_twice(archive, tree)
    monkeypatch.setattr(entries, "PAGE", 2)
    listing = archive.entries("tree")
    listed = [next(pages := iter(listing))]
    archive.delete("tree", **DELETIONS[what])
    listed += pages
    assert all(entry.size == 100 for entry in listed if entry.has_content)
    expected = bytes(tree / "e") if what == "path" else None
    assert [(finding.severity, finding.code, finding.path) for finding in listing.findings] == [
        ("failed", "deleted", expected)
    ]


@pytest.mark.parametrize("is_undone", [False, True])
def test_a_deletion_while_a_get_is_queued(archive, tree, out, is_undone):
    put_twice(archive, tree)
    job = archive.get("tree", target=out, queue=True)
    archive.delete("tree", ["tree/e"])
    if is_undone:
        archive.undelete("tree")
    archive.run(["index", "transfer-get"], once=True)
    assert archive.job(job.id).state == ("done" if is_undone else "partial")
    assert_whole_or_named(archive, job.id, out)


def test_a_deletion_while_a_get_searches_all_holdings(site, nlds_for, monkeypatch):
    nlds = nlds_for(ada := site.start().account("ada"))
    ada.put(tree := trees.build(site.root / "tree", FILES))
    search = sources.at_paths
    (interrupt := Once()).action = lambda: site.archive.delete("tree", ["tree/e"])
    monkeypatch.setattr(sources, "at_paths", lambda *given: (interrupt(), search(*given))[1])
    nlds("get", tree, "-r", trees.build(site.root / "out", {}))
    job = ada.ended(max(ada.all("/jobs"), key=lambda one: one["id"]))
    assert job["state"] == "partial"
    assert [finding["path"] for finding in ada.all(f"/jobs/{job['id']}/findings")] == [f"{tree}/e"]


def test_an_export_is_whole_or_is_not_made(start_either, site, tree, out):
    interrupt = Once()
    archive = start_either(on("read", interrupt), deletion__grace_days=0, packs__max_entries=2)
    put_twice(archive, tree)
    interrupt.action = lambda: (site.archive.delete("tree", ["tree/e"]), site.archive.purge())
    with pytest.raises(LongholdError, match="nothing was exported"):
        archive.export("tree", "bagit", target=out)
    assert not out.exists()


def test_an_open_file_outlasts_its_version_if_another_has_it(start_either, site, tree):
    archive = start_either(deletion__grace_days=0)
    archive.put(tree)
    (tree / "a").write_bytes(b"new")
    archive.put(tree)
    file = fsspec.filesystem("longhold", version=1).open("tree/b")
    archive.delete("tree", version=1)
    assert site.archive.purge().state == "done"
    assert file.read() == b"old"
