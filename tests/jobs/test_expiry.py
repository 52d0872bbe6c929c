"""Old jobs are removed, and nothing that depends on them is lost."""

import os
from unittest import mock

import pytest
from sqlalchemy import func, select

from longhold import Archive
from longhold.catalog import job_expiry, jobs, schema
from longhold.deposit.ingest import Ingest
from longhold.deposit.retrieve import Retrieve
from longhold.errors import Conflict, Interrupted, JobFailed, NotFound
from longhold.nearline.stage import recall_for_reader
from tests.support import packages, trees


def rows_in(archive, table):
    with archive._catalog.reading() as tx:
        return tx.scalar(select(func.count()).select_from(table))


def kinds_of(archive):
    return [job.kind for job in archive.jobs()][::-1]


@pytest.fixture
def on_a_server(database_url, monkeypatch):
    monkeypatch.setenv("LONGHOLD_CATALOG_URL", database_url)


@pytest.mark.every_database
def test_a_database_server_removes_a_job_with_its_ticket(on_a_server, home, tmp_path, later):
    with Archive(home) as archive:
        for _ in range(2):
            with pytest.raises(JobFailed):
                archive.deposit(packages.write(tmp_path / "refused.zip", {"a": b"1"}))
        later(days=91)
        archive.put(trees.build(tmp_path / "tree", {"a": b"1"}))
        assert (kinds_of(archive), rows_in(archive, schema.tickets)) == (["deposit", "put"], 1)


def test_old_jobs_go_but_puts_keep_a_summary_and_each_kind_its_newest_job(
    archive, tree, tmp_path, later, monkeypatch
):
    monkeypatch.setattr(job_expiry, "WINDOW", 2)
    os.mkfifo(tree / "pipe")
    put = archive.put(tree)
    old_get, _ = (archive.get("tree", target=tmp_path / name) for name in "ab")
    archive.verify()
    archive.put(trees.build(tmp_path / "other", {"a": b"1"}))
    lines, events = list(archive.audit()), list(archive.events("tree"))

    later(days=89)
    archive.get("tree", target=tmp_path / "c")
    assert (len(kinds_of(archive)), rows_in(archive, schema.findings)) == (6, 1)

    later(days=2)
    newest = archive.get("tree", target=tmp_path / "d")
    assert (kinds_of(archive), newest.id) == (["put", "verify", "put", "get", "get"], 7)
    assert (rows_in(archive, schema.findings), rows_in(archive, schema.job_pages)) == (0, 0)
    assert (archive.job(put.id).tally, archive.job(put.id).state) == (put.tally, "partial")
    assert [(step.name, "90 days" in step.detail) for step in archive.steps(put.id)] == [("expired", True)]
    assert (list(archive.audit()), list(archive.events("tree"))[: len(events)]) == (lines, events)
    with pytest.raises(NotFound):
        archive.job(old_get.id)
    with pytest.raises(Conflict, match=r"jobs\.keep_days"):
        archive.retry(put.id)
    assert archive.put(tree).id == 8  # It does not resume the job whose paths are gone.


def test_zero_keeps_every_job(open_archive, tree, later):
    archive = open_archive("[jobs]\nkeep_days = 0\n")
    archive.put(tree), archive.verify(), archive.verify()
    later(days=1000)
    archive.verify()
    assert len(kinds_of(archive)) == 4


def test_a_purge_still_finds_the_names_and_the_download_of_expired_jobs(open_archive, home, tmp_path, later):
    archive = open_archive("[deletion]\ngrace_days = 0\n")
    with pytest.raises(JobFailed):
        archive.deposit(packages.write(tmp_path / "refused.zip", {"a": b"1"}))
    for name in ("secret", "other"):
        archive.deposit(packages.write(tmp_path / f"{name}.zip", {"a": name.encode()}), f"{name}-name")
        archive.retrieve(f"{name}-name", target="dip.zip", queue=True)
    archive.run(["retriever"], once=True)
    later(days=91)
    archive.verify()
    assert kinds_of(archive) == ["deposit", "retrieve", "deposit", "retrieve", "verify"]
    assert rows_in(archive, schema.tickets) == 2

    archive.delete("secret-name")
    assert archive.purge().state == "done"
    assert [line for line in archive.audit() if "secret" in line.subject + line.detail] == []
    assert len(list(home.glob("download/*"))) == 1


@pytest.mark.parametrize("days", [0, 91])
def test_a_purge_finds_what_jobs_that_ended_early_have_left(open_archive, home, tmp_path, later, days):
    archive = open_archive("[deletion]\ngrace_days = 0\n")
    with mock.patch.object(Ingest, "finish", side_effect=KeyboardInterrupt), pytest.raises(Interrupted):
        archive.deposit(packages.write(tmp_path / "secret.zip", {"a": b"1"}), "secret")
    archive.deposit(packages.write(tmp_path / "other.zip", {"a": b"2"}), "other")
    archive.retrieve("secret", target="dip.zip", queue=True)
    with mock.patch.object(Retrieve, "finish", lambda _, lease: archive.cancel(lease.job_id)):
        archive.run(["retriever"], once=True)
    assert len(list(home.glob("download/*"))) == 1
    archive.retrieve("other", target=tmp_path / "dip.zip")
    later(days=days)
    archive.verify()

    archive.delete("secret")
    assert archive.purge().state == "done"
    assert [line for line in archive.audit() if "secret" in line.subject + line.detail] == []
    assert list(home.glob("download/*")) == []


@pytest.mark.parametrize("days", [0, 91])
def test_a_purge_finds_the_interrupted_deposit_that_was_repeated(open_archive, tmp_path, later, days):
    archive = open_archive("[deletion]\ngrace_days = 0\n")
    package, other = (packages.write(tmp_path / f"{name}.zip", {"a": b"1"}) for name in ("secret", "other"))
    for path in (package, other):
        with mock.patch.object(Ingest, "plan", side_effect=KeyboardInterrupt), pytest.raises(Interrupted):
            archive.deposit(path, path.stem)
    assert archive.deposit(package, "secret").job.id == 3
    assert (archive.ticket(1).next, archive.ticket(2).next) == (3, None)
    for resume_or_stop in (archive.retry, archive.cancel):
        with pytest.raises(Conflict, match="was deposited again as job 3"):
            resume_or_stop(1)
    later(days=days)
    archive.verify()

    archive.delete("secret")
    assert archive.purge().state == "done"
    subjects = [line.subject for line in archive.audit(event="deposit")]
    assert "other.zip" in subjects
    assert [subject for subject in subjects if "secret" in subject] == []


def test_recalls_for_readers_go_and_a_key_stays_bound_to_its_request(archive, tree, later):
    first, _ = archive.put(tree), archive.put(tree, "other")
    holding = archive.holding("tree")
    with archive._catalog.writing() as tx:
        jobs.change(tx, first.id, reference="key", fingerprint="digest")
        for pack in (1, 2, 3):
            jobs.end(tx, recall_for_reader(tx, archive._queue, "ada", holding, pack), "done")
    later(days=91)
    archive.verify()
    assert kinds_of(archive) == ["put", "put", "stage", "verify"]
    assert [step.name for step in archive.steps(first.id)] == ["expired"]
    with archive._catalog.reading() as tx:
        assert jobs.with_reference(tx, archive.user, "key") == (first.id, "digest")
