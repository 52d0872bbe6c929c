from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import func, select

from longhold.catalog import schema
from longhold.errors import Conflict, JobFailed, NotFound, Retained, TooLarge, UsageError
from tests.support import packages, promises, trees
from tests.support.backends import on_every_backend
from tests.support.faults import TWO_STORES, lose_catalog, records_in, unprotect
from tests.support.promises import bytes_in, check_round_trip, files_of, findings

AT_ONCE = "[deletion]\ngrace_days = 0\n"
A_DAT, B_DAT = (trees.SAMPLE["raw"][name] for name in ("a.dat", "b.dat"))


def numbers(archive, label="tree"):
    return [one.number for one in archive.versions(label)]


@pytest.fixture
def three_versions(tree):
    def three_versions(archive):
        for words in (b"first words", b"second words", b"third words"):
            (tree / "notes.txt").write_bytes(words)
            (tree / words.split()[0].decode()).write_bytes(b"from the " + words)
            archive.put(tree)
        return archive

    return three_versions


@on_every_backend
def test_a_path_goes_from_every_version_and_from_every_store(open_archive, three_versions, home):
    archive = three_versions(open_archive(TWO_STORES + AT_ONCE))
    archive.migrate()
    expected = [files_of(archive, "tree", number) for number in (1, 2, 3)]
    deletion = archive.delete("tree", ["tree/notes.txt", "b.d?t"])
    assert (deletion.files, list(archive.find("notes.txt", all_versions=True))) == (4, [])
    assert B_DAT in bytes_in(home / "second")
    assert archive.purge().state == "done"
    for store in ("store", "second"):
        assert (B_DAT in bytes_in(home / store), b"\0second words" in bytes_in(home / store)) == (
            False,
            False,
        )
        promises.check_no_litter(home / store)
        promises.check_with_outside_tools(home / store)
    for number, files in enumerate(expected, 1):
        del files["notes.txt"], files["raw/b.dat"]
        assert files_of(archive, "tree", number) == files
    with pytest.raises(Conflict, match="has already been purged"):
        archive.undelete(deletion.id)
    promises.check_sound(archive)


@on_every_backend
def test_all_can_be_undone_during_the_grace_period(archive, three_versions, tree):
    three_versions(archive).update("tree", tags={"a": "b"})
    archive.deposit(packages.write(tree.parent / "sip.zip", packages.uof()))
    before = promises.contents(archive)
    made = [
        archive.delete("tree", ["tree/raw"]),
        archive.delete("tree", version=2),
        archive.delete("tree", version=3),
    ]
    made += [archive.delete("tree"), archive.delete(packages.ID)]
    assert timedelta(days=6.9) < made[0].due - datetime.now(UTC) < timedelta(days=7)
    assert (list(archive.holdings()), list(archive.search("strassen")), list(archive.find("a.dat"))) == (
        [],
        [],
        [],
    )
    with pytest.raises(NotFound, match="undelete"):
        archive.holding("tree")
    assert archive.purge().tally.removed == 0
    with pytest.raises(Conflict, match=f"Undo deletion {made[3].id} first"):
        archive.undelete(made[0].id)
    promises.check_store_is_enough(archive)
    for label in ("tree", "tree", "tree", "tree", packages.ID):
        archive.undelete(label)
    assert (promises.contents(archive), list(archive.deletions())) == (before, [])
    assert [line.event for line in archive.audit()][:7] == ["undeleted"] * 5 + ["purge", "deleted"]


def test_deleting_a_version_removes_only_what_no_other_version_shows(open_archive, three_versions, home):
    archive = three_versions(open_archive(AT_ONCE))
    assert archive.delete("tree", version=2).files == 1
    archive.purge()
    assert (b"\0second words" in bytes_in(home / "store"), numbers(archive)) == (False, [1, 3])
    assert files_of(archive, "tree")["second"] == b"from the second words"
    with pytest.raises(NotFound, match="no version 2"):
        archive.entries("tree", version=2)


