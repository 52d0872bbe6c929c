import sqlite3
import zlib
from contextlib import closing

import pytest

from longhold.errors import CatalogError, Conflict, JobFailed, SettingsError
from tests.support import packages, promises, trees
from tests.support.backends import on_every_backend
from tests.support.faults import TWO_STORES, Watched, flip_at, lose_catalog, records_in
from tests.support.promises import findings

ONE_A_PACK = "[packs]\nmax_files = 1\n"


@pytest.fixture
def six_holdings(tmp_path):
    return trees.build(tmp_path / "six", {str(number): trees.noise(100_000, number) for number in range(6)})


@on_every_backend
def test_a_budget_takes_what_has_waited_longest_and_the_next_run_goes_on(open_archive, six_holdings):
    def note(what, key):
        if what == "read" and key.startswith("packs/") and key not in runs[-1]:
            runs[-1].append(key)

    runs = [[]]
    archive = open_archive(ONE_A_PACK, lambda store: Watched(store, note))
    archive.put(six_holdings)
    for _ in range(4):
        runs.append([])
        assert findings(archive, archive.verify(max_bytes=200_000)) == [("budget", "")]
    assert ([len(run) for run in runs[1:]], len({key for run in runs[1:4] for key in run})) == ([2] * 4, 6)
    assert runs[4] == runs[1]


def test_a_run_that_is_out_of_time_stops(open_archive, six_holdings, later):
    def slow(what, key):
        if what == "stat" and key.startswith("packs/"):
            later(seconds=10)

    open_archive(ONE_A_PACK).put(six_holdings)
    archive = open_archive(wrap_store=lambda store: Watched(store, slow))
    job = archive.verify(max_seconds=25)
    assert (job.tally.packs, findings(archive, job), archive.report().stores[0].never_checked) == (
        3,
        [("budget", "")],
        3,
    )


def test_each_store_is_checked_at_its_own_interval_by_the_auditor(open_archive, tree, later):
    def audited():
        archive.run(["auditor"], once=True)
        return next(
            (job.tally.packs for job in archive.jobs() if job.name == "audit" and job.id > last), None
        )

    archive = open_archive(TWO_STORES + "[audit]\ndays = 30\nstore_days = {two = 100}")
    archive.put(tree)
    archive.migrate()
    seen = []
    for days in (0, 1, 0, 1, 30, 70):
        later(days=days)
        last = next(archive.jobs()).id
        overdue = [one.overdue for one in archive.report().stores]
        seen.append((overdue, audited()))
    assert seen == [([0, 0], None), ([0, 0], 0), ([0, 0], None), ([0, 0], 0), ([1, 0], 1), ([1, 1], 2)]
    with pytest.raises(SettingsError, match="'three', which is not defined"):
        open_archive(TWO_STORES + "[audit.store_days]\nthree = 1")


def test_records_and_keys_are_checked_a_part_at_a_time(open_archive, six_holdings, home, monkeypatch):
    monkeypatch.setattr("longhold.integrity.inventory.AT_A_TIME", 4)
    archive = open_archive(ONE_A_PACK)
    archive.put(six_holdings)
    flip_at(records_in(home / "store")[5], 100)
    (home / "store/records/stray").touch()
    runs = [findings(archive, archive.verify(only_due=True)) for _ in range(9)]
    assert {run: found for run, found in enumerate(runs) if found} == {
        1: [("bad-record", "")],
        7: [("unknown-object", "")],
    }


def test_tape_is_checked_often_and_recalled_seldom(on_tape_only, xrootd, tape, later):
    archive = on_tape_only()
    later(days=91)
    job = archive.verify(only_due=True)
    assert (job.tally.packs, job.tally.unchanged, xrootd.requests(tape, "stage")) == (0, 2, [])
    assert "only the size" in list(archive.events("tree"))[-1].detail
    later(days=700)
    assert archive.verify(only_due=True).tally.packs == 2
    staged = [path.split("/")[2] for paths in xrootd.requests(tape, "stage") for path in paths]
    assert sorted(staged) == ["bundles", "indexes", "ledgers"]
    assert len(xrootd.requests(tape, "evict")) >= 1
    assert (archive.verify(only_due=True).tally.packs, archive.copies().stores[0].packs) == (0, 0)


