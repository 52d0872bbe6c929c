import hashlib
import json
import os
import signal
import threading
from pathlib import Path

import pytest

from longhold.errors import JobFailed, StoreError
from tests.support import promises, trees
from tests.support.backends import on_every_backend
from tests.support.faults import failing, lose_catalog, on
from tests.support.packages import CONTENT, ID, ingest_uploads, read, retrieved, running, uof, write
from tests.support.waiting import wait_for

BROKEN = uof() | {"content/atlas.pdf": b"other"}


@pytest.fixture
def upload(home):
    (home / "upload").mkdir(parents=True)
    return home / "upload"


def states(archive):
    return [job.state for job in archive.jobs()][::-1]


def receipt(folder, name):
    return json.loads((folder / name).read_text())


@on_every_backend
@pytest.mark.parametrize("name", ["sip.zip", "sip"])
def test_an_upload_is_removed_only_after_done_and_leaves_a_receipt(archive, home, upload, name):
    write(upload / name, uof())
    before = list(trees.files_in(upload).values())
    archive.run(["scheduler"], once=True)
    archive.run(["scheduler"], once=True)
    assert states(archive) == ["queued"]
    assert sorted(trees.files_in(upload).values()) == sorted(before)
    archive.run(["loader"], once=True)
    assert (states(archive), list(upload.rglob("*"))) == (["done"], [upload / ".queued"])
    told = receipt(home / "receipts", f"{name}.1.json")
    assert [told[key] for key in ("ticket", "state", "identifier", "aip", "scan")] == [
        1,
        "done",
        ID,
        1,
        "not-scanned",
    ]
    assert {file["path"]: file["sha256"] for file in told["files"]} == {
        path: hashlib.sha256(data).hexdigest() for path, data in uof().items()
    }
    assert [finding["code"] for finding in told["findings"]] == ["not-scanned"]


def test_unfinished_uploads_are_left_alone_until_they_are_renamed_or_closed(archive, upload):
    whole = write("sip.zip", uof()).read_bytes()
    for name in ("1.tmp", "2.TMP", "3.zip.filepart", ".4.zip.Xy3k"):
        (upload / name).write_bytes(whole)
    with (upload / "slow.zip").open("wb", buffering=0) as slow:
        slow.write(whole[:100])
        ingest_uploads(archive)
        assert states(archive) == []
        slow.write(whole[100:])
    (upload / "1.tmp").rename(upload / "1.zip")
    ingest_uploads(archive)
    assert states(archive) == ["done", "done"]


def test_an_upload_that_grows_between_two_checks_is_not_taken(archive, upload):
    class GrowsMeanwhile(threading.Event):
        def wait(self, _):
            write(upload / "sip", {"more": b"x"})

    write(upload / "sip", uof())
    archive.run(["scheduler"], once=True, stop=GrowsMeanwhile())
    assert states(archive) == []


def test_a_second_upload_of_a_name_is_a_second_package(archive, upload):
    for title in ("First", "Second"):
        write(upload / "sip.zip", uof(title=title))
        archive.run(["scheduler"], once=True)
    archive.run(["loader"], once=True)
    assert [retrieved(archive, aip=aip) for aip in (1, 2)] == [uof(title="First"), uof(title="Second")]


@pytest.mark.parametrize("name", ["sip.zip", "sip", "n" * 251 + ".zip"], ids=["file", "folder", "long name"])
@pytest.mark.parametrize("volumes", [1, 2])
def test_a_refused_package_moves_to_the_error_area_beside_its_report(
    archive, home, upload, volume, name, volumes
):
    if volumes == 2:
        volume("home/error", "5m")
    write(upload / name, BROKEN)
    ingest_uploads(archive)
    package, report = sorted((home / "error").iterdir())
    assert (read(package) if package.is_file() else trees.files_in(package)) == BROKEN
    assert "file:     content/atlas.pdf\n  expected: 3000\n  found:    5\n" in report.read_text()
    assert f"found:    {hashlib.sha1(b'other').hexdigest()}" in report.read_text()
    assert (states(archive), trees.files_in(upload)) == (["error"], {})
    (told,) = (home / "receipts").iterdir()
    assert json.loads(told.read_text())["state"] == "error"


@on_every_backend
def test_retry_takes_a_package_from_the_error_area_and_clears_that(open_archive, home, upload):
    write(upload / "sip.zip", uof())
    refusing = open_archive('[deposit]\nunknown_types = "refuse"')
    ingest_uploads(refusing)
    with pytest.raises(JobFailed):
        refusing.retry(1)
    assert sorted(os.listdir(home / "error")) == ["1-sip.zip", "1-sip.zip.report.txt"]
    assert open_archive("").retry(1).state == "done"
    assert os.listdir(home / "error") == []
    assert receipt(home / "receipts", "sip.zip.1.json")["state"] == "done"


def test_unknown_endings_links_and_plain_files_are_reported(archive, home, upload, tmp_path):
    outside = write(tmp_path / "outside.zip", uof())
    (upload / "a.rar").write_bytes(b"x")
    (upload / "b.zip").symlink_to(outside)
    write(upload / "c.zip", {"a": b"1"})
    ingest_uploads(archive)
    codes = {
        path.name[0]: json.loads(path.read_text())["findings"][-1]["code"] for path in home.glob("receipts/*")
    }
    assert codes == {"a": "unknown-ending", "b": "link", "c": "identifier"}
    assert (outside.exists(), list(archive.holdings())) == (True, [])


