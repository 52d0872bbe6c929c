import os
import shutil
from contextlib import nullcontext

import pytest
from lxml import etree

from tests.support import promises, trees
from tests.support.backends import on_every_backend
from tests.support.faults import (
    TWO_STORES,
    flip_at,
    lose_catalog,
    pack_with,
    packs_in,
    records_in,
    rewrite,
    rot,
)
from tests.support.promises import check_round_trip, findings

A_DAT, B_DAT = (trees.SAMPLE["raw"][name] for name in ("a.dat", "b.dat"))
HARMS = {
    "rotten": lambda pack: flip_at(pack, pack.read_bytes().index(A_DAT)),
    "cut": lambda pack: rewrite(pack, lambda old: old[:5000]),
    "missing": lambda pack: pack.unlink(),
    "index": lambda pack: flip_at(pack, pack.read_bytes().index(b'"kind"')),
}


@pytest.fixture
def two_copies(open_archive, tree):
    archive = open_archive(TWO_STORES)
    archive.put(tree)
    archive.migrate()
    return archive


def outcomes(archive):
    return [(one.type, one.outcome) for one in archive.events("tree")]


@pytest.mark.parametrize("store", ["store", "second"])
@pytest.mark.parametrize("harm", HARMS)
def test_a_bad_copy_is_written_anew_from_a_good_one(two_copies, home, store, harm):
    before = promises.objects_in(home / store / "packs")
    HARMS[harm](packs_in(home / store)[0])
    job = two_copies.verify(repair=True)
    assert (job.state, findings(two_copies, job)) == ("done", [("bad-copy", ""), ("repaired", "")])
    assert promises.objects_in(home / store / "packs") == before
    assert outcomes(two_copies)[-1] == ("recovery", "success")
    assert ("fixity check", "failure") in outcomes(two_copies)


@on_every_backend
def test_copies_that_are_all_damaged_give_a_whole_pack_between_them(backend, two_copies, home, tree):
    for store, content, key in (("store", A_DAT, b'"path"'), ("second", B_DAT, b'"sha256"')):
        pack = rot(home / store, content)
        flip_at(pack, pack.read_bytes().index(key))
    assert two_copies.verify(repair=True).state == "done"
    for store in ("store", "second"):
        promises.check_with_outside_tools(home / store)
    check_round_trip(two_copies, "tree", tree)
    promises.check_sound(two_copies)


def test_damage_outside_the_files_is_repaired_even_with_one_store(archive, tree, home):
    archive.put(tree)
    flip_at(packs_in(home / "store")[0], 10)
    assert archive.verify(repair=True).state == "done"
    promises.check_with_outside_tools(home / "store")


def test_damage_beyond_repair_is_named_and_mailed_once_and_the_rest_is_read(smtp, two_copies, home, out):
    archive = two_copies
    for store, content in (("store", b"first words"), ("second", b"first words"), ("store", B_DAT)):
        rot(home / store, content)
    least_damaged = packs_in(home / "second")[0].read_bytes()
    for _ in range(2):
        job = archive.verify(repair=True)
        assert [name for code, name in findings(archive, job) if code == "lost"] == ["notes.txt"]
        archive.run(["auditor", "archive-put", "stats"], once=True)
    assert smtp.subjects.count("Files lost") == outcomes(archive).count(("recovery", "failure")) == 1
    assert [job.kind for job in archive.jobs() if job.name == "repair"] == []
    assert findings(archive, archive.get("tree", target=out)) == [("damaged", "notes.txt")]
    assert (out / "tree/raw/b.dat").read_bytes() == B_DAT
    assert {packs_in(home / store)[0].read_bytes() for store in ("store", "second")} == {least_damaged}
    report = archive.report()
    assert (report.lost_files, [one.path.rpartition(b"/")[2] for one in report.lost]) == (1, [b"notes.txt"])


def test_records_and_the_stores_own_files_are_rewritten_but_a_valid_foreign_record_is_not(two_copies, home):
    first, second = records_in(home / "second")[:2]
    flip_at(first, 100)
    for lost in (second, home / "second/README.txt"):
        lost.unlink()
    assert findings(two_copies, two_copies.verify(repair=True)) == [("repaired", "")] * 2
    two_copies.migrate()
    promises.check_no_litter(home / "second")
    rewrite(first, lambda _: second.read_bytes())
    assert findings(two_copies, two_copies.verify(repair=True)) == [("bad-record", "")]
    assert first.read_bytes() == second.read_bytes()


def test_damage_that_a_get_meets_is_repaired_by_the_auditor(two_copies, home, tree, open_archive):
    rot(home / "store", A_DAT)
    check_round_trip(two_copies, "tree", tree)
    open_archive(TWO_STORES + "[audit]\nrepair = false").run(["auditor"], once=True)
    assert A_DAT not in promises.bytes_in(home / "store")
    two_copies.run(["auditor"], once=True)
    assert pack_with(home / "store", A_DAT)


