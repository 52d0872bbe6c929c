"""A loader's process is killed in each step, with the store up and with it down."""

import os
import signal
from contextlib import ExitStack, contextmanager

import pytest

from longhold import Archive
from longhold.deposit.workarea import WorkArea
from longhold.errors import Conflict
from longhold.jobs.lease import Lease
from tests.support import promises, trees
from tests.support.crashes import in_child
from tests.support.faults import SMALL_PACKS, Gate, on, packs_in
from tests.support.packages import ID, mets_xml, read, retrieved, running, uof, write
from tests.support.waiting import wait_for

STEPS = ["unpack", "virus_scan", "validate", "checksum", "identify", "store_aip", "update_data_management"]


def load_until(home, moment):
    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    @contextmanager
    def beginning_step(lease, name, real=Lease.beginning_step):
        with real(lease, name) as tx:
            yield tx
        if name == moment != "store_aip":
            die()

    Lease.beginning_step = beginning_step
    os.environ["LONGHOLD_DEPOSIT_IDENTIFY"] = str(moment == "identify").lower()
    wrap = {"store_aip": on("written", die), "past the commit": on("write", die, "records/")}.get(moment)
    Archive(home, wrap_store=wrap).run(["loader"], once=True)


def kill_a_loader(home, moment):
    assert in_child(load_until, home, moment) == -signal.SIGKILL


@pytest.fixture
def archive(open_archive, home, tree):
    """Return an archive in which ticket 2 is queued."""
    archive = open_archive(SMALL_PACKS + "[jobs]\nmax_retries = 1")
    archive.put(tree / "notes.txt")
    write(home / "upload/sip.zip", uof())
    archive.run(["scheduler"], once=True)
    return archive


def check_taken_in(archive, home):
    assert retrieved(archive) == uof()
    assert [(identifier, package.version) for identifier, package in archive.search("strassen")] == [(ID, 1)]
    assert trees.files_in(home / "upload") == {}
    assert os.listdir(home / "work") == ["presence"]
    promises.check_sound(archive)


@pytest.mark.parametrize("store", ["up", "down"])
@pytest.mark.parametrize("step", STEPS)
def test_the_purger_rolls_back_and_queues_the_package_again(archive, home, step, store):
    kill_a_loader(home, step)
    assert len(packs_in(home / "store")) == {"store_aip": 2, "update_data_management": 3}.get(step, 1)
    archive.run(["loader"], once=True)
    assert (archive.job(2).state, (home / "work/ticket-2").exists()) == ("running", True)
    if store == "down":
        (home / "store").rename(home / "unmounted")
        with running(archive, "purger"):
            if step == "update_data_management":
                assert "can be deleted from it" in wait_for(lambda: archive.job(2).waiting_for)
            else:
                wait_for(lambda: archive.job(2).state == "fatal")
                assert ("warning" in [entry.name for entry in archive.steps(2)]) == (step == "store_aip")
        (home / "unmounted").rename(home / "store")
    with running(archive, "purger"):
        wait_for(lambda: archive.job(2).state == "fatal" and len(packs_in(home / "store")) == 1)
    activities = {
        "unpack": "unpacking",
        "virus_scan": "scanning",
        "validate": "validating",
        "checksum": "comparing",
        "identify": "identifying",
        "store_aip": "writing",
        "update_data_management": "adding",
    }
    assert f"stopped unexpectedly while it was {activities[step]}" in archive.job(2).error
    assert (archive.ticket(2).next, archive.ticket(3).previous, archive.job(3).state) == (3, 2, "queued")
    assert (list(archive.search("strassen")), os.listdir(home / "work")) == ([], ["presence"])
    with pytest.raises(Conflict, match="was deposited again as job 3"):
        archive.retry(2)
    archive.run(["loader"], once=True)
    assert archive.job(3).state == "done"
    check_taken_in(archive, home)


@pytest.mark.parametrize("store", ["up", "down"])
def test_past_the_commit_point_the_purger_finishes_the_ingest(archive, home, store):
    kill_a_loader(home, "past the commit")
    if store == "down":
        (home / "store").rename(home / "unmounted")
        with running(archive, "purger"):
            wait_for(lambda: "change records" in (archive.job(2).waiting_for or ""))
        assert len(trees.files_in(home / "upload")) == 1
        (home / "unmounted").rename(home / "store")
    with running(archive, "purger"):
        wait_for(lambda: (home / "receipts/sip.zip.2.json").exists())
    assert [(job.id, job.state) for job in archive.jobs()] == [(2, "done"), (1, "done")]
    check_taken_in(archive, home)


def test_a_purge_erases_the_name_from_the_tickets_of_dead_loaders(open_archive, archive, home, later):
    kill_a_loader(home, "validate")
    archive.run(["purger"], once=True)
    archive.run(["loader"], once=True)
    assert [job.state for job in archive.jobs()] == ["done", "fatal", "done"]
    later(days=91)  # The dead ticket must outlast the expiry of old jobs.
    purging = open_archive("[deletion]\ngrace_days = 0\n")
    purging.verify()
    purging.delete(ID)
    assert purging.purge().state == "done"
    assert [line for line in purging.audit() if "sip.zip" in line.subject] == []
    assert b"sip.zip" not in (purging.ticket(2).file_name, purging.ticket(3).file_name)


def test_a_package_that_keeps_killing_loaders_ends_in_the_error_area(archive, home):
    for _ in range(2):
        kill_a_loader(home, "validate")
        archive.run(["purger"], once=True)
    assert [job.state for job in archive.jobs()] == ["fatal", "fatal", "done"]
    assert read(home / "error/3-sip.zip") == uof()
    assert "not queued again" in (home / "error/3-sip.zip.report.txt").read_text()
    assert archive.retry(3).state == "done"
    check_taken_in(archive, home)


def test_a_live_loader_is_left_alone_and_one_that_is_shut_down_hands_its_ticket_back(
    archive, open_archive, home
):
    gate = Gate()
    with running(open_archive(wrap_store=on("written", gate)), "loader") as stop:
        gate.wait()
        archive.run(["purger"], once=True)
        assert (archive.job(2).state, len(packs_in(home / "store"))) == ("running", 2)
        stop.set()
        gate.open()
    assert len(packs_in(home / "store")) == 1
    archive.run(["loader"], once=True)
    assert archive.job(2).state == "done"
    check_taken_in(archive, home)


def test_a_loader_does_not_block_on_an_asset_that_a_dead_loader_holds(archive, home, monkeypatch):
    kill_a_loader(home, "checksum")
    write(home / "upload/again.zip", uof())
    archive.run(["scheduler"], once=True)
    monkeypatch.setenv("LONGHOLD_DEPOSIT_HOLD_SECONDS", "600")
    with Archive(home) as other:
        other.run(["loader"], once=True)
    assert archive.job(3).waiting_for.startswith("job 2, whose package was uploaded earlier")


def test_a_metadata_update_does_not_overtake_the_package_before_it(archive, open_archive, home):
    write(home / "upload/update.zip", {"mets.xml": mets_xml(title="Atlas of rivers")})
    archive.run(["scheduler"], once=True)
    held = ExitStack()
    held.enter_context(WorkArea(str(home / "work")).locked(2))
    with held, running(open_archive(), "loader"):
        wait_for(lambda: archive.job(2).state == "running")
        with running(archive, "loader"):
            assert "job 2, whose package was uploaded earlier" in wait_for(lambda: archive.job(3).waiting_for)
            held.close()
            wait_for(lambda: archive.job(3).ended)
    assert [archive.ticket(number).outcome for number in (2, 3)] == ["stored", "updated"]
