"""`verify --read-only` gives the same answers as `verify`, and changes nothing."""

import shutil
import subprocess
from pathlib import Path

import pytest

from longhold.errors import CatalogMismatch, UsageError
from tests.support import trees
from tests.support.backends import on_every_backend
from tests.support.faults import TWO_STORES, flip_at, lose_catalog, packs_in, records_in, rot
from tests.support.promises import findings, objects_in

CONTENT = b"the only copy"
NO_GRACE = "[deletion]\ngrace_days = 0\n"


@pytest.fixture
def data(tmp_path):
    return trees.build(tmp_path / "data", {"file": CONTENT, "other": b"fine"})


def state_of(home):
    return {path: (path.stat().st_mtime_ns, path.stat().st_ctime_ns) for path in [home, *home.rglob("*")]}


def test_the_command_names_damage_and_touches_no_file(longhold, home, data):
    longhold("put", data)
    before = state_of(home)
    assert "found no damage" in longhold("verify", "--read-only").out
    assert state_of(home) == before
    rot(home / "store", CONTENT)
    before = state_of(home)
    assert f"{data}/file" in longhold("verify", "--read-only", "data", code=1).out
    assert state_of(home) == before


@on_every_backend
def test_the_archive_learns_nothing_from_it(open_archive, home, data):
    (archive := open_archive(TWO_STORES)).put(data)
    archive.migrate()
    rot(home / "second", CONTENT)
    before = archive.report().stores, list(archive.jobs()), list(archive.events("data"))
    stored = objects_in(home / "store"), objects_in(home / "second")
    with archive.read_only() as view:
        assert ("bad-copy", "") in findings(view, view.verify())
    assert (archive.report().stores, list(archive.jobs()), list(archive.events("data"))) == before
    assert (objects_in(home / "store"), objects_in(home / "second")) == stored


@pytest.mark.parametrize("left", ["nothing", "a log and shared memory", "a log"])
def test_a_home_on_a_read_only_disk(archive, longhold, home, data, volume, left):
    archive.put(data)
    if left == "nothing":
        archive.close()
    disk = volume("disk", "16m")
    shutil.copytree(home, disk / "home", ignore=shutil.ignore_patterns(*["*-shm"] * (left == "a log")))
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    assert "Checked 9.2 kB of stored data" in longhold("--home", disk / "home", "verify", "--read-only").out


def test_a_store_with_no_catalog_is_checked_too(archive, home, data):
    archive.put(data)
    archive.close()
    lose_catalog(home)
    with archive.read_only() as view:
        assert view.verify().state == "done"
    flip_at(records_in(home / "store")[0], 100)
    with archive.read_only() as view:
        assert view.verify().state == "partial"
    assert not (home / "catalog.db").exists()


def test_a_catalog_of_an_earlier_release_is_not_upgraded(longhold, tmp_path):
    shutil.unpack_archive(min(Path(__file__).parents[1].glob("releases/*.tar*")), tmp_path, filter="tar")
    (old,) = tmp_path.rglob("catalog.db")
    before = state_of(old.parent)
    assert "found no damage" in longhold("--home", old.parent, "verify", "--read-only").out
    assert state_of(old.parent) == before


def test_a_put_during_the_check_does_not_disturb_it(archive, data):
    archive.put(data)
    with archive.read_only() as view:
        archive.put(data, "later")
        assert view.verify().state == "done"
        assert view.verify("data").state == "done"


def test_a_catalog_that_is_out_of_date_is_no_basis_for_an_answer(archive, home, data, tmp_path):
    archive.put(data)
    archive.close()
    shutil.copy(home / "catalog.db", tmp_path)
    archive.put(data, "later")
    archive.close()
    shutil.copy(tmp_path / "catalog.db", home)
    with pytest.raises(CatalogMismatch, match="behind the store"), archive.read_only():
        pass


def test_tape_is_checked_without_a_recall(on_tape_only):
    with on_tape_only().read_only() as view:
        job = view.verify()
        assert (job.state, job.tally.packs) == ("done", 0)
        assert job.tally.unchanged > 0
        for option in ("repair", "recall"):
            with pytest.raises(UsageError, match="read-only"):
                view.verify(**{option: True})


@on_every_backend
@pytest.mark.parametrize("removal", ["purge", "evict"])
def test_a_pack_that_is_removed_during_the_check_is_not_missing(open_archive, home, data, removal):
    archive = open_archive(NO_GRACE + TWO_STORES + '[policy]\ncache = ["one"]\n')
    archive.put(data)
    archive.migrate()
    with archive.read_only() as view:
        if removal == "purge":
            archive.delete("data")
            archive.purge()
        else:
            archive.evict(everything=True)
        assert not packs_in(home / "store")
        assert [one for one in view.findings(view.verify().id) if one.severity != "note"] == []


def test_only_the_lost_pack_is_missing_if_a_command_has_purged_another(longhold, open_archive, home, data):
    with open_archive(NO_GRACE) as archive:
        archive.put(data, "lost")
        packs_in(home / "store")[0].unlink()
        archive.put(data, "purged")
    with open_archive() as archive, archive.read_only() as view:
        longhold("rm", "purged", "--yes")
        longhold("purge")
        before = state_of(home)
        reasons = [one.reason for one in view.findings(view.verify().id) if one.code == "bad-copy"]
        assert (["'lost'" in reason for reason in reasons], state_of(home)) == ([True], before)