@on_every_backend
def test_without_its_newest_version_a_holding_is_as_it_was_before(archive, three_versions, tree):
    second, third = (files_of(three_versions(archive), "tree", 2), files_of(archive, "tree"))
    assert archive.delete("tree", version=3).back_to == 2
    assert files_of(archive, "tree") == second
    archive.put(trees.build(tree, {"fourth": b"4"}) / "fourth", "tree")
    assert archive.undelete("tree").until == 4
    assert [files_of(archive, "tree", number) for number in (2, 3, 4)] == [
        second,
        third,
        second | {"fourth": b"4"},
    ]
    promises.check_store_is_enough(archive)


def test_a_file_stays_for_as_long_as_it_has_another_name(open_archive, tree, home):
    archive = open_archive(AT_ONCE)
    archive.put(tree)
    archive.delete("tree", ["tree/twin.dat"])
    archive.put(tree)  # That name is now a link to another pack.
    archive.delete("tree", ["tree/raw", "tree/notes.txt"])
    archive.purge()
    assert files_of(archive, "tree") == {"empty": b"", "twin.dat": A_DAT}
    promises.check_sound(archive)
    promises.check_with_outside_tools(home / "store")
    archive.delete("tree", ["tree/twin.dat"])
    archive.purge()
    assert A_DAT not in bytes_in(home / "store")


@on_every_backend
def test_an_aip_is_deleted_with_its_updates_and_its_search_terms(open_archive, tmp_path, home):
    archive = open_archive(AT_ONCE)
    first = packages.uof({"content/a.txt": b"only in the first"})
    update = {"mets.xml": packages.mets_xml({"content/a.txt": b"only in the first"}, title="Berge")}
    for number, package in enumerate((first, update, packages.uof())):
        archive.deposit(packages.write(tmp_path / f"{number}.zip", package))
    with pytest.raises(UsageError, match="single files or versions cannot be deleted"):
        archive.delete(packages.ID, ["/package/mets.xml"])
    assert archive.delete(packages.ID, aip=1).versions == [1, 2]
    assert list(archive.search("berge")) == []
    archive.purge()
    assert (b"only in the first" in bytes_in(home / "store"), packages.retrieved(archive)) == (
        False,
        packages.uof(),
    )
    promises.check_sound(archive)
    assert archive.delete(packages.ID, aip=3).is_whole
    archive.purge()
    with archive._catalog.reading() as tx:
        for table in (schema.words, schema.entries, schema.trash, schema.folders, schema.copies):
            assert tx.scalar(select(func.count()).select_from(table)) == 0
    assert (archive.usage(), archive.report().formats) == ([], [])


def test_no_dip_is_made_of_an_aip_that_is_deleted_while_it_is_built(archive, tmp_path):
    for number, package in enumerate((packages.uof({"content/a.txt": b"first"}), packages.uof())):
        archive.deposit(packages.write(tmp_path / f"{number}.zip", package))
    job = archive.retrieve(packages.ID, target="dip.tar", aip=1, queue=True)
    archive._app.worker.run_next(job.id)
    archive.delete(packages.ID, aip=1)
    archive.run(["retriever"], once=True)
    assert archive.job(job.id).error_code == "not-found"


def test_a_label_is_free_at_once_and_the_old_holding_can_come_back_under_another(archive, tree):
    archive.put(tree)
    archive.delete("tree")
    archive.put(tree / "raw", "tree")
    with pytest.raises(Conflict, match="Choose a different label"):
        archive.undelete("tree")
    archive.undelete("tree", label="old")
    check_round_trip(archive, "old", tree)
    promises.check_store_is_enough(archive)


@pytest.mark.parametrize(
    ("paths", "error"),
    [
        ([], UsageError),
        ([""], UsageError),
        (["/"], UsageError),
        (["dat"], NotFound),
        (["tree/raw", "tree/typo"], NotFound),
    ],
)
def test_doubtful_paths_delete_nothing(archive, tree, paths, error):
    archive.put(tree)
    with pytest.raises(error):
        archive.delete("tree", paths)
    assert list(archive.deletions()) == []


