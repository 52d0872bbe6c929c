import re
import shutil
import subprocess

import pytest

from longhold import Archive
from longhold.catalog import jobs
from longhold.catalog.tasks import Queued
from longhold.errors import JobFailed
from longhold.tiering.migrate import MigrateRequest
from tests.support import packages, promises, trees
from tests.support.faults import lose_catalog, on, packs_in, rot
from tests.support.promises import check_round_trip, findings
from tests.support.store_servers import toml
from tests.support.waiting import wait_for


def missing_copies(archive, label=None):
    return {one.store: one.short for one in archive.copies(label).stores if one.short}


def holding(name, size):
    return trees.build(name, {str(number): trees.noise(size // 8, f"{name}{number}") for number in range(8)})


def test_tape_alone_is_read_with_tar_and_rebuilds_the_catalog(on_tape_only, xrootd, tape, home, tree, out):
    archive = on_tape_only()
    archive.update("tree", tags={"a": "b"})
    archive.migrate()
    expected = promises.contents(archive)
    (store := out / "store").mkdir(parents=True)
    for file in xrootd.objects(tape, "*.tar"):
        subprocess.run(["tar", "-xf", "-", "-C", store], input=file.read_bytes(), check=True)
    shutil.copy(xrootd.folder_of(tape) / "README.txt", store)
    promises.check_with_outside_tools(store)
    assert promises.restore_without_longhold(store, out / "by-hand").returncode == 0
    assert [trees.files_in(one) for one in out.glob(f"by-hand/OUT/*/tree{tree}")] == [trees.files_in(tree)]

    archive.close()
    lose_catalog(home)
    shutil.rmtree(home / "store")
    xrootd.take_offline(tape)
    assert [one.code for one in archive.rebuild(force=True).findings] == ["store-down"]
    assert promises.contents(archive) == expected
    assert "bundles" not in str(xrootd.requests(tape, "stage"))
    assert (missing_copies(archive), archive.migrate().tally.packs) == ({}, 0)
    check_round_trip(archive, "tree", tree)


def test_a_rebuild_finds_evicted_packs_on_tape(on_tape_only, tree):
    archive = on_tape_only()
    before = archive.copies()
    assert archive.rebuild().findings == []
    assert archive.copies() == before
    assert archive.verify().state == "done"
    check_round_trip(archive, "tree", tree)


def test_a_copy_counts_only_once_the_server_has_it_on_tape(tiered, xrootd, tape, tree):
    archive = tiered()
    packs = archive.put(tree).tally.packs
    with xrootd.being("slow"):
        assert findings(archive, archive.migrate()) == [("buffered", "")]
        assert (missing_copies(archive), archive.evict(everything=True).tally.packs) == ({"tape": packs}, 0)
        assert not archive.diff("tree", tree).safe
        assert archive.migrate().tally.packs == 0
    assert archive.evict(everything=True).tally.packs == packs
    xrootd.take_offline(tape)
    assert archive.diff("tree", tree).safe
    assert archive.put(tree).tally.files == 0
    assert xrootd.requests(tape, "stage") == []


@pytest.mark.parametrize("fate", ["lost", "stuck"])
def test_what_never_leaves_the_buffer_for_tape_is_sent_again(tiered, xrootd, tape, tree, fate):
    archive = tiered(tape_timeout_hours=1e-9 if fate == "stuck" else 1)
    packs = archive.put(tree).tally.packs
    with xrootd.being("slow"):
        assert findings(archive, archive.migrate()) == [
            ("tape-timeout" if fate == "stuck" else "buffered", "")
        ]
        if fate == "lost":
            xrootd.objects(tape, "bundles/*/*")[0].unlink()
    assert (archive.migrate().tally.packs, missing_copies(archive)) == (packs, {})
    archive.verify()
    assert len(xrootd.objects(tape, "indexes/*/*")) == 1


def test_a_rebuild_counts_no_ledger_in_the_buffer_and_no_bundle_that_is_gone(tiered, xrootd, tape, tree):
    archive = tiered()
    packs = archive.put(tree).tally.packs
    with xrootd.being("slow"):
        archive.migrate()
        archive.rebuild()
        xrootd.objects(tape, "ledgers/*")[0].unlink()
    archive.migrate()
    assert len(xrootd.objects(tape, "ledgers/*")) == 1
    xrootd.objects(tape, "bundles/*/*")[0].unlink()
    archive.rebuild()
    assert missing_copies(archive) == {"tape": packs}


def test_a_put_that_waits_for_a_new_store_recalls_what_that_lacks(on_tape_only, tiered, tsm, tree):
    on_tape_only()
    archive = tiered(stores={"tsm": tsm.settings}, wait_for=["tsm"])
    assert (archive.put(tree).state, missing_copies(archive)) == ("done", {})


def test_bundles_fill_by_size_keep_a_holding_together_and_go_when_due(tiered, xrootd, tape):
    archive = tiered(bundle_bytes=1_000_000)
    for name, size in (("a", 400_000), ("b", 400_000), ("c", 400_000)):
        archive.put(holding(name, size))
    archive.run(["archive-put"], once=True)
    assert [bool(missing_copies(archive, label)) for label in "abc"] == [False, False, True]
    (bundle,) = xrootd.objects(tape, "bundles/*/*")
    assert set(re.findall(rb"Longhold-Label: (\w)", bundle.read_bytes())) == {b"a", b"b"}
    archive.run(["archive-put"], once=True)
    assert [job.kind for job in archive.jobs()].count("migrate") == 1
    archive = tiered(bundle_hours=0)
    archive.run(["archive-put"], once=True)
    assert (missing_copies(archive), len(xrootd.objects(tape, "bundles/*/*"))) == ({}, 2)


def test_a_rotten_pack_never_reaches_tape_and_the_others_do(tiered, xrootd, tape, home):
    archive = tiered()
    archive.put(trees.build("bad", {"file": b"soon to be rotten"}))
    archive.put(holding("good", 8000))
    rot(home / "store", b"soon to be rotten")
    assert findings(archive, archive.migrate()) == [("no-copy", "")]
    assert (missing_copies(archive, "bad"), missing_copies(archive, "good")) == ({"tape": 1}, {})
    assert len(xrootd.objects(tape, "bundles/*/*")) == 1


@pytest.mark.parametrize("fault", ["cut", "wrong checksum"])
def test_a_fault_on_the_way_is_tried_again_and_leaves_no_stray_objects(tiered, xrootd, tape, proxy_to, fault):
    proxy = proxy_to(xrootd, tape)
    archive, tree = tiered(), holding("large", 4_000_000)
    archive.put(tree)
    if fault == "cut":
        proxy.cut_after(2_000_000, upward=True)
    else:
        proxy.alter = lambda data, _: re.sub(rb"adler32 [0-9a-f]{8}", b"adler32 00000bad", data)
        assert archive.migrate().state == "partial"
        assert missing_copies(archive)
        proxy.alter = lambda data, _: data
    job = archive.migrate()
    assert (job.state, missing_copies(archive)) == ("done", {})
    assert fault != "cut" or "retrying" in [step.name for step in archive.steps(job.id)]
    assert len(xrootd.objects(tape, "bundles/*/*")) == 1
    archive.evict("large")
    check_round_trip(archive, "large", tree)


def test_a_second_bundle_of_the_same_packs_does_not_displace_the_first(tiered, xrootd, tape, tree, closer):
    def overtake():
        with Archive(archive.home, settings={"policy.wait_for": ["tape"]}) as waiting:
            waiting.put(tree)
        closer.enter_context(xrootd.being("slow"))

    archive = tiered(wrap_store=on("write", overtake, "bundles/"))
    archive.put(tree)
    archive.migrate()
    assert missing_copies(archive) == {}
    archive.verify()
    assert len(xrootd.objects(tape, "bundles/*/*")) == 1


def test_a_store_that_is_down_does_not_delay_the_others(tiered, tsm, tree):
    archive = tiered(stores={"tsm": tsm.settings})
    packs = archive.put(tree).tally.packs
    with tsm.being("down"):
        assert findings(archive, archive.migrate()) == [("store-unavailable", "")]
    assert missing_copies(archive) == {"tsm": packs}


def test_a_new_store_is_filled_from_tape_and_a_drained_one_is_emptied(
    on_tape_only, tiered, xrootd, tape, minio, tree
):
    on_tape_only()
    archive = tiered(stores={"s3": minio.settings()}, drain=["tape"])
    assert archive.evict().state == "partial"
    assert xrootd.objects(tape, "bundles/*/*")
    assert (archive.migrate().state, missing_copies(archive)) == ("done", {})
    assert archive.evict().state == "done"
    assert xrootd.objects(tape, "bundles/*/*") == []
    check_round_trip(archive, "tree", tree)
    assert archive.verify().state == "done"


def test_a_put_can_wait_until_its_packs_are_on_tape(tiered, xrootd, tree):
    archive = tiered(wait_for=["tape"])
    with packages.running(archive, "index", "transfer-put"):
        with xrootd.being("slow"):
            job = archive.put(tree, queue=True)
            wait_for(lambda: "to tape" in (archive.job(job.id).waiting_for or ""))
        assert archive.follow(job.id).state == "done"
    archive.deposit(packages.write("sip.zip", packages.uof()))
    assert missing_copies(archive) == {}
    with xrootd.being("slow"), pytest.raises(JobFailed, match=r"did not write .* to tape"):
        tiered(wait_for=["tape"], tape_timeout_hours=1e-9).put(holding("late", 800))


@pytest.mark.parametrize("kind", ["s3", "xrootd", "tsm", "hsm"])
def test_each_kind_of_store_serves_puts_and_deposits_alone_and_as_a_copy(
    kind, request, open_archive, home, tree
):
    def settings():
        found = request.getfixturevalue("minio" if kind == "s3" else kind)
        return found if kind == "hsm" else found.settings if kind == "tsm" else found.settings()

    far, disk = settings(), {"kind": "directory", "path": "store"}
    archive = open_archive(toml(far=far, policy={"poll_seconds": 0.05}))
    archive.put(tree)
    archive.deposit(packages.write("sip.zip", packages.uof()))
    assert not (home / "store").exists()
    archive = open_archive(toml(disk=disk, far=far, policy={"cache": ["disk"], "poll_seconds": 0.05}))
    archive.put(later := holding("later", 8000))
    assert archive.migrate().state == archive.evict(everything=True).state == "done"
    assert packs_in(home / "store") == []
    expected = promises.contents(archive)
    archive.close()
    lose_catalog(home)
    assert (archive.rebuild().findings, promises.contents(archive)) == ([], expected)
    check_round_trip(archive, "tree", tree)
    check_round_trip(archive, "later", later)
    assert packages.retrieved(archive) == packages.uof()
    assert archive.verify().state == "done"


def test_a_store_that_waits_for_a_recall_delays_no_other(on_tape_only, tiered, xrootd, tape):
    on_tape_only()
    archive = tiered(stores={"new": {"kind": "directory", "path": "new"}}, bundle_hours=0)
    with xrootd.being("stuck"):
        archive.run(["archive-put", "archive-get"], once=True)
        archive.put(holding("later", 1000))
        archive.run(["archive-put"], once=True)
        assert [job.name for job in archive.jobs() if not job.ended] == ["to new"]
        assert {one.store: one.short for one in archive.copies("later").stores}["tape"] == 0


def test_a_command_does_not_wait_for_a_scheduled_job_that_no_worker_is_left_for(open_archive, tree):
    folders = {name: {"kind": "directory", "path": name} for name in ("first", "second")}
    (archive := open_archive(toml(**folders) + "[jobs]\nlease_seconds = 1\n")).put(tree)
    with archive._catalog.writing() as tx:
        left = archive._queue.add(
            tx, "migrate", "system", None, MigrateRequest(False, "second"), for_roles=True
        )
        jobs.change(tx, left, name="to second")
    archive._app.worker.run_next(Queued("archive-put"))
    assert archive.job(left).state == "running"
    assert (archive.migrate().tally.packs, archive.job(left).state) == (1, "interrupted")