def test_tape_is_checked_by_the_checksum_that_its_server_keeps(on_tape_only, xrootd, tape, monkeypatch):
    """CTA keeps the checksum of an offline file. A plain xrootd does not."""
    archive, folder = on_tape_only(), xrootd.folder_of(tape)
    kept = {str(one.relative_to(folder)): zlib.adler32(one.read_bytes()) for one in xrootd.objects(tape)}
    monkeypatch.setattr("longhold.stores.xrootd.XrootdStore.adler32", lambda _, key: kept[key])
    assert archive.verify().state == "done"
    assert "confirmed the server's ADLER32" in list(archive.events("tree"))[-1].detail
    kept[next(key for key in kept if key.startswith("bundles"))] += 1
    assert findings(archive, archive.verify()) == [("bad-copy", "")] * 2
    assert xrootd.requests(tape, "stage") == []


def test_a_rotten_ledger_is_noticed_and_sent_again(on_tape_only, xrootd, tape):
    archive = on_tape_only()
    flip_at(xrootd.objects(tape, "ledgers/*")[0], 600)
    assert findings(archive, archive.verify()) == [("bad-record", ""), ("not-copied", "")]
    archive.migrate()
    assert archive.report().stores[1].records_owed == 0
    assert (findings(archive, archive.verify()), len(xrootd.objects(tape, "ledgers/*"))) == ([], 1)


@on_every_backend
def test_last_weeks_backup_brings_the_accounts_and_the_stores_bring_the_rest(
    open_archive, longhold, tree, home
):
    archive = open_archive("[deletion]\ngrace_days = 0")
    archive.put(tree)
    archive.users.add("ada", ["api"], password="a long enough password")
    archive.set_quota("climate", 10**9)
    unfinished = archive.verify().id, archive._queue.submit("verify", "ada", None, {}, (), True)
    assert "saved the catalog as" in longhold("catalog", "backup").out
    archive.deposit(packages.write(tree.parent / "sip.zip", packages.uof()))
    archive.delete("tree", ["tree/raw/b.dat"])
    archive.purge()
    expected = promises.contents(archive), promises.bookkeeping(archive)
    with pytest.raises(Conflict, match="Move the old catalog file"):
        archive.restore_catalog()
    archive.close()
    lose_catalog(home)
    assert "are as they were at the time of the backup" in longhold("catalog", "restore").err
    assert (promises.contents(archive), promises.bookkeeping(archive)) == expected
    assert (archive.users.get("ada").name, archive.usage()[0].quota) == ("ada", 10**9)
    assert [archive.job(one).state for one in unfinished] == ["done", "interrupted"]
    assert archive.report().last_backup
    promises.check_sound(archive)


def test_no_backup_is_written_under_an_empty_mount_point(open_archive, tree, tmp_path):
    archive = open_archive(f'[backup]\npath = "{tmp_path}/disk/backups"')
    archive.put(tree)
    archive.backup_catalog()
    (tmp_path / "disk/backups").rename(tmp_path / "unmounted")
    with pytest.raises(JobFailed, match="mounted"):
        archive.backup_catalog()
    (tmp_path / "disk/backups").mkdir()
    assert archive.backup_catalog().state == "done"


def test_scheduled_backups_are_private_and_the_oldest_are_removed(
    open_archive, tree, home, later, longhold, smtp
):
    archive = open_archive("[backup]\nkeep = 2\n[audit]\nevery_hours = 0")
    archive.put(tree)
    for hours in (0, 25, 1, 25, 25):
        later(hours=hours)
        archive.run(["auditor"], once=True)
    files = sorted((home / "backups").iterdir())
    assert (
        [job.kind for job in archive.jobs()].count("backup"),
        [one.stat().st_mode & 0o777 for one in files],
    ) == (3, [0o600] * 2)
    with closing(sqlite3.connect(files[1])) as backup:
        assert backup.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    (home / "backups").rename(home / "saved")
    (home / "backups").touch()
    later(hours=25)
    archive.run(["auditor", "stats"], once=True)
    assert "Catalog backup failed" in smtp.subjects
    archive.close()
    lose_catalog(home)
    with pytest.raises(CatalogError, match="not a catalog backup"):
        archive.restore_catalog(tree / "raw/a.dat")
    assert "could not be recovered" in longhold("rebuild").err