def test_too_many_paths_are_refused(archive, tree, monkeypatch):
    archive.put(tree)
    monkeypatch.setattr("longhold.nearline.paths_to_delete.MAX_PATHS", 2)
    with pytest.raises(TooLarge, match="in several steps"):
        archive.delete("tree", ["*.dat"])


def test_nothing_is_deleted_that_the_preview_did_not_show(archive, tree):
    archive.put(tree)
    preview = archive.preview_delete("tree", ["tree/raw"])
    archive.put(trees.build(tree / "raw", {"new": b"new"}), "tree")
    with pytest.raises(Conflict, match="has changed since the deletion was prepared"):
        archive.delete("tree", ["tree/raw"], expected=preview)
    assert list(archive.deletions()) == []


def test_a_holding_that_is_being_written_loses_nothing_and_a_deleted_one_gives_nothing(archive, tree):
    archive.put(tree)
    archive.put(trees.build(tree, {"new": b"new"}), queue=True)
    archive.run(["index"], once=True)
    with pytest.raises(Conflict, match="is writing to"):
        archive.delete("tree")
    archive.run(["transfer-put"], once=True)
    job = archive.get("tree", target="out", queue=True)
    archive.delete("tree")
    archive.run(["transfer-get"], once=True)
    with pytest.raises(JobFailed, match="deleted"):
        archive.follow(job.id)


@on_every_backend
def test_retention_and_a_legal_hold_block_deletion_and_the_purge(open_archive, tree, home):
    archive, later = open_archive(AT_ONCE), datetime.now(UTC) + timedelta(days=400)
    archive.put(tree)
    archive.delete("tree", ["tree/raw/b.dat"])
    archive.set_legal_hold("tree", "case 7")
    with pytest.raises(Retained, match=r"legal hold \(case 7\)"):
        archive.delete("tree")
    assert (findings(archive, archive.purge()), B_DAT in bytes_in(home / "store")) == ([("kept", "")], True)
    archive.retain("tree", later)
    archive.set_legal_hold("tree", None)
    archive.close()
    lose_catalog(home)
    archive.rebuild()
    for blocked in (
        lambda: archive.delete("tree", ["tree/empty"]),
        lambda: archive.retain("tree", later - timedelta(1)),
    ):
        with pytest.raises(Retained, match="retained until"):
            blocked()
    archive.undelete("tree")
    check_round_trip(archive, "tree", tree)


def test_a_deletion_is_not_purged_if_the_record_that_undid_it_may_be_lost(open_archive, tree, home):
    archive = open_archive(AT_ONCE)
    archive.put(tree)
    archive.delete("tree")
    archive.undelete("tree")
    archive.update("tree", tags={"a": "b"})
    archive.close()
    lose_catalog(home)
    unprotect(record := records_in(home / "store")[-2])
    record.unlink()
    archive.rebuild()
    assert findings(archive, archive.purge()) == [("kept", "")]
    archive.undelete("tree")
    check_round_trip(archive, "tree", tree)


def test_rm_shows_what_will_go_and_asks(longhold, tree):
    longhold("put", tree)
    asked = longhold("rm", "tree", "tree/raw", stdin="n\n", code=1)
    assert "3 files (8.7 kB) from all versions of 'tree'" in asked.err
    assert f"  {tree}/raw\n" in asked.err
    assert "Add --yes" in longhold("rm", "tree", stdin="", code=2).err
    assert longhold("rm", "tree", "--dry-run", "--json").json["files"] == 6
    assert longhold("undelete", "--json").json == {"deletions": []}
    assert "undelete --id 3" in longhold("rm", "tree", "tree/raw", stdin="y\n").out
    assert f"{tree}/raw" in longhold("undelete").out
    assert "no deletion was made permanent" in longhold("purge").out
    assert "Undeleted" in longhold("undelete", "tree").out
    longhold("retain", "tree", "--until", "2999-01-01", stdin="n\n", code=1)
    assert "retained until 2999-01-01" in longhold("retain", "tree", "--until", "2999-01-01", "--yes").out
    assert "retained" in longhold("rm", "tree", "--yes", code=1).err
    assert "retained" in longhold("meta", "tree").out
