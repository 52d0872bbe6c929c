import shutil

import pytest

from longhold.errors import JobFailed
from longhold.packio.sweep import sweep
from tests.support import trees
from tests.support.faults import lose_catalog, on, packs_in, rewrite
from tests.support.promises import check_round_trip
from tests.support.store_servers import toml
from tests.support.waiting import wait_for


def fill(archive, labels):
    """Put one holding for each label. Each is one pack of about 110 kB."""
    for label in labels:
        archive.put(trees.build(label, {"file": trees.noise(100_000, label)}))


def cached(archive):
    return "".join(one.label for one in archive.holdings() if archive.copies(one).stores[0].packs)


def reasons(archive, job):
    return " ".join(one.reason for one in archive.findings(job.id))


def test_the_least_used_packs_are_evicted_to_the_low_watermark_and_pinned_ones_stay(tiered, home, out):
    archive = tiered({"max_bytes": 600_000}, evict_above=0.8, evict_to=0.6)
    fill(archive, "abcd")
    archive.migrate()
    assert archive.evict().tally.packs == 0
    fill(archive, "e")
    archive.get("b", target=out)
    archive.pin("a")
    archive.run(["archive-put"], once=True)
    assert (cached(archive), len(packs_in(home / "store"))) == ("abe", 3)
    assert "pinned" in reasons(archive, archive.evict("a"))
    archive.pin("a", False)
    assert archive.evict("a").tally.packs == 1


def test_with_tape_down_and_the_cache_full_nothing_is_evicted(tiered, xrootd, home):
    archive = tiered({"max_bytes": 200_000})
    fill(archive, "ab")
    archive.migrate()
    with xrootd.stopped():
        job = archive.evict()
        assert (job.state, cached(archive), len(packs_in(home / "store"))) == ("partial", "ab", 2)
        assert "'tape'" in reasons(archive, job)
        with pytest.raises(JobFailed, match="has reached its size limit"):
            fill(archive, "c")
        check_round_trip(archive, "a", trees.describe("a"))
    assert archive.evict().tally.packs == 1
    assert archive.put("c").state == "done"


@pytest.mark.parametrize("harm", ["missing", "broken", "cut"])
def test_a_permanent_copy_is_checked_before_the_cached_one_is_evicted(tiered, xrootd, tape, harm):
    archive = tiered()
    fill(archive, "a")
    archive.migrate()
    (bundle,) = xrootd.objects(tape, "bundles/*/*")
    if harm == "missing":
        bundle.unlink()
    else:
        rewrite(bundle, lambda whole: whole[::-1] if harm == "broken" else whole[:5000])
    assert (archive.evict("a").state, cached(archive)) == ("partial", "a")
    assert archive.migrate().tally.packs == 1
    assert archive.evict("a").state == "done"
    check_round_trip(archive, "a", trees.describe("a"))


@pytest.mark.parametrize("lost", ["ledgers/*", "indexes/*/*"])
@pytest.mark.parametrize("finder", ["evict", "verify"])
def test_a_lost_ledger_or_index_bundle_is_noticed_and_replaced(tiered, xrootd, tape, lost, finder):
    archive = tiered()
    fill(archive, "a")
    archive.migrate()
    xrootd.objects(tape, lost)[0].unlink()
    assert (getattr(archive, finder)("a").state, cached(archive)) == ("partial", "a")
    archive.migrate()
    assert (archive.evict("a").state, len(xrootd.objects(tape, lost))) == ("done", 1)


def test_an_offline_copy_that_was_never_verified_is_read_first(tiered, xrootd, tape, home):
    archive = tiered()
    fill(archive, "a")
    archive.migrate()
    archive.close()
    lose_catalog(home)
    archive.rebuild()
    xrootd.take_offline(tape)
    assert "to be verified" in reasons(archive, archive.evict("a"))
    wait_for(lambda: xrootd.requests(tape, "stage"))
    assert archive.evict("a").tally.packs == 1


def test_nothing_is_evicted_under_a_running_get(tiered, out):
    archive = tiered()
    fill(archive, "a")
    archive.migrate()
    job, worker = archive.get("a", target=out, queue=True), archive._app.worker
    worker.run_next(job.id)
    assert "a running job is reading the data" in reasons(archive, archive.evict("a"))
    archive.run(["transfer-get"], once=True)
    assert (archive.job(job.id).state, archive.evict("a").tally.packs) == ("done", 1)


def test_a_slow_sweep_that_takes_a_refilled_pack_leaves_no_false_copy(tiered, home):
    def sweep_and_refill():
        sweep(other._app.repo)
        check_round_trip(other, "a", trees.describe("a"))
        assert cached(other) == "a"

    other, slow = tiered(), tiered(wrap_store=on("delete", sweep_and_refill))
    fill(other, "a")
    other.migrate()
    slow.evict("a")
    assert (cached(other), packs_in(home / "store")) == ("", [])
    check_round_trip(other, "a", trees.describe("a"))


@pytest.mark.parametrize("use", ["cache", "drain"])
def test_one_bucket_under_two_names_is_not_taken_for_two_copies(open_archive, minio, proxy_to, use):
    old = minio.settings()
    proxy_to(minio, new := dict(old))
    fill(open_archive(toml(old=old)), "a")
    archive = open_archive(toml(old=old, new=new, policy={use: ["old"], "copies": ["new"]}))
    with pytest.raises(JobFailed, match="are the same storage location"):
        archive.migrate()
    archive.rebuild()  # It finds the pack under both names.
    with pytest.raises(JobFailed, match="are the same storage location"):
        archive.evict(everything=True)
    check_round_trip(archive, "a", trees.describe("a"))
    assert archive.verify().state == "done"


def test_a_full_cache_does_not_wait_for_a_bundle_to_fill(tiered):
    archive = tiered({"max_bytes": 400_000})
    fill(archive, "ab")
    archive.run(["archive-put"], once=True)
    assert archive.copies().stores[1].packs == 0
    fill(archive, "cd")
    archive.run(["archive-put"], once=True)
    assert cached(archive) == "cd"


def test_a_cache_that_was_lost_and_has_not_been_made_again_has_nothing_to_evict(open_archive, home, tree):
    folders = {name: {"kind": "directory", "path": name} for name in ("fast", "slow")}
    (archive := open_archive(toml(**folders, policy={"cache": ["fast"]}))).put(tree)
    archive.migrate()
    shutil.rmtree(home / "fast")
    archive.rebuild(force=True)
    assert archive.evict(everything=True).tally.packs == 0
