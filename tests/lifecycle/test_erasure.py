"""A purge erases names and descriptions. Everything that is to be erased here contains "secret"."""

import os
import shutil
import tarfile
from pathlib import Path

import pytest

from longhold.errors import JobFailed, NotFound
from tests.support import faults, packages, promises, trees
from tests.support.backends import on_every_backend
from tests.support.faults import TWO_STORES, lose_catalog
from tests.support.store_servers import toml
from tests.support.trees import SameAs, noise

NO_GRACE = "[deletion]\ngrace_days = 0\n"


@pytest.fixture
def archive(open_archive):
    return open_archive(NO_GRACE + TWO_STORES)


@pytest.fixture
def folder(tmp_path):
    return trees.build(tmp_path / "folder", {"kept": b"kept", "secret-dir": {"secret.secret": noise(900)}})


def traces(*places):
    files = (path for place in places for path in (place, *place.rglob("*")) if path.is_file())
    return [path.name for path in files if b"secret" in path.read_bytes().lower()]


def purge_and_check(archive, home):
    archive.migrate()
    assert traces(home / "store")
    job = archive.purge()
    assert (job.state, list(archive.findings(job.id))) == ("done", [])
    assert traces(home) == []
    with archive._catalog.reading() as tx:
        rows = [
            tuple(row) for table in faults.schema.metadata.sorted_tables for row in tx.execute(table.select())
        ]
    assert [row for row in rows if "secret" in repr(row).lower()] == []
    assert "still in the stores" not in " ".join(archive.report().concerns)
    promises.check_sound(archive)
    promises.check_store_is_enough(archive, "second")


@on_every_backend
def test_a_whole_holding_leaves_no_name(archive, home, folder):
    archive.put(folder / "kept", "other")
    archive.put(folder / "secret-dir", "secret-label", tags={"secret-key": "secret-value"})
    archive.update("secret-label", new_label="secret-renamed")
    archive.set_legal_hold("secret-renamed", "a secret case")
    archive.set_legal_hold("secret-renamed", None)
    archive.get("secret-renamed", ["secret.secret"], target="out")
    archive.delete("secret-renamed", ["secret.secret"])
    archive.undelete("secret-renamed")
    faults.rot(home / "store", noise(900))
    archive.verify(repair=True)
    archive.delete("secret-renamed")
    purge_and_check(archive, home)
    assert [line.subject for line in archive.audit(event="put")][-1] == "other"
    assert len(list(archive.audit(event="deleted"))) == 2


@on_every_backend
def test_a_path_leaves_no_name_in_any_version(archive, home, folder):
    archive.put(folder / "secret-dir/secret.secret", "label")
    archive.put(folder, "label")
    shutil.rmtree(folder / "secret-dir")
    archive.put(folder, "label", snapshot=True)
    archive.delete("label", [folder / "secret-dir"])
    purge_and_check(archive, home)
    promises.check_round_trip(archive, "label", folder)


def test_a_version_takes_the_names_along_that_only_it_had(archive, home, folder):
    archive.put(folder / "kept", "label")
    archive.put(folder, "label")
    shutil.rmtree(folder / "secret-dir")
    archive.put(folder, "label", snapshot=True)
    archive.delete("label", version=2)
    purge_and_check(archive, home)
    promises.check_round_trip(archive, "label", folder)


def test_content_that_stays_under_another_name_loses_the_purged_name(archive, home, tmp_path):
    tree = trees.build(
        tmp_path / "tree", {"a-secret": noise(900), "link": SameAs("a-secret"), "z": noise(900)}
    )
    archive.put(tree)
    archive.delete("tree", ["a-secret"])
    purge_and_check(archive, home)
    assert promises.files_of(archive, "tree") == {"link": noise(900), "z": noise(900)}


def test_a_file_that_a_purged_path_had_replaced_does_not_come_back(archive, home, tmp_path):
    tree = trees.build(tmp_path / "tree", {"name": b"a file", "other": b"other"})
    archive.put(tree)
    (tree / "name").unlink()
    archive.put(trees.build(tree / "name", {"secret": b"inside"}) / "secret", "tree")
    archive.delete("tree", [tree / "name/secret"])
    purge_and_check(archive, home)
    assert promises.files_of(archive, "tree") == {"other": b"other"}


