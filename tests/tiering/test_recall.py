import shutil
from contextlib import contextmanager

import pytest

from longhold import Archive
from longhold.errors import JobFailed
from tests.support import packages, trees
from tests.support.backends import on_every_backend
from tests.support.faults import packs_in, rot
from tests.support.promises import check_round_trip, findings
from tests.support.waiting import wait_for


def test_all_bundles_are_asked_for_at_once_and_the_cache_is_refilled(on_tape_only, xrootd, tape, home, tree):
    archive = on_tape_only(bundle_bytes=1)
    check_round_trip(archive, "tree", tree)
    (asked,) = wait_for(lambda: xrootd.requests(tape, "stage"))
    assert len(asked) == len(packs_in(home / "store")) > 1
    wait_for(
        lambda: sorted(path for some in xrootd.requests(tape, "evict") for path in some) == sorted(asked)
    )
    check_round_trip(archive, "tree", tree)
    assert len(xrootd.requests(tape, "stage")) == 1


def test_only_the_pack_that_is_needed_is_read_and_a_dry_run_says_so(on_tape_only, longhold, home, out):
    on_tape_only()
    assert (
        "1 file (" in longhold("get", "tree", "tree/notes.txt", "--target", out, "-n").out.rpartition("; ")[2]
    )
    assert "tape" in longhold("ls").out
    assert longhold("stage", "tree", "tree/notes.txt", "--json").json["tally"]["packs"] == 1
    assert len(packs_in(home / "store")) == 1
    assert "tape" not in longhold("get", "tree", "tree/notes.txt", "--target", out, "-n").out
    assert "disk (partly cached), tape" in longhold("status", 1).out
    assert "will not be removed from the cache" in longhold("pin", "tree").out
    assert "pinned" in longhold("evict", "--all", code=3).err


@on_every_backend
def test_many_gets_share_one_recall(on_tape_only, xrootd, tape, tree, out, backend):
    archive, number = on_tape_only(poll_seconds=1), 10 if backend else 100
    with xrootd.being("stuck"):
        wanted = [
            archive.get("tree", "tree/notes.txt", target=out / str(n), queue=True) for n in range(number)
        ]
        other = Archive(archive.home)
        with other, packages.running(other, "transfer-get", "archive-get"):
            wait_for(lambda: all(archive.job(job.id).waiting_for == "tape" for job in wanted))
            wait_for(lambda: xrootd.requests(tape, "stage"))
            for file in xrootd.objects(tape):
                file.chmod(0o644)
            assert {archive.follow(job.id).state for job in wanted} == {"done"}
    assert {one.read_bytes() for one in out.glob("*/tree/notes.txt")} == {(tree / "notes.txt").read_bytes()}
    assert len(xrootd.requests(tape, "stage")) == 1


def test_a_recall_that_never_ends_fails_with_a_clear_message_and_can_be_retried(
    on_tape_only, tiered, xrootd, tree, out
):
    archive = on_tape_only(tape_timeout_hours=0.0001)
    with (
        xrootd.being("stuck"),
        pytest.raises(JobFailed, match=r"did not recall bundles/.*longhold retry") as failure,
    ):
        archive.get("tree", target=out)
    assert tiered().retry(failure.value.job_id).state == "done"
    assert trees.describe(out / "tree") == trees.describe(tree)


@pytest.mark.parametrize("fault", ["stuck", "stopped", "missing"])
def test_a_get_turns_to_the_other_tape(on_tape_only, xrootd, tape, tsm, tree, fault, closer):
    archive = on_tape_only(stores={"tsm": tsm.settings}, tape_timeout_hours=0.0001)
    if fault == "missing":
        xrootd.objects(tape, "bundles/*/*")[0].unlink()
    else:
        closer.enter_context(xrootd.being(fault) if fault == "stuck" else xrootd.stopped())
    check_round_trip(archive, "tree", tree)


def test_with_the_only_tape_down_a_get_fails_with_a_clear_message(on_tape_only, xrootd, out):
    archive = on_tape_only()
    with xrootd.stopped(), pytest.raises(JobFailed, match=r"gave up after 4 tries.*'tape'"):
        archive.get("tree", target=out)


@pytest.mark.parametrize("fault", ["rotten", "gone", "down"])
def test_a_get_reads_from_tape_when_the_cached_copy_fails(tiered, xrootd, tape, home, fault):
    archive, tree = tiered(), trees.build("data", {"file": b"the only words"})
    archive.put(tree)
    archive.migrate()
    xrootd.take_offline(tape)
    if fault == "rotten":
        rot(home / "store", b"the only words")
    else:
        shutil.rmtree(home / ("store" if fault == "down" else "store/packs"))
    check_round_trip(archive, "data", tree)


def test_a_get_bypasses_a_full_cache(on_tape_only, tiered, home, tree):
    on_tape_only()
    archive = tiered({"max_bytes": 1})
    assert findings(archive, archive.stage("tree")) == [("not-cached", "")]
    check_round_trip(archive, "tree", tree)
    assert packs_in(home / "store") == []


def test_damage_on_tape_is_healed_and_never_enters_the_cache(tiered, xrootd, tape, home, out):
    archive = tiered()
    archive.put(trees.build("data", {"bad": b"soon to be rotten", "good": b"fine"}))
    archive.migrate()
    archive.evict("data")
    (bundle,) = xrootd.objects(tape, "bundles/*/*")
    bundle.write_bytes(bundle.read_bytes().replace(b"soon to be", b"now it is ", 1))
    xrootd.take_offline(tape)
    assert findings(archive, archive.get("data", target=out)) == [("healed", "")]
    assert (trees.files_in(out / "data"), packs_in(home / "store")) == (trees.files_in("data"), [])


def test_verify_recalls_nothing(on_tape_only, xrootd, tape, longhold):
    on_tape_only()
    assert "found no damage. 2 copies on tape were not read" in longhold("verify").out
    xrootd.objects(tape, "bundles/*/*")[0].unlink()
    assert "is missing" in longhold("verify", code=1).out
    assert xrootd.requests(tape, "stage") == []


@contextmanager
def unreadable(xrootd, file):
    with xrootd.being("unreadable"):
        (xrootd.folder / "unreadable").write_text(f"/{file.relative_to(xrootd.folder / 'data')}\n")
        yield


def test_a_failed_recall_gives_the_servers_reason_after_the_other_files_and_can_be_retried(
    tiered, xrootd, tape, out
):
    archive, tree = tiered(bundle_bytes=1), trees.build("data", {f"{n:02}": b"%d" % n for n in range(14)})
    archive.put(tree)
    archive.migrate()
    archive.evict(everything=True)
    bundle = next(one for one in xrootd.objects(tape, "bundles/*/*") if b"data/00" in one.read_bytes())
    xrootd.take_offline(tape)
    with (
        unreadable(xrootd, bundle),
        pytest.raises(JobFailed, match=r"the tape is disabled.*longhold retry") as failure,
    ):
        archive.get("data", target=out)
    assert [(out / "data" / name).exists() for name in ("00", "07", "13")] == [False, True, True]
    assert archive.retry(failure.value.job_id).state == "done"
    assert trees.describe(out / "data") == trees.describe(tree)


def test_after_a_failed_recall_a_get_turns_to_the_other_tape(on_tape_only, xrootd, tape, tsm, tree):
    archive = on_tape_only(stores={"tsm": tsm.settings})
    with unreadable(xrootd, xrootd.objects(tape, "bundles/*/*")[0]):
        check_round_trip(archive, "tree", tree)
