from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from longhold.errors import JobFailed, UsageError
from longhold.nearline.arguments import current_group
from longhold.util.units import size_of
from tests.support import packages, trees
from tests.support.backends import on_every_backend
from tests.support.faults import SMALL_PACKS, on, packs_in

GROUP = current_group()


def ten_files(name):
    return trees.build(name, {str(number): trees.noise(1000, f"{name}{number}") for number in range(10)})


def test_a_put_that_does_not_fit_moves_no_data_and_a_purge_makes_room(open_archive, longhold):
    writes = []
    archive = open_archive(SMALL_PACKS + "[deletion]\ngrace_days = 0", on("write", lambda: writes.append(1)))
    longhold("quota", GROUP, "15kB")
    archive.put(first := ten_files("first"))
    assert archive.put(first).state == "done"
    writes.clear()
    archive.delete("first")
    with pytest.raises(JobFailed, match=r"exceed the quota of the group '.*' by 5\.0 kB"):
        archive.put(second := ten_files("second"))
    assert writes == []
    assert longhold("usage", "--json").json == {
        "groups": [{"group": GROUP, "used": 10_000, "claimed": 0, "quota": 15_000}]
    }
    archive.purge()
    assert archive.put(second).state == "done"
    assert longhold("quota", GROUP, "none").out.split()[-5:] == ["10.0", "kB", "-", "-", "-"]


@on_every_backend
def test_puts_at_the_same_time_never_share_the_same_room(open_archive):
    def put(source):
        with suppress(JobFailed):
            open_archive().put(source)

    archive = open_archive(SMALL_PACKS)
    archive.set_quota(GROUP, 25_000)
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(put, [ten_files(f"tree-{number}") for number in range(5)]))
    assert [one.newest.size for one in archive.holdings()] == [10_000] * 2
    assert [(one.used, one.claimed) for one in archive.usage()] == [(20_000, 0)]


def test_a_claim_holds_its_room_and_a_file_that_grows_past_the_quota_is_refused(archive):
    archive.set_quota(GROUP, 12_000)
    job = archive.put(source := ten_files("tree"), queue=True)
    archive.run(["index"], once=True)
    assert archive.usage()[0].claimed == 10_000
    (source / "0").write_bytes(bytes(5000))
    archive.run(["transfer-put"], once=True)
    assert (archive.job(job.id).error_code, archive.usage()[0].used, archive.usage()[0].claimed) == (
        "over-quota",
        0,
        0,
    )


def test_a_deposit_is_held_to_the_quota(archive, tmp_path, home):
    archive.set_quota(GROUP, 100)
    with pytest.raises(JobFailed, match="quota"):
        archive.deposit(packages.write(tmp_path / "sip.zip", packages.uof()))
    assert packs_in(home / "store") == []


def test_a_quota_for_an_unknown_group_is_set_with_a_note_and_a_suggestion(archive, longhold):
    archive.put(ten_files("tree"), group="climate")
    archive.users.add("ada", ["api"], groups=["physics"], password="a long password")
    for typed, meant in (("climat", "climate"), ("phyiscs", "physics")):
        note = longhold("quota", typed, "1GB").err
        assert f"note: the group '{typed}' has no accounts and no stored data" in note
        assert f"Did you mean '{meant}'?" in note
    assert "Check that the name is right" in longhold("quota", "zoo", "1GB").err
    for known in ("climate", "physics", "zoo"):
        assert longhold("quota", known, "2GB").err == ""
    assert {share.group: share.quota for share in archive.usage()}["phyiscs"] == 10**9
    assert "RESERVED BY JOBS" in longhold("usage").out


def test_sizes_as_people_type_them():
    typed = ("500GB", "1.5 tb", "2TiB", " 7 ", "3k", "1\N{NO-BREAK SPACE}MB")
    assert list(map(size_of, typed)) == [5 * 10**11, 15 * 10**11, 2**41, 7, 3000, 10**6]
    for doubtful in ("1,5 TB", "1,000", "-1", "", "5 GB each", "1e9", "10 Gbit"):
        with pytest.raises(UsageError, match="not a size"):
            size_of(doubtful)
