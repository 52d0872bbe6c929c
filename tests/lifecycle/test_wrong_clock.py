"""A clock that is far behind or far ahead must not decide what is destroyed or kept."""

import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from longhold.errors import Retained
from tests.support import trees
from tests.support.backends import on_every_backend
from tests.support.clocks import clock_off_by
from tests.support.faults import flip_at, lose_catalog, packs_in, records_in
from tests.support.promises import check_round_trip, findings

DAY, YEAR, RIGHT = timedelta(days=1), timedelta(days=365), timedelta()
NO_GRACE = "[deletion]\ngrace_days = 0\n"


class Machine:
    """Stands in for the boot clock, and for the real time that passes."""

    def __init__(self):
        self.boot, self.uptime, self.passed = 1, timedelta(hours=1), timedelta()

    def wait(self, time):
        self.uptime += time
        self.passed += time

    def reboot(self):
        self.boot, self.uptime = self.boot + 1, timedelta(minutes=1)

    def clock(self, error=RIGHT):
        return clock_off_by(self.passed + error)

    def purge(self, archive, error=RIGHT):
        """Return how many deletions have become final."""
        with self.clock(error):
            return archive.purge().tally.removed


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setattr("longhold.util.clock.boot_clock", lambda: (str(machine.boot), machine.uptime))
    return machine


@pytest.fixture
def data():
    return trees.build("data", {"a": b"the first file", "b": b"the second file"})


@on_every_backend
def test_a_deletion_under_a_clock_that_is_behind_can_still_be_undone(archive, data):
    archive.put(data)
    with clock_off_by(-30 * DAY):
        archive.delete("data")
    (finding,) = archive.findings(archive.purge().id)
    assert "its grace period lasts 168 more hours" in finding.reason
    archive.undelete("data")
    check_round_trip(archive, "data", data)


@pytest.mark.parametrize(
    ("at_deletion", "at_purge"), [(-30 * YEAR, RIGHT), (30 * YEAR, RIGHT), (RIGHT, 30 * DAY), (RIGHT, -YEAR)]
)
def test_in_one_boot_the_grace_period_has_its_true_length(archive, data, machine, at_deletion, at_purge):
    archive.put(data)
    with machine.clock(at_deletion):
        archive.delete("data")
    archive.rebuild()
    machine.wait(6.9 * DAY)
    assert machine.purge(archive, at_purge) == 0
    machine.wait(0.2 * DAY)
    assert machine.purge(archive, at_purge) == 1


def test_reboots_do_not_lengthen_the_grace_period(archive, data, machine):
    archive.put(data)
    archive.delete("data")
    for final in (0, 1):
        machine.wait(4 * DAY)
        machine.reboot()
        assert machine.purge(archive) == final


@pytest.mark.parametrize(
    ("at_deletion", "at_purge"), [(-30 * DAY, RIGHT), (30 * YEAR, RIGHT), (RIGHT, 2 * YEAR), (RIGHT, -YEAR)]
)
def test_after_a_reboot_an_implausible_date_starts_the_grace_period_again(
    archive, data, machine, at_deletion, at_purge
):
    archive.put(data)
    with machine.clock(at_deletion):
        archive.update("data", tags={"a": "b"})
        archive.delete("data")
    machine.reboot()
    with machine.clock(at_purge):
        archive.verify()  # Its record has the wrong time too.
    for final in (0, 0, 1):
        assert machine.purge(archive, at_purge) == final
        machine.wait(4 * DAY)
        machine.reboot()


def test_a_grace_period_that_started_again_under_the_wrong_clock_is_not_lost(archive, data, machine):
    archive.put(data)
    with machine.clock(-60 * DAY):
        archive.delete("data")
    for error in (-30 * DAY, RIGHT):
        machine.reboot()
        assert machine.purge(archive, error) == 0


def test_an_earlier_record_from_the_future_delays_a_purge_only_once(archive, data, machine):
    with machine.clock(30 * YEAR):
        archive.put(data)
    archive.delete("data")
    for final in (0, 1):
        machine.wait(8 * DAY)
        machine.reboot()
        assert machine.purge(archive) == final


def test_the_grace_period_survives_the_loss_of_the_catalog(archive, data, home):
    archive.put(data)
    with clock_off_by(-30 * DAY):
        archive.delete("data")
    archive.close()
    lose_catalog(home)
    archive.rebuild()
    assert findings(archive, archive.purge()) == [("kept", "")]


def test_serve_purges_a_deletion_that_is_dated_in_the_future(open_archive, data, machine):
    archive = open_archive("[deletion]\npurge_hours = 0.000001")
    archive.put(data)
    with machine.clock(30 * YEAR):
        archive.delete("data")
    machine.wait(8 * DAY)
    with machine.clock():
        archive.run(["archive-put"], once=True)
    assert list(archive.deletions()) == []


@pytest.mark.parametrize(("at_deletion", "at_purge"), [(-30 * DAY, RIGHT), (RIGHT, 30 * DAY)])
def test_serve_does_not_purge_after_a_reboot_at_which_the_clock_has_jumped(
    open_archive, data, machine, at_deletion, at_purge
):
    archive = open_archive("[deletion]\npurge_hours = 0.000001")
    with machine.clock(-40 * DAY):
        archive.put(data)
    with machine.clock(at_deletion):
        archive.delete("data")
    for pending in (1, 0):
        machine.reboot()
        with machine.clock(at_purge):
            archive.run(["archive-put"], once=True)
        assert len(list(archive.deletions())) == pending
        machine.wait(20 * DAY)


