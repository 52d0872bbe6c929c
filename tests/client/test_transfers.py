import os

import pytest

from longhold import Archive
from longhold.client import transfer
from longhold.errors import Conflict, JobFailed, StoreUnavailable, TransferEnded, Unreachable, UsageError
from tests.support import promises, trees
from tests.support.backends import on_every_backend
from tests.support.commands import Commands
from tests.support.faults import Gate, on, rot
from tests.support.store_servers import toml
from tests.support.waiting import wait_for

LARGE = trees.noise(5 * 2**20, 9)
MANY = {f"f{number}": trees.noise(20_000, number) for number in range(40)}
TWO_STORES = toml(disk={"kind": "directory", "path": "store"}, second={"kind": "directory", "path": "second"})


@on_every_backend
def test_a_tree_survives_a_round_trip_and_can_be_rebuilt_from_the_store(site, remote, tree, out):
    trees.build(tree, {"large": LARGE, b"\xff %41\n": {"é?#": b"odd"}})
    os.setxattr(tree / "notes.txt", "user.note", b"kept")
    assert remote.put(tree, verify=True).state == "done"
    os.link(tree / "raw/a.dat", tree / "third")
    remote.put(tree, verify=True)
    assert remote.get("tree", target=out).state == "done"
    assert trees.describe(out / "tree") == trees.describe(tree)
    assert b"".join(remote.read("tree", "tree/large", start=-5)) == LARGE[-5:]
    assert remote.diff("tree", tree).safe
    promises.check_with_outside_tools(site.home / "store")
    promises.check_store_is_enough(site.archive)


def test_a_new_name_of_a_stored_file_is_sent_without_its_content(site, remote, tree, out):
    remote.put(tree / "raw", "tree")
    assert remote.put(tree, "tree").tally.size == len(trees.SAMPLE["notes.txt"])
    remote.get("tree", target=out)
    assert trees.describe(out / "tree") == trees.describe(tree)


def test_a_put_resumes_after_each_disconnect_and_ends_as_one_job(site, ada, remote_for, proxy, tmp_path, out):
    tree, cuts = trees.build(tmp_path / "tree", MANY), proxy.cut_after(450_000, upward=True, times=3)
    job = remote_for(ada, proxy.port).put(tree)
    assert cuts
    assert (job.id, job.state, job.version, job.tally.unchanged > 0) == (1, "done", 1, True)
    promises.check_round_trip(site.archive, "tree", tree)
    site.archive.verify()
    promises.check_no_litter(site.home / "store")


def test_a_get_resumes_within_a_file(ada, remote, remote_for, proxy, tmp_path, out):
    remote.put(tree := trees.build(tmp_path / "tree", {"large": LARGE, "small": b"1"}))
    cuts = proxy.cut_after(2**20, upward=False, times=99)
    assert remote_for(ada, proxy.port).get("tree", target=out).state == "done"
    assert len(cuts) >= 4
    assert trees.describe(out / "tree") == trees.describe(tree)


@pytest.mark.parametrize(
    "content", [b"a few marked bytes", LARGE + b"a few marked bytes"], ids=["small", "large"]
)
def test_a_byte_that_changes_on_the_way_is_sent_again(site, ada, remote_for, proxy, tmp_path, out, content):
    changed = set()

    def flip(data, is_upward):
        for mark in (b"marked", b'"mode":420'):
            if mark in data and (mark, is_upward) not in changed:
                changed.add((mark, is_upward))
                return data.replace(mark, mark[:-1] + b"1")
        return data

    proxy.alter, tree = flip, trees.build(tmp_path / "tree", {"file": content})
    (remote := remote_for(ada, proxy.port)).put(tree)
    remote.get("tree", target=out)
    assert changed >= {(b"marked", True), (b'"mode":420', True), (b"marked", False)}
    assert trees.describe(out / "tree") == trees.describe(tree)


def test_a_lasting_network_outage_raises_and_the_same_put_resumes_later(site, ada, remote_for, proxy, tree):
    is_down = []

    def alter(data, _):
        is_down.extend([True] * (b"/packs" in data))
        return None if is_down else data

    proxy.alter = alter
    with pytest.raises(Unreachable, match="Run the same command again"):
        remote_for(ada, proxy.port).put(tree)
    job = remote_for(ada).put(tree)
    assert (job.id, job.state) == (1, "done")


def test_a_killed_client_leaves_a_job_that_times_out_and_can_be_resumed(site, remote_for, tree, monkeypatch):
    gate, client = Gate(), Commands(None)
    ada = site.start(wrap_store=on("written", gate), jobs__lease_seconds=2).account("ada")
    monkeypatch.setenv("LONGHOLD_URL", site.url)
    monkeypatch.setenv("LONGHOLD_TOKEN", ada.token)
    client.start("put", tree)
    try:
        gate.wait()
    finally:
        client.stop_all()
    gate.open()
    wait_for(lambda: site.archive.job(1).state == "interrupted")
    for archive in (site.archive, remote := remote_for(ada)):
        with pytest.raises(Conflict, match="same command"):
            archive.retry(1)
    assert (remote.put(tree).id, remote.holding("tree").newest.number) == (1, 1)
    promises.check_round_trip(site.archive, "tree", tree)


