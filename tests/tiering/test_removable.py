import shutil

import pytest

from longhold.errors import LongholdError
from tests.support import promises, trees
from tests.support.faults import on, packs_in, rot

B_DAT = trees.SAMPLE["raw"]["b.dat"]


class Disk:
    """A folder that stands for a disk. An empty mount point stays when it leaves."""

    def __init__(self, archive, name, mount_point):
        self._mount_point, self.drawer = mount_point, mount_point.with_name(f"drawer-{name}")
        archive.add_store(name, mount_point, removable=True)

    def unplug(self):
        self._mount_point.rename(self.drawer)
        self._mount_point.mkdir()

    def plug_in(self):
        self.drawer.rename(self._mount_point)  # This fails if anything was written to the mount point.


@pytest.fixture
def archive(open_archive, tree):
    archive = open_archive("[deletion]\ngrace_days = 0\n")
    archive.put(tree)
    return archive


@pytest.fixture
def usb(archive, home):
    disk = Disk(archive, "usb", home / "usb")
    archive.migrate()
    return disk


def set_min_copies(home, number):
    with (home / "longhold.toml").open("a") as settings:
        settings.write(f"[policy]\nmin_copies = {number}\n")


def test_no_command_fails_or_says_much_while_the_disk_is_away(usb, longhold, tree, out, monkeypatch):
    monkeypatch.setenv("LONGHOLD_JOBS_RETRY_DELAYS", "3600")  # A retry would never end.
    usb.unplug()
    trees.build(tree, {"new": b"new"})
    for words in (
        *(
            ["put", tree],
            ["migrate"],
            ["verify"],
            ["verify", "--repair"],
            ["verify", "--read-only"],
            ["doctor"],
        ),
        *(["diff", "tree", tree], ["get", "tree", "--target", out], ["meta", "tree", "-t", "a:b"], ["ls"]),
        *(["rm", "tree", "new", "--yes"], ["purge"], ["rebuild"], ["status"], ["store", "ls"]),
        ["run", "archive-put", "auditor", "stats", "--once"],
    ):
        done = longhold(*words)
        assert sum("usb" in line for line in (done.out + done.err).splitlines()) <= 2, words
        assert "To copy it now" not in done.err, words
    assert [alert["name"] for alert in longhold("health", "--json", code=1).json["alerts"]] == []
    usb.plug_in()


@pytest.mark.parametrize("loses_catalog", [False, True])
def test_the_disk_catches_up_with_puts_and_purges(usb, archive, home, tmp_path, loses_catalog):
    usb.unplug()
    archive.put(trees.build(tmp_path / "more", {"file": b"more"}))
    archive.delete("tree", ["raw/b.dat"])
    assert archive.purge().state == "done"
    assert [gone for gone in (B_DAT, b"tree/raw/b.dat") if gone in promises.bytes_in(home / "store")] == []
    assert [store.has_purged_data for store in archive.stores()] == [False, True]
    if loses_catalog:
        archive.close()
        for file in home.glob("catalog.db*"):
            file.unlink()
        archive.rebuild()
    usb.plug_in()
    archive.run(["archive-put"], once=True)
    assert [gone for gone in (B_DAT, b"tree/raw/b.dat") if gone in promises.bytes_in(home / "usb")] == []
    promises.check_no_litter(home / "usb")
    promises.check_store_is_enough(archive, "usb")


def test_two_disks_take_turns_at_one_mount_point(usb, archive, home, tmp_path):
    usb.unplug()
    other = Disk(archive, "other", home / "usb")
    archive.put(trees.build(tmp_path / "more", {"file": b"more"}))
    archive.migrate()
    assert promises.findings(archive, archive.verify()) == [("store-away", "")]
    states = {store.name: (store.state, store.short) for store in archive.stores()}
    assert states == {"disk": ("online", 0), "usb": ("away", 1), "other": ("online", 0)}
    other.unplug()
    usb.plug_in()
    archive.migrate()
    assert [store.short for store in archive.stores()] == [0, 0, 0]
    assert len(packs_in(home / "usb")) == len(packs_in(other.drawer)) == 2