def test_the_cache_is_repaired_from_tape(tiered, xrootd, tape, tree, home):
    archive = tiered()
    archive.put(tree)
    archive.migrate()
    xrootd.take_offline(tape)
    rot(home / "store", B_DAT)
    assert archive.verify(repair=True).state == "done"
    assert pack_with(home / "store", B_DAT)


@pytest.mark.parametrize("is_cached", [True, False])
def test_a_bundle_that_has_rotted_is_replaced(tiered, xrootd, tape, tree, is_cached):
    archive = tiered()
    archive.put(tree)
    archive.migrate()
    (bundle,) = xrootd.objects(tape, "bundles/*/*")
    if not is_cached:
        archive.evict(everything=True)
    flip_at(bundle, bundle.read_bytes().index(B_DAT) if is_cached else 10)
    xrootd.take_offline(tape)
    assert archive.verify(repair=True, recall=True).state == "done"
    assert archive.purge().state == "done"
    assert bundle not in xrootd.objects(tape, "bundles/*/*")
    archive.evict(everything=True)
    xrootd.take_offline(tape)
    assert findings(archive, archive.verify()) == []
    check_round_trip(archive, "tree", tree)


def test_a_store_that_was_lost_is_filled_again(two_copies, home):
    shutil.rmtree(home / "second/packs")
    shutil.rmtree(home / "second/records")
    assert two_copies.verify(repair=True).state == "done"
    two_copies.migrate()
    promises.check_store_is_enough(two_copies, "second")


def test_the_commands_show_checks_and_repairs(two_copies, longhold, home):
    rot(home / "store", A_DAT)
    assert "verify --repair" in longhold("verify", code=1).out
    assert "made 1 repair, and no damage remains" in longhold("verify", "--repair").out
    assert "replaced 1 pack (tar file) in the store 'one' with a good copy" in longhold("events", "tree").out
    premis = etree.fromstring(longhold("events", "tree", "--premis").out.encode())
    assert [one.text for one in premis.iterfind(".//{*}eventType")].count("recovery") == 1
    assert (
        "All required copies exist, have no known damage, and were checked on time." in longhold("report").out
    )
    report = longhold("report", "--json").json
    assert (report["damage_found"], report["repairs"], report["unscanned"]["files_put"]) == (2, 1, 5)
    assert report["formats"][0] == {
        "door": "nearline",
        "format": ".dat",
        "files": 2,
        "size": 8000,
        "name": None,
    }


@pytest.mark.parametrize("size", [5000, 5 * 2**20])
def test_a_lost_file_that_is_put_again_repairs_the_earlier_version(open_archive, tree, home, size, longhold):
    archive, content = open_archive(TWO_STORES), trees.noise(size, 7)
    archive.put(trees.build(tree, {"precious": content}))
    rot(home / "store", content)
    for _ in range(2):
        archive.verify(repair=True)
    assert (longhold("report", "--json", code=1).json["damage_found"], archive.migrate().state) == (
        1,
        "partial",
    )
    archive.put(tree)
    archive.verify(repair=True)
    assert (archive.migrate().state, archive.verify().state) == ("done", "done")
    assert archive.report().lost_files == 0
    check_round_trip(archive, "tree", tree, version=1)
    promises.check_store_is_enough(archive, "second")


@pytest.mark.parametrize("is_buffered", [False, True])
@pytest.mark.parametrize("first_id", ["0", "f"])
def test_a_rebuild_keeps_the_bundle_that_replaced_a_rotten_one(
    tiered, xrootd, tape, tree, monkeypatch, first_id, is_buffered
):
    archive = tiered()
    archive.put(tree)
    with monkeypatch.context() as patch:
        patch.setattr("longhold.tiering.bundling.new_id", lambda: first_id * 24)
        archive.migrate()
    (rotten,) = xrootd.objects(tape, "bundles/*/*")
    flip_at(rotten, rotten.read_bytes().index(B_DAT))
    os.utime(rotten, (0, 0))
    with xrootd.being("slow") if is_buffered else nullcontext():
        archive.verify(repair=True)
        archive.rebuild()
        archive.purge()
    archive.migrate()
    assert (archive.purge().state, rotten.exists()) == ("done", False)
    assert archive.evict(everything=True).state == "done"
    check_round_trip(archive, "tree", tree)


@pytest.mark.parametrize(("folder", "words"), [("ledgers/*", b"pack-added"), ("indexes/*/*", b'"path"')])
def test_what_a_rebuild_from_tape_needs_is_recalled_and_read(
    on_tape_only, xrootd, tape, home, tree, folder, words
):
    archive = on_tape_only()
    (small,) = xrootd.objects(tape, folder)
    flip_at(small, small.read_bytes().index(words))
    xrootd.take_offline(tape)
    assert findings(archive, archive.verify()) == []
    assert ("bad-record", "") in findings(archive, archive.verify(recall=True, repair=True))
    archive.purge()
    archive.migrate()
    archive.close()
    lose_catalog(home)
    shutil.rmtree(home / "store")
    assert {one.severity for one in archive.rebuild(force=True).findings} == {"note"}
    check_round_trip(archive, "tree", tree)