def test_a_name_that_was_put_again_is_erased_by_its_second_purge(archive, home, folder):
    archive.put(folder)
    archive.delete("folder", ["secret-dir"])
    archive.put(folder)
    archive.migrate()
    assert archive.purge().state == "done"
    promises.check_sound(archive)
    assert promises.files_of(archive, "folder", 1) == {"kept": b"kept"}
    archive.delete("folder", ["secret-dir"])
    purge_and_check(archive, home)


def test_a_holding_that_was_emptied_takes_new_files_as_before(archive, home, folder):
    archive.put(folder / "secret-dir/secret.secret", "label")
    archive.delete("label", ["secret.secret"])
    purge_and_check(archive, home)
    archive.put(folder / "kept", "label")
    archive.get("label", target="out")
    assert trees.files_in("out") == {"kept": b"kept"}


def test_a_name_is_erased_while_the_holding_waits_for_an_undelete(open_archive, archive, home, folder):
    archive.put(folder / "secret-dir", "label")
    archive.put(folder, "label")
    archive.delete("label", [folder / "secret-dir"])
    open_archive(TWO_STORES).delete("label")
    archive.migrate()
    assert archive.purge().state == "done"
    assert traces(home) == []
    archive.undelete("label")
    promises.check_sound(archive)


@pytest.mark.parametrize("what", ["the asset", "one package"])
def test_a_package_leaves_no_description(what, archive, home):
    identifier = "secret-id" if what == "the asset" else "id"
    info = "Secret-Field: A secret title\n"
    archive.deposit(
        packages.write("secret.zip", packages.bag({"secret.txt": b"text"}, info=info)), identifier=identifier
    )
    archive.retrieve(identifier, target="secret-dip.zip")
    archive.deposit(packages.write("plain.zip", packages.bag({"plain.txt": b"text"})), identifier=identifier)
    assert [hit.identifier for hit in archive.search("secret title", all_versions=True)] == [identifier]
    archive.delete(identifier, aip=None if what == "the asset" else 1)
    purge_and_check(archive, home)
    assert len([archive.ticket(job.id) for job in archive.jobs() if job.kind == "deposit"]) == 2


def test_a_purge_removes_the_download_packages_of_what_it_purges(archive, home):
    for name in ("gone", "kept"):
        archive.deposit(packages.write(f"{name}.zip", {"letter.txt": name.encode()}), identifier=name)
    jobs = [archive.retrieve(name, target=f"{name}.tar", queue=True) for name in ("gone", "kept")]
    archive.run(["retriever"], once=True)
    gone, kept = (archive.dip_path(job.id) for job in jobs)
    assert os.path.exists(gone)
    archive.delete("gone")
    archive.purge()
    assert (os.path.exists(gone), os.path.exists(kept)) == (False, True)


def test_a_purge_says_why_a_holding_with_a_lost_index_keeps_its_names(archive, home, folder, tmp_path):
    archive.put(trees.build(tmp_path / "other", {"lost": b"lost words"}), "case")
    archive.put(folder, "case")
    archive.migrate()
    for store in ("store", "second"):
        faults.pack_with(home / store, b"lost words").unlink()
    archive.rebuild(force=True)
    archive.delete("case", [folder])
    job = archive.purge()
    assert job.state == "partial"
    assert "complete list of files" in " ".join(finding.reason for finding in archive.findings(job.id))


def test_a_rebuild_tells_purged_from_missing(archive, open_archive, home, folder):
    archive.put(folder / "secret-dir", "secret")
    archive.put(folder / "kept", "lost")
    archive.delete("secret")
    purge_and_check(archive, home)
    archive.close()
    lose_catalog(home)
    for pack in faults.packs_in(home / "store") + faults.packs_in(home / "second"):
        pack.unlink()
    (finding,) = open_archive().rebuild().findings
    assert "'lost'" in finding.reason


