import pytest

from longhold.errors import JobFailed, StoreError, StoreUnavailable
from tests.support import trees
from tests.support.faults import (
    TWO_STORES,
    Corrupting,
    failing,
    flip_at,
    on,
    packs_in,
    records_in,
    rewrite,
    rot,
)
from tests.support.promises import check_round_trip, check_sound, findings
from tests.support.trees import SAMPLE, files_in

A_DAT, B_DAT = SAMPLE["raw"]["a.dat"], SAMPLE["raw"]["b.dat"]


@pytest.mark.parametrize("size", [100, 3 * 2**20])
def test_a_damaged_file_is_never_delivered_and_its_neighbours_are(archive, home, tree, out, size):
    expected = files_in(tree)
    archive.put(trees.build(tree, {"rotten": trees.noise(size, 9), "rotten-too": trees.SameAs("rotten")}))
    rot(home / "store", trees.noise(size, 9))
    job = archive.get("tree", target=out)
    assert findings(archive, job) == [("damaged", "rotten"), ("damaged", "rotten-too")]
    assert (job.state, files_in(out / "tree")) == ("partial", expected)


def test_verify_notices_a_flipped_bit_in_any_block_and_get_gives_no_wrong_file(archive, home, tree, tmp_path):
    archive.put(tree)
    (pack,) = packs_in(home / "store")
    for position in range(5, pack.stat().st_size, 511):
        flip_at(pack, position)
        assert archive.verify().state == "partial", position
        archive.get("tree", target=tmp_path / f"out{position}")
        assert files_in(tmp_path / f"out{position}/tree").items() <= files_in(tree).items()
        flip_at(pack, position)
    archive.verify(repair=True)  # It writes the parity again, which the damage took away.
    check_sound(archive)


def test_verify_names_exactly_the_files_that_are_lost(archive, home, tree):
    archive.put(tree)
    archive.put(tree / "notes.txt", "other")
    rot(home / "store", A_DAT)
    assert findings(archive, archive.verify()) == [("bad-copy", ""), ("lost", "a.dat"), ("lost", "twin.dat")]
    assert archive.verify("other").state == "done"


def test_a_cut_pack_gives_the_files_before_the_cut(archive, home, tree, out):
    archive.put(tree)
    rewrite(packs_in(home / "store")[0], lambda old: old[: old.index(B_DAT) + 10])
    lost = {name for code, name in findings(archive, archive.verify()) if code == "lost"}
    assert lost == {"a.dat", "b.dat", "c.nc", "twin.dat"}
    archive.get("tree", target=out)
    assert files_in(out / "tree") == {"notes.txt": b"first words", "empty": b""}


def test_verify_finds_a_damaged_record_and_leaves_an_unknown_object_alone(archive, home, tree):
    archive.put(tree)
    flip_at(records_in(home / "store")[0], 100)
    stranger = trees.build(home / "store/packs/zz", {"zz.tar": b"not ours"}) / "zz.tar"
    assert findings(archive, archive.verify()) == [("bad-record", ""), ("unknown-object", "")]
    archive.put(tree, "again")
    assert stranger.exists()


@pytest.mark.parametrize("fault", ["rot in both", "pack gone", "store down"])
def test_a_bad_copy_is_passed_over_for_the_next(open_archive, home, tree, out, fault):
    archive = open_archive(TWO_STORES)
    archive.put(tree)
    archive.migrate()
    if fault == "rot in both":
        rot(home / "store", A_DAT)
        rot(home / "second", B_DAT)
    elif fault == "pack gone":
        packs_in(home / "store")[0].unlink()
    else:
        (home / "store").rename(home / "unmounted")
    check_round_trip(archive, "tree", tree)
    assert not archive.diff("tree", tree, read_back=False).safe


def test_put_with_verify_writes_again_what_the_writer_corrupted(open_archive, tree):
    archive = open_archive(wrap_store=lambda store: Corrupting(store, b"first words", times=1))
    job = archive.put(tree, verify=True)
    assert [step.name for step in archive.steps(job.id)] == ["queued", "retrying", "done"]
    check_round_trip(archive, "tree", tree)
    check_sound(archive)


def test_put_with_verify_never_says_done_on_a_store_that_always_corrupts(open_archive, home, tree):
    archive = open_archive(wrap_store=lambda store: Corrupting(store, b"first words", times=99))
    with pytest.raises(JobFailed, match="differs from what was just written"):
        archive.put(tree, verify=True)
    assert (list(archive.holdings()), packs_in(home / "store")) == ([], [])


def test_a_put_survives_a_short_outage(open_archive, tree):
    archive = open_archive(wrap_store=on("chunk", failing(StoreUnavailable("down"), 2)))
    assert archive.put(tree).state == "done"
    check_sound(archive)


def test_one_read_error_does_not_cost_the_files_that_were_fetched_with_it(archive, open_archive, tree):
    archive.put(tree)
    check_round_trip(open_archive(wrap_store=on("read", failing(StoreError("bad sector"), 1))), "tree", tree)


def test_an_unmounted_store_is_not_started_afresh(archive, home, tree):
    archive.put(tree)
    (home / "store").rename(home / "unmounted")
    (home / "store").mkdir()
    with pytest.raises(StoreUnavailable, match="mounted"):
        archive.put(tree, "more")
    assert list((home / "store").iterdir()) == []


def test_migrate_replaces_a_damaged_copy_and_a_missing_one(open_archive, home, tree):
    archive = open_archive(TWO_STORES)
    archive.put(tree)
    archive.migrate()
    for harm in (lambda: rot(home / "second", A_DAT), lambda: packs_in(home / "second")[0].unlink()):
        harm()
        archive.verify()
        assert archive.migrate().tally.packs == 1
        assert archive.diff("tree", tree).safe
