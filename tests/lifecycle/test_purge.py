"""The order in which a purge removes old packs and bundles."""

import os
import shutil

import pytest

from tests.support import packages, promises, trees
from tests.support.faults import TWO_STORES, flip_at, lose_catalog, on, pack_with, packs_in, records_in, rot
from tests.support.promises import bytes_in, files_of, findings

A_DAT, B_DAT = (trees.SAMPLE["raw"][name] for name in ("a.dat", "b.dat"))


@pytest.fixture(autouse=True)
def _no_grace(monkeypatch):
    monkeypatch.setenv("LONGHOLD_DELETION_GRACE_DAYS", "0")


def test_the_old_pack_stays_everywhere_until_the_new_one_is_everywhere(open_archive, tree, home):
    archive = open_archive(TWO_STORES)
    archive.put(tree)
    archive.migrate()
    archive.delete("tree", ["tree/raw/b.dat"])
    (home / "second").rename(home / "away")
    job = archive.purge()
    assert (job.state, {code for code, _ in findings(archive, job)}) == ("partial", {"not-yet"})
    assert (len(packs_in(home / "store")), B_DAT in bytes_in(home / "store")) == (2, True)
    (home / "away").rename(home / "second")
    assert archive.purge().state == "done"
    assert B_DAT not in bytes_in(home / "store", home / "second")


def test_a_get_that_began_before_the_purge_still_finds_its_pack(archive, tree, home, out):
    archive.put(tree)
    archive.delete("tree", ["tree/notes.txt", "tree/raw/b.dat"])
    job = archive.get("tree", target=out, queue=True)
    archive._app.worker.run_next(job.id)
    assert "may still be reading" in next(archive.findings(archive.purge().id)).reason
    archive.run(["transfer-get"], once=True)
    assert (archive.job(job.id).state, (out / "tree/raw/a.dat").read_bytes()) == ("done", A_DAT)
    assert (archive.purge().state, B_DAT in bytes_in(home / "store")) == ("done", False)


def test_large_files_and_damaged_copies_are_repacked(open_archive, tree, home):
    large = trees.noise(9 * 2**20)
    archive = open_archive(TWO_STORES)
    archive.put(trees.build(tree, {"large": large}))
    archive.migrate()
    rot(home / "store", large)
    rot(home / "store", A_DAT)
    archive.delete("tree", ["tree/raw/b.dat"])
    assert archive.purge().state == "done"
    (tree / "raw/b.dat").unlink()
    assert files_of(archive, "tree") == trees.files_in(tree)
    promises.check_sound(archive)


def test_a_lost_file_holds_up_the_purge_of_its_pack_until_it_is_deleted_too(archive, tree, home):
    archive.put(tree)
    rot(home / "store", b"first words")
    archive.delete("tree", ["tree/raw/b.dat"])
    assert findings(archive, archive.purge()) == [("not-purged", "")]
    archive.delete("tree", ["tree/notes.txt"])
    assert (archive.purge().state, B_DAT in bytes_in(home / "store")) == ("done", False)
    promises.check_sound(archive)


def test_what_was_read_of_a_changing_file_goes_too(open_archive, tmp_path, home):
    def change():
        if not changed:
            changed.append(file.write_bytes(b"as it became"))

    changed, first = [], trees.noise(3 * 2**20)
    file = trees.build(tmp_path / "tree", {"a": b"stays", "b": first}) / "b"
    archive = open_archive(wrap_store=on("chunk", lambda: calls.append(1) or (len(calls) == 2 and change())))
    calls = []
    archive.put(file.parent)
    assert first[:100] in bytes_in(home / "store")
    archive.delete("tree", [file])
    archive.purge()
    assert first[:100] not in bytes_in(home / "store")


def test_a_purged_pack_that_comes_back_from_a_backup_of_the_store_goes_again(archive, tree, home):
    archive.put(tree)
    shutil.copytree(home / "store/packs", home / "saved")
    archive.delete("tree")
    archive.purge()
    shutil.copytree(home / "saved", home / "store/packs", dirs_exist_ok=True)
    archive.verify()
    archive.purge()
    assert packs_in(home / "store") == []


def test_the_old_bundle_stays_until_the_new_ones_are_on_tape(on_tape_only, xrootd, tape, home, tree):
    archive = on_tape_only()
    archive.delete("tree", ["tree/raw/b.dat"])
    with xrootd.being("slow"):
        assert archive.purge().state == "partial"
        assert B_DAT in bytes_in(xrootd.folder_of(tape))
    xrootd.take_offline(tape)
    for _ in range(3):
        archive.purge()
    assert B_DAT not in bytes_in(xrootd.folder_of(tape), home / "store")
    archive.evict(everything=True)
    xrootd.take_offline(tape)
    (tree / "raw/b.dat").unlink()
    assert files_of(archive, "tree") == trees.files_in(tree)
    assert findings(archive, archive.verify(recall=True)) == []


def test_serve_purges_by_itself(archive, tree, home, open_archive):
    archive.put(tree)
    archive.delete("tree")
    archive.run(["archive-put"], once=True)
    assert len(packs_in(home / "store")) == 1  # Purges are hours apart.
    open_archive("[deletion]\npurge_hours = 0.000001").run(["archive-put"], once=True)
    assert packs_in(home / "store") == []