@pytest.mark.parametrize("restored", ["the second store's records", "the catalog"])
def test_names_that_a_backup_brings_back_are_erased_again(restored, archive, open_archive, home, folder):
    archive.put(folder / "secret-dir", "secret")
    archive.put(folder / "kept", "kept")
    archive.migrate()
    shutil.copytree(home / "second/records", "old-records")
    archive.backup_catalog()
    archive.delete("secret")
    job = archive.purge()
    assert [finding.code for finding in archive.findings(job.id)] == ["in-backups"]
    if restored == "the catalog":
        archive.close()
        lose_catalog(home)
        (archive := open_archive()).restore_catalog()
        assert [finding.code for finding in archive.rebuild().findings] == ["not-erased"]
    else:
        for old in Path("old-records").glob("*/*"):
            faults.damage(
                home / "second/records" / old.parent.name / old.name, lambda _, old=old: old.read_bytes()
            )
        assert archive.verify().state == "done"
    shutil.rmtree(home / "backups")
    assert traces(home)
    assert archive.purge().state == "done"
    assert (traces(home), archive.rebuild().findings) == ([], [])


@on_every_backend
def test_a_whole_holding_takes_along_the_deposits_to_it_that_stored_nothing(archive, home, tmp_path):
    archive.deposit(packages.write(tmp_path / "first.zip", {"a": b"1"}), "secret")
    (cut := packages.write(tmp_path / "secret.zip", {"b": noise(900)})).write_bytes(cut.read_bytes()[:500])
    with pytest.raises(JobFailed):
        archive.deposit(cut, "secret")
    archive.delete("secret")
    purge_and_check(archive, home)


def test_backups_lose_the_names_as_they_are_replaced(open_archive, home, folder):
    archive = open_archive(NO_GRACE + "[backup]\nkeep = 2\n")
    archive.put(folder / "secret-dir", "secret")
    archive.backup_catalog()
    archive.delete("secret")
    archive.purge()
    for backups_with_names in (1, 0):
        archive.backup_catalog()
        assert len(traces(home)) == backups_with_names


def test_only_old_ledgers_keep_names_and_a_rebuild_from_tape_does_not_use_them(open_archive, home, folder):
    stores = {
        "disk": {"kind": "directory", "path": "store"},
        "tape": {"kind": "hsm", "mount": "/", "path": "tape"},
    }
    archive = open_archive(NO_GRACE + toml(**stores))
    archive.put(folder)
    archive.migrate()
    archive.delete("folder", ["secret-dir"])
    assert archive.purge().state == "done"
    assert traces(home) == traces(home / "tape/ledgers") != []
    promises.check_store_is_enough(archive, "tape")


def test_a_purged_name_that_looks_like_a_pattern_is_still_not_used_as_one(archive, home, tmp_path):
    archive.put(trees.build(tmp_path / "tree", {"[xsecret]": b"one", "x": b"two"}))
    archive.delete("tree", ["[xsecret]"])
    purge_and_check(archive, home)
    for argument in ("[xsecret]", tmp_path / "tree/[xsecret]"):
        with pytest.raises(NotFound):
            archive.delete("tree", [argument])
    assert promises.files_of(archive, "tree") == {"x": b"two"}


def test_the_next_purge_erases_what_release_0_1_0_has_purged(open_archive, home, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "releases/0.1.0.tar.xz") as packed:
        packed.extractall(tmp_path, filter="data")
    assert b"tree/purged" in promises.bytes_in(home / "store")
    archive = open_archive()
    archive.purge()
    assert b"tree/purged" not in promises.bytes_in(home / "store")
    with promises.rebuilt_from(home / "store") as rebuilt:
        assert promises.contents(rebuilt) == promises.contents(archive)


def test_a_line_that_ends_a_purged_file_stays_while_an_older_pack_lists_that_file(open_archive, home, folder):
    archive = open_archive(NO_GRACE)
    archive.put(trees.build(folder, {"other": noise(500, 7)}))
    shutil.rmtree(folder / "secret-dir")
    archive.put(folder, snapshot=True)
    original = (pack := faults.pack_with(home / "store", noise(500, 7))).read_bytes()
    faults.rot(home / "store", noise(500, 7))
    archive.delete("folder", version=1)
    assert archive.purge().state == "partial"
    faults.rewrite(pack, lambda _: original)
    archive.verify(repair=True)
    archive.rebuild()
    assert promises.files_of(archive, "folder") == trees.files_in(folder)
    assert (archive.purge().state, traces(home)) == ("done", [])
    promises.check_sound(archive)