def test_a_link_in_place_of_the_queue_is_not_followed(archive, upload, out):
    out.mkdir()
    (upload / ".queued").symlink_to(out)
    write(upload / "sip.zip", uof())
    ingest_uploads(archive)
    assert (list(out.iterdir()), (upload / "sip.zip").exists()) == ([], True)


def test_an_upload_that_was_added_to_after_the_commit_is_not_removed(open_archive, upload):
    def add():
        for folder in upload.glob(".queued/*/sip"):
            (folder / "late").write_bytes(b"the only copy")

    write(upload / "sip", uof())
    ingest_uploads(open_archive(wrap_store=on("write", add, prefix="records/")))
    assert [path.read_bytes() for path in upload.glob("changed-*-sip/late")] == [b"the only copy"]


def test_each_folder_has_its_owner_and_group_and_no_other_group_adds_to_their_assets(open_archive, home):
    folders = {"maps": "geo", "charts": "geo", "music": "arts"}
    archive = open_archive(
        "".join(
            f'[uploads.{name}]\npath = "{name}/in"\nreceipts = "{name}/out"\n'
            f'owner = "{name}"\ngroup = "{group}"\n'
            for name, group in folders.items()
        )
    )
    for name in folders:
        write(home / name / "in/sip.zip", uof(title=name))
        ingest_uploads(archive)
    assert (archive.holding(ID).owner, archive.holding(ID).group) == ("maps", "geo")
    assert states(archive) == ["done", "done", "error"]
    assert "belongs to another owner" in receipt(home / "music/out", "sip.zip.3.json")["error"]


def test_a_cancelled_ticket_keeps_its_package(archive, home, upload):
    write(upload / "sip.zip", uof())
    archive.run(["scheduler"], once=True)
    archive.cancel(1)
    assert read(home / "error/1-sip.zip") == uof()


def test_the_loss_of_the_catalog_loses_no_waiting_or_refused_package(archive, home, upload):
    write(upload / "sip.zip", BROKEN)
    ingest_uploads(archive)
    archive.deposit(write("other.zip", uof(identifier="other")))
    write(upload / "sip.zip", BROKEN | {"more": b""})
    archive.run(["scheduler"], once=True)
    archive.close()
    lose_catalog(home)
    archive.rebuild()
    ingest_uploads(archive)
    assert sorted(len(read(path)) for path in home.glob("error/*.zip")) == [4, 5]


def test_a_full_work_area_holds_the_ticket_and_does_not_blame_the_package(archive, home, upload, volume):
    volume("home/work", "1m")
    small = {f"content/{n}": trees.noise(50_000, n) for n in range(60)}
    write(upload / "a.zip", uof(small, identifier="a"))
    write(upload / "b.tar.gz", uof(small, identifier="b"))
    write(upload / "c.zip", uof())
    archive.run(["scheduler"], once=True)
    with running(archive, "loader"):
        wait_for(lambda: archive.job(3).state == "done")
        for held in (1, 2):
            assert "free space in the work area" in wait_for(lambda: archive.job(held).waiting_for)  # noqa: B023
        volume("home/work", "20m")
        wait_for(lambda: states(archive) == ["done"] * 3)
    assert not (home / "error").exists()


def test_real_processes_a_standby_scheduler_and_two_loaders(archive, longhold, home, upload):
    first = longhold.start("run", "scheduler")
    assert any("watching" in line for line in first.stderr)
    standby = longhold.start("run", "scheduler", "loader", "purger")
    assert any("standing by" in line for line in standby.stderr)
    others = longhold.start("run", "loader", "retriever")
    for number in range(12):
        write(upload / "sip.tmp", uof(identifier=f"id-{number}")).rename(upload / f"{number}.tar")
        if number == 5:
            wait_for(lambda: list(archive.tickets("0.tar")))
            first.kill()
    wait_for(lambda: len(list(home.glob("receipts/*"))) == 12)
    assert states(archive) == ["done"] * 12
    queued = longhold("retrieve", "id-3", "--target", "three.zip", "--queue", "--json").json
    wait_for(lambda: archive.job(queued["id"]).state == "done")
    assert Path(queued["path"]) == home / "download/13-three.zip"
    assert read(queued["path"]).items() >= CONTENT.items()
    for process in (standby, others):
        process.send_signal(signal.SIGTERM)
        longhold.finish(process)
    promises.check_sound(archive)


def test_a_folder_waits_while_it_holds_a_stalled_transfer(archive, upload):
    write(upload / "sip", uof() | {"content/more.pdf.filepart": b"half"})
    ingest_uploads(archive)
    assert states(archive) == []
    (upload / "sip/content/more.pdf.filepart").unlink()
    ingest_uploads(archive)
    assert states(archive) == ["done"]


@on_every_backend
def test_an_upload_that_is_stored_after_a_later_one_is_told_so(open_archive, archive, upload):
    write(upload / "old.zip", uof({"content/a": b"old"}))
    ingest_uploads(open_archive(wrap_store=on("write", failing(StoreError("it is broken"), 1))))
    write(upload / "new.zip", uof({"content/a": b"new"}))
    ingest_uploads(archive)
    archive.retry(1)
    assert "overtaken" in [finding.code for finding in archive.findings(1)]