def test_a_clock_that_jumps_ahead_does_not_end_a_retention(open_archive, data, machine):
    archive = open_archive(NO_GRACE)
    archive.put(data)
    archive.delete("data", ["data/a"])
    archive.retain("data", datetime.now(UTC) + YEAR)
    with machine.clock(2 * YEAR), pytest.raises(Retained, match="clock has jumped"):
        archive.delete("data")
    assert machine.purge(archive, 2 * YEAR) == 0
    machine.wait(YEAR + DAY)
    with machine.clock():
        archive.delete("data")
    assert machine.purge(archive) == 2


def test_a_retained_holding_that_was_deleted_under_a_wrong_clock_is_not_purged(open_archive, data, machine):
    archive = open_archive(NO_GRACE)
    archive.put(data)
    archive.retain("data", datetime.now(UTC) + YEAR)
    machine.reboot()
    with machine.clock(2 * YEAR):
        archive.delete("data", ["data/a"])
        archive.delete("data")
    assert machine.purge(archive) == 0
    archive.undelete("data")
    archive.undelete("data")
    check_round_trip(archive, "data", data)


def test_a_purge_under_a_clock_that_is_behind_leaves_a_running_get_its_packs(open_archive, data, out):
    archive = open_archive(NO_GRACE)
    archive.put(data)
    archive.delete("data", ["data/a"])
    job = archive.get("data", target=out, queue=True)
    archive._app.worker.run_next(job.id)
    with clock_off_by(-30 * DAY):
        archive.purge()
    assert "may still be reading" in next(archive.findings(archive.purge().id)).reason
    archive.run(["transfer-get"], once=True)
    assert (out / "data/b").read_bytes() == b"the second file"


def test_the_newest_backup_is_kept_and_restored(open_archive, data, home):
    archive = open_archive("[backup]\nkeep = 1")
    archive.put(data)
    with clock_off_by(30 * YEAR):
        archive.backup_catalog()
    archive.set_quota("climate", 5)
    archive.backup_catalog()
    archive.close()
    lose_catalog(home)
    archive.restore_catalog()
    assert 5 in [group.quota for group in archive.usage()]


def test_checks_that_are_dated_in_the_future_are_due(archive, data, home):
    archive.put(data)
    with clock_off_by(30 * YEAR):
        archive.verify(only_due=True)
    assert archive.report().stores[0].overdue == 1
    flip_at(records_in(home / "store")[0], 100)
    job = archive.verify(only_due=True)
    assert (job.tally.packs, findings(archive, job)) == (1, [("bad-record", "")])
    assert archive.verify(only_due=True).tally.packs == 0


def test_a_ledger_that_was_read_in_the_future_is_read_again(tiered, xrootd, tape, data):
    archive = tiered()
    with clock_off_by(30 * YEAR):
        archive.put(data)
        archive.migrate()
    xrootd.take_offline(tape)
    archive.verify(only_due=True)
    assert "ledgers/" in str(xrootd.requests(tape, "stage"))


def test_packs_that_are_dated_in_the_future_go_to_tape(tiered, xrootd, tape, data):
    archive = tiered()
    with clock_off_by(30 * YEAR):
        archive.put(data)
    archive.run(["archive-put"], once=True)
    assert len(xrootd.objects(tape, "bundles/*/*")) == 1


def test_a_rebuild_takes_the_bundle_that_replaced_a_rotten_one(tiered, xrootd, tape, data, home):
    archive = tiered()
    with clock_off_by(30 * YEAR):
        archive.put(data)
        archive.migrate()
    archive.rebuild()
    (bundle,) = xrootd.objects(tape, "bundles/*/*")
    flip_at(bundle, bundle.read_bytes().index(b"the first file"))
    archive.verify(repair=True)
    archive.migrate()
    assert len(xrootd.objects(tape, "bundles/*/*")) == 2
    archive.close()
    lose_catalog(home)
    shutil.rmtree(home / "store")
    archive.rebuild(force=True)
    check_round_trip(archive, "data", data)


def test_a_bundle_that_seems_overdue_stays_if_it_is_the_last_copy(tiered, xrootd, tape, data, home):
    archive = tiered(bundle_hours=0)
    archive.put(data)
    with xrootd.being("slow"):
        archive.run(["archive-put"], once=True)
        (bundle,) = xrootd.objects(tape, "bundles/*/*")
        packs_in(home / "store")[0].unlink()
        with clock_off_by(30 * DAY):
            archive.run(["archive-put"], once=True)
        archive.purge()
        assert bundle.exists()


def test_a_pack_that_was_used_in_the_future_is_evicted_before_one_that_was_used_since(open_archive, home):
    stores = '[stores.disk]\nkind = "directory"\npath = "store"\nmax_bytes = {}\n'
    stores += '[stores.kept]\nkind = "directory"\npath = "kept"\n[policy]\ncache = ["disk"]\n'
    archive = open_archive(stores.format(10**7))
    with clock_off_by(30 * YEAR):
        archive.put(trees.build("old", {"file": trees.noise(2**20)}))
    archive.evict()
    archive.put(trees.build("new", {"file": b"used since" * 10**5}))
    archive.migrate()
    open_archive(stores.format(2_200_000)).evict()
    assert [b"used since" in Path(pack).read_bytes() for pack in packs_in(home / "store")] == [True]