def test_a_purge_reads_no_pack_that_has_none_of_its_names(open_archive, home, folder):
    reads = set()
    archive = open_archive(NO_GRACE, lambda store: faults.Watched(store, lambda *event: reads.add(event)))
    for number in range(4):
        (folder / f"note-{number}").write_text("note")
        (folder / f"note-{number - 1}").unlink(missing_ok=True)
        archive.put(folder, snapshot=True)
    old = {str(pack.relative_to(home / "store")) for pack in faults.packs_in(home / "store")}
    archive.delete("folder", ["secret-dir"])
    reads.clear()
    assert (archive.purge().state, traces(home)) == ("done", [])
    assert len(old & {key for event, key in reads if event == "read"}) == 1


@pytest.mark.parametrize("freed_by", ["a new label", "the deletion"])
def test_the_jobs_of_another_holding_with_the_same_label_stay(freed_by, archive, home, folder, tmp_path):
    archive.put(folder, "photos")
    if freed_by == "a new label":
        archive.update("photos", new_label="old")
    else:
        archive.delete("photos")
    archive.put(trees.build(tmp_path / "new", {"file": noise(700, 5)}), "photos")
    archive.migrate()
    faults.rot(home / "store", noise(700, 5))
    jobs = [archive.verify("photos"), archive.verify()]
    before = [(job.label, list(archive.findings(job.id))) for job in jobs]
    if freed_by == "a new label":
        archive.delete("old")
    archive.migrate()
    archive.purge()
    assert traces(home) == []
    assert [(archive.job(job.id).label, list(archive.findings(job.id))) for job in jobs] == before


def test_a_name_in_the_target_of_a_get_is_erased(archive, home, folder):
    archive.put(folder)
    trees.build(Path("out/folder/secret-dir"), {"secret.secret": b"in the way"})
    assert archive.get("folder", target="out").state == "partial"
    archive.delete("folder", ["secret-dir"])
    purge_and_check(archive, home)


def test_a_name_in_a_folder_that_exists_again_is_erased(archive, home, tmp_path):
    tree = trees.build(tmp_path / "tree", {"dir": {"secret": b"one", "plain": b"two"}})
    archive.put(tree)
    archive.delete("tree", ["dir/secret"])
    archive.undelete("tree")
    archive.delete("tree", ["dir"])
    (tree / "dir/secret").unlink()
    archive.put(tree)
    purge_and_check(archive, home)


@pytest.mark.parametrize("purged", ["the holding", "a path"])
def test_a_merge_that_drops_a_purge_drops_its_erasure_too(
    purged, archive, open_archive, home, folder, tmp_path
):
    archive.put(folder, tags={"key": "value"})
    if purged == "a path":
        archive.delete("folder", ["secret-dir"])
    archive.migrate()
    archive.close()
    other = open_archive(home=shutil.copytree(home, tmp_path / "other"))
    if purged == "the holding":
        archive.delete("folder")
    assert archive.purge().state == "done"
    other.put(trees.build(folder, {"new": b"new"}) / "new", "folder")
    expected = promises.files_of(other, "folder")
    shutil.rmtree(other.home / "second")
    shutil.copytree(home / "second", other.home / "second")
    for _ in range(2):
        other.rebuild()
        assert (promises.files_of(other, "folder"), other.holding("folder").tags) == (
            expected,
            {"key": "value"},
        )
    other.migrate()
    promises.check_store_is_enough(other, "second")


def test_descriptions_are_erased_with_their_files_even_if_the_name_is_used_again(archive, home, folder):
    archive.put(folder, "data")
    archive.describe("data", {"title": "Stays"})
    for path in ("kept", "secret-dir", "secret.secret"):
        archive.describe("data", {"title": "A secret"}, path=path)
    archive.identify("data")
    archive.delete("data", ["secret-dir", "kept"])
    shutil.rmtree(folder / "secret-dir")
    archive.put(folder, "data")
    purge_and_check(archive, home)
    assert [subject.fields for subject in archive.descriptions("data")] == [{"title": ["Stays"]}]


def test_the_descriptions_of_a_package_and_of_a_holding_are_erased(archive, home, folder):
    for title in ("secret", "public"):
        sheet = f"filename,dc.title\n.,{title}\na,{title}\n".encode()
        archive.deposit(packages.write(f"{title}.zip", {"a": b"1", "metadata.csv": sheet}), "asset")
    archive.put(folder, "data", tags={"secret": "yes"})
    archive.describe("data", {"title": "A secret"})
    archive.delete("asset", aip=1)
    archive.delete("data")
    purge_and_check(archive, home)
    assert archive.description("asset", "a").fields == {"title": ["public"]}