def test_a_cancelled_put_stores_no_more(site, remote_for, tree):
    remote = remote_for(site.start(wrap_store=on("written", lambda: site.archive.cancel(1))).account("ada"))
    with pytest.raises(JobFailed, match="cancelled"):
        remote.put(tree)
    assert list(remote.holdings()) == []


def test_a_damaged_copy_is_passed_over_and_a_lost_file_is_named(site, home, remote_for, tmp_path, out):
    home.mkdir()
    (home / "longhold.toml").write_text(TWO_STORES)
    remote = remote_for(site.start().account("ada", "admin"))
    files = {"large": LARGE, "small": b"in one copy", "lost": b"in no copy"}
    remote.put(tree := trees.build(tmp_path / "tree", files))
    remote.migrate()
    for store, content in (
        ("store", LARGE[:99]),
        ("store", b"in one"),
        ("store", b"in no c"),
        ("second", b"in no c"),
    ):
        rot(home / store, content)
    job = remote.get("tree", target=out)
    assert [(finding.code, finding.path) for finding in remote.findings(job.id)] == [
        ("damaged", bytes(out / "tree/lost"))
    ]
    assert (job.state, trees.files_in(out / "tree")) == ("partial", {"large": LARGE, "small": b"in one copy"})
    assert not remote.diff("tree", tree).safe
    assert remote.put(tree).tally.files == 1


def test_a_get_waits_for_tape(site, home, xrootd, remote_for, tree, out):
    home.mkdir()
    tape, policy = xrootd.settings(), {"cache": ["disk"], "poll_seconds": 0.05}
    (home / "longhold.toml").write_text(
        toml(disk={"kind": "directory", "path": "store"}, tape=tape, policy=policy)
    )
    remote = remote_for(site.start().account("ada", "admin"))
    remote.put(tree)
    remote.migrate()
    remote.evict("tree")
    xrootd.take_offline(tape)
    assert len(list(preview := remote.preview_get("tree", target=out))) > preview.from_tape.files == 6
    assert remote.get("tree", target=out).state == "done"
    assert trees.describe(out / "tree") == trees.describe(tree)


def test_the_client_recognises_the_archives_own_folders(site, remote, home, tree, tmp_path):
    remote.put(tree)
    assert remote.put(tmp_path, "all").tally.notes
    assert not list(remote.find("catalog.db"))
    assert not remote.diff("all", tmp_path, exclude=home.name).safe
    with pytest.raises(UsageError, match="stores"):
        remote.get("tree", target=home / "store/inside")


def test_another_archive_on_the_clients_machine_is_ordinary_data(remote, tree, tmp_path):
    with Archive() as other:
        other.put(tree)
    assert remote.put(tmp_path / "user-data", "mine").tally.notes == 0
    assert len(list(remote.find("catalog.db"))) == 1


def test_a_verified_put_does_not_rely_on_a_store_that_is_down(site, home, remote_for, tree):
    home.mkdir()
    (home / "longhold.toml").write_text(TWO_STORES)
    remote = remote_for(site.start(["web", "transfer-put", "auditor"]).account("ada"))
    remote.put(tree)
    site.archive.migrate()
    (home / "second").rename(home / "unmounted")
    with pytest.raises(StoreUnavailable, match="could not check the existing copies"):
        remote.put(tree, verify=True)


@pytest.mark.parametrize(("meanwhile", "error"), [("put", TransferEnded), ("cancel", JobFailed)])
def test_an_interrupted_transfer_does_not_resume_once_its_job_has_ended(
    ada, remote, remote_for, proxy, tree, monkeypatch, meanwhile, error
):
    proxy.alter = lambda data, _: None if b"/packs" in data else data
    monkeypatch.setattr(
        transfer,
        "wait_before_retry",
        lambda *_: remote.put(tree) if meanwhile == "put" else remote.cancel(1),
    )
    with pytest.raises(error):
        remote_for(ada, proxy.port).put(tree)
    assert [job.state for job in remote.jobs()] == ["done" if meanwhile == "put" else "cancelled"]


def test_a_put_that_makes_no_progress_gives_up_although_it_stores_packs(ada, remote_for, proxy, tmp_path):
    tree = trees.build(tmp_path / "tree", MANY | {"zz": b"is always cut off"})

    def alter(data, _):
        if b"is always cut off" in data:
            (tree / "f0").write_bytes(os.urandom(9))
            return None
        return data

    proxy.alter = alter
    with pytest.raises(JobFailed, match="cannot reach"):
        remote_for(ada, proxy.port).put(tree)