def test_tape_alone_gives_back_both_kinds_of_holding_and_nothing_that_was_deleted(
    tiered, xrootd, tape, home, tree, tmp_path, monkeypatch
):
    archive = tiered()
    archive.put(tree, tags={"year": "2024"})
    archive.put(trees.build(tree, {os.fsdecode(b"caf\xe9"): b"a second version"}))
    archive.update("tree", new_label="photos")
    archive.put(trees.build(tmp_path / "gone", {"file": b"a whole holding"}))
    first = packages.uof({"content/a.txt": b"the first AIP"})
    for number, package in enumerate((first, packages.uof(), {"mets.xml": packages.mets_xml(title="Berge")})):
        archive.deposit(packages.write(tmp_path / f"{number}.zip", package))
    archive.migrate()
    archive.delete("gone")
    archive.delete("photos", ["tree/raw/b.dat"])
    archive.delete(packages.ID, aip=1)
    assert archive.purge().state == "done"
    monkeypatch.delenv("LONGHOLD_DELETION_GRACE_DAYS")
    (archive := tiered()).delete("photos", ["tree/notes.txt"])
    archive.migrate()
    expected = promises.contents(archive), promises.bookkeeping(archive)
    files, dip = [files_of(archive, "photos", number) for number in (1, 2)], packages.retrieved(archive)

    archive.close()
    lose_catalog(home)
    shutil.rmtree(home / "store")
    xrootd.take_offline(tape)
    assert {one.severity for one in archive.rebuild(force=True).findings} == {"note"}
    assert "bundles" not in str(xrootd.requests(tape, "stage"))
    assert (promises.contents(archive), promises.bookkeeping(archive)) == expected
    assert [(one.label, one.tags) for one in archive.holdings()] == [
        ("photos", {"year": "2024"}),
        (packages.ID, {}),
    ]
    assert ([files_of(archive, "photos", number) for number in (1, 2)], packages.retrieved(archive)) == (
        files,
        dip,
    )
    assert ({"notes.txt", "raw/b.dat"} & files[1].keys(), len(list(archive.search("berge")))) == (set(), 1)
    on_tape = bytes_in(xrootd.folder_of(tape))
    assert [one for one in (B_DAT, b"a whole holding", b"the first AIP") if one in on_tape] == []
    archive.undelete("photos")
    assert files_of(archive, "photos")["notes.txt"] == b"first words"


def put_versions(archive, folder, names):
    """Put one version for each name, which adds one file."""
    for name in names:
        archive.put(trees.build(folder / "tree", {name: name.encode() * 5000}))


def test_a_purged_version_takes_nothing_of_earlier_ones_out_of_a_rebuild(archive, tmp_path, home, out):
    put_versions(archive, tmp_path, "abc")
    archive.delete("tree", version=2)
    archive.purge()
    promises.check_sound(archive)
    assert promises.restore_without_longhold(home / "store", out).returncode == 0
    assert sorted(path[-1] for path in trees.files_in(out / "OUT")) == ["a", "b", "c"]


@pytest.mark.parametrize("purges", [1, 2])
def test_a_successor_takes_over_although_the_retiring_record_is_lost(open_archive, tree, home, out, purges):
    archive = open_archive()
    archive.put(tree)
    for path in ("tree/notes.txt", "tree/raw/b.dat")[:purges]:
        archive.delete("tree", [path])
        archive.purge()
    expected = files_of(archive, "tree")
    archive.close()
    flip_at(next(one for one in records_in(home / "store") if b"packs-retired" in one.read_bytes()), 100)
    promises.restore_without_longhold(home / "store", out)
    assert A_DAT in trees.files_in(out).values()
    for _ in ("once", "and after the purge that follows"):
        lose_catalog(home)
        assert [one.code for one in archive.rebuild().findings] == ["bad-record"]
        assert archive.purge().state == "done"
        assert (files_of(archive, "tree"), len(packs_in(home / "store"))) == (expected, 1)
        assert any("record is lost" in one for one in archive.report().concerns)
        archive.close()


def test_a_pack_that_is_gone_is_written_off_once_its_files_are_deleted(archive, tmp_path, home):
    put_versions(archive, tmp_path, "ab")
    pack_with(home / "store", b"a" * 5000).unlink()
    assert archive.verify(repair=True).state == "partial"
    archive.delete("tree", ["tree/a"])
    assert (archive.purge().state, archive.verify().state, archive.report().lost_files) == ("done", "done", 0)
    assert (archive.rebuild().findings, list(files_of(archive, "tree"))) == ([], ["b"])


def test_an_incomplete_purge_says_so_until_it_is_done(open_archive, tree, home, longhold):
    archive = open_archive(TWO_STORES)
    archive.put(tree)
    archive.migrate()
    archive.delete("tree")
    assert len(records_in(home / "second")) == len(records_in(home / "store"))
    (home / "second").rename(home / "away")
    assert "Nothing else is waiting" not in longhold("purge", code=3).out
    shown = longhold("report").out
    assert (
        "still in the stores" in shown,
        "A store cannot be reached" in shown,
        "still needs a copy" in shown,
    ) == (True,) * 3
    (home / "away").rename(home / "second")
    assert "Nothing else is waiting" in longhold("purge").out
    assert archive.report().concerns == []