@pytest.mark.parametrize("event", ["write", "chunk", "written"])
def test_a_disk_that_leaves_during_a_copy_is_not_damaged(usb, open_archive, home, tmp_path, event):
    archive = open_archive()
    archive.put(trees.build(tmp_path / "more", {"file": b"more"}))
    job = open_archive(wrap_store=on(event, lambda: usb.drawer.exists() or usb.unplug())).migrate()
    assert (job.state, promises.findings(archive, job)) == ("done", [("store-away", "")])
    usb.plug_in()
    archive.migrate()
    assert promises.findings(archive, archive.verify()) == []
    promises.check_no_litter(home / "usb")


def test_a_get_names_the_disk_that_has_the_only_good_copy(usb, archive, home, tree, out):
    usb.unplug()
    rot(home / "store", B_DAT)
    (finding,) = archive.findings(archive.get("tree", target=out).id)
    assert (finding.path, "'usb' is not connected" in finding.reason) == (bytes(out / "tree/raw/b.dat"), True)
    assert archive.verify(repair=True).state == "partial"
    assert (archive.report().lost_files, archive.diff("tree", tree).safe) == (0, False)
    usb.plug_in()
    assert archive.verify(repair=True).state == "done"
    promises.check_round_trip(archive, "tree", tree)


def test_diff_counts_the_copies_and_names_the_stores_that_are_behind(usb, home, tree, longhold):
    def answer(code):
        found = longhold("diff", "tree", tree, "--json", code=code).json
        return found["copies"], found["stores_behind"], found["stores_away"]

    assert answer(0) == (2, [], [])
    usb.unplug()
    assert answer(0) == (2, [], ["usb"])
    longhold("put", trees.build(tree, {"new": b"new"}))
    assert answer(0) == (1, ["usb"], [])
    set_min_copies(home, 2)
    assert answer(1) == (1, ["usb"], [])
    assert "1 verified copy, and the store 'usb' is behind" in longhold("diff", "tree", tree, code=1).out
    usb.plug_in()
    longhold("migrate")
    assert answer(0) == (2, [], [])


def test_min_copies_needs_no_particular_store_but_one_within_reach(usb, archive, home, tree):
    archive.add_store("second", home / "second")
    assert not archive.diff("tree", tree).safe
    set_min_copies(home, 1)
    assert archive.diff("tree", tree).safe
    usb.unplug()
    rot(home / "store", B_DAT)
    assert not archive.diff("tree", tree).safe


def test_a_disk_that_stays_away_raises_an_alert_and_stops_counting(usb, archive, home, tree, later):
    set_min_copies(home, 2)
    usb.unplug()
    later(days=29)
    archive.run(["stats"], once=True)
    assert (archive.overview().alerts, archive.diff("tree", tree).safe) == ([], True)
    later(days=2)
    archive.run(["stats"], once=True)
    assert [alert.name for alert in archive.overview().alerts] == ["store-away:usb"]
    assert not archive.diff("tree", tree).safe
    usb.plug_in()
    archive.run(["stats"], once=True)
    usb.unplug()
    assert archive.overview().alerts == []


def test_a_lost_disk_can_be_retired_but_cannot_be_the_only_copy_left(usb, archive, home, tree):
    usb.unplug()
    with pytest.raises(LongholdError, match="'usb' is not connected"):
        archive.retire_store("disk")
    shutil.rmtree(usb.drawer)
    assert archive.retire_store("usb").remaining == ["disk"]
    promises.check_sound(archive)


def test_a_disk_with_the_old_form_of_a_lost_pack_is_not_retired(archive, usb, home):
    usb.unplug()
    archive.delete("tree", ["tree/raw/b.dat"])
    archive.purge()
    packs_in(home / "store")[0].unlink()
    with pytest.raises(LongholdError, match="may have the last good copy"):
        archive.retire_store("usb")
