"""Each finding about content names the holding and any known file, before the store and the pack."""

import os
import re

import pytest

from longhold.util.advice import without_shell_advice
from tests.support import trees
from tests.support.faults import TWO_STORES, flip_at, pack_with, packs_in, records_in, rewrite, rot

FILES = {f"f{number}.dat": trees.noise(2000, number) for number in range(5)}
HOLDING = "the holding 'photos'"
DRAIN = TWO_STORES + '[policy]\ncopies = ["two"]\ndrain = ["one"]\n'


@pytest.fixture
def photos(tmp_path):
    return trees.build(tmp_path / "photos", FILES)


@pytest.fixture
def one_copy(open_archive, photos):
    archive = open_archive(TWO_STORES + "[deletion]\ngrace_days = 0\n")
    archive.put(photos)
    return archive


@pytest.fixture
def two_copies(one_copy):
    one_copy.migrate()
    return one_copy


def reasons(archive, job, code=None):
    found = [finding.reason for finding in archive.findings(job.id) if code in (None, finding.code)]
    assert found
    assert not [reason for reason in found if re.search("`| --", without_shell_advice(reason))]
    return found


def harm(store, kind):
    (pack,) = packs_in(store)
    if kind == "file":
        rot(store, FILES["f1.dat"])
    elif kind == "header":
        flip_at(pack, 10)
    elif kind == "cut":
        rewrite(pack, lambda old: old[:5000])
    elif kind == "missing":
        pack.unlink()
    else:
        for record in records_in(store):
            flip_at(record, 100)


@pytest.mark.parametrize("kind", ["file", "header", "cut", "missing", "records"])
@pytest.mark.parametrize("stores", [["second"], ["store", "second"]])
def test_every_finding_of_verify_names_the_holding_before_the_store(two_copies, home, kind, stores):
    for store in stores:
        harm(home / store, kind)
    for repair in (False, True):
        for reason in reasons(two_copies, two_copies.verify(repair=repair)):
            assert HOLDING in re.split(r"the store '|pack", reason)[0]
            assert " 0 files" not in reason


def test_a_repair_names_the_file_that_was_damaged(two_copies, home, photos):
    harm(home / "second", "file")
    (reason,) = reasons(two_copies, two_copies.verify(repair=True), "bad-copy")
    assert reason.startswith(
        f"the file {photos}/f1.dat of {HOLDING} is damaged in the store 'two' (pack packs/"
    )


def test_many_damaged_files_share_one_reason_and_each_has_its_path(two_copies, home, photos):
    for content in FILES.values():
        rot(home / "second", content)
    job = two_copies.verify()
    assert f"{photos}/f2.dat and 2 more of {HOLDING} are damaged" in reasons(two_copies, job, "bad-copy")[0]
    (reason,) = set(reasons(two_copies, job, "damaged"))
    assert reason.endswith(
        "is damaged in the store 'two'. The file is not lost, because the store 'one' has a good copy"
    )
    paths = {finding.path for finding in two_copies.findings(job.id) if finding.code == "damaged"}
    assert paths == {bytes(photos / name) for name in FILES}


def test_damage_outside_the_files_is_told_apart(two_copies, home):
    harm(home / "second", "header")
    (reason,) = reasons(two_copies, two_copies.verify())
    assert reason.endswith("that the catalog lists in it is known to be damaged")


def test_a_deleted_holding_is_still_named(two_copies, home):
    harm(home / "second", "file")
    two_copies.delete("photos")
    assert f"f1.dat of {HOLDING} (deleted)" in reasons(two_copies, two_copies.verify(), "bad-copy")[0]


def test_a_copy_that_is_only_a_link_names_the_holding(two_copies, home):
    (second,) = packs_in(home / "second")
    second.unlink()
    os.link(packs_in(home / "store")[0], second)
    assert reasons(two_copies, two_copies.verify(), "shared-file")[0].startswith(HOLDING)


def test_missing_copies_name_the_first_holdings_that_lack_them(two_copies, photos):
    two_copies.put(photos, "a")
    assert "data of the holding 'a' has not been copied" in reasons(two_copies, two_copies.verify())[0]
    for label in "bcd":
        two_copies.put(photos, label)
    assert "the holdings 'a', 'b', 'c' and others" in reasons(two_copies, two_copies.verify())[0]
    assert "data of the holding 'd' has" in reasons(two_copies, two_copies.verify("d"))[0]


def test_data_that_waits_for_tape_is_named(tiered, xrootd, photos):
    archive = tiered()
    archive.put(photos)
    with xrootd.being("slow"):
        assert HOLDING in reasons(archive, archive.migrate(), "buffered")[0]
        assert HOLDING in reasons(archive, archive.verify(), "not-copied")[0]
        assert HOLDING in reasons(archive, archive.evict("photos"), "kept")[0]


def test_migrate_names_the_file_that_it_cannot_copy(one_copy, home, photos):
    harm(home / "store", "file")
    assert f"the file {photos}/f1.dat of {HOLDING}" in reasons(one_copy, one_copy.migrate())[0]
    one_copy.verify(repair=True)
    assert HOLDING in reasons(one_copy, one_copy.migrate())[0]


def test_evict_names_the_holding_that_it_keeps(one_copy, open_archive):
    archive = open_archive(DRAIN)
    (reason,) = reasons(archive, archive.evict())
    assert reason.startswith(f"data of {HOLDING} was kept in the store 'one'")


def test_purge_names_the_lost_file_that_blocks_it(one_copy, home, photos):
    harm(home / "store", "file")
    one_copy.verify()
    one_copy.delete("photos", [photos / "f2.dat"])
    (reason,) = reasons(one_copy, one_copy.purge(), "not-purged")
    assert HOLDING in reason
    assert f"the file {photos}/f1.dat has no good copy" in reason


def test_purge_names_the_holding_whose_data_is_left(two_copies, home, photos):
    two_copies.delete("photos", [photos / "f2.dat"])
    (home / "second").rename(home / "away")
    assert all(HOLDING in reason for reason in reasons(two_copies, two_copies.purge(), "not-yet"))


def test_rebuild_names_the_holding_whose_files_are_unknown(one_copy, home):
    pack_with(home / "store", FILES["f1.dat"]).unlink()
    (finding,) = (found for found in one_copy.rebuild(force=True).findings if found.code == "bad-index")
    assert f"version 1 of {HOLDING}" in finding.reason
