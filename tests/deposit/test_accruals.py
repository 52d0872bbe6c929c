"""An accrual adds a package to an asset, and keeps the earlier packages current."""

import pytest

from longhold.errors import Conflict, JobFailed
from tests.support import promises, trees
from tests.support.packages import bag, retrieved, verdict, write

BOXES = [{"same.txt": b"box %d" % n, f"only-{n}.txt": b"%d" % n} for n in (1, 2, 3)]


@pytest.fixture
def accrued(open_archive):
    archive = open_archive("[deletion]\ngrace_days = 0\n")
    for number, files in enumerate(BOXES):
        archive.deposit(write(f"box-{number}", files), "fonds", add=number > 0)
    return archive


def in_folders(*numbers):
    folders = {1: "package", 2: "package-2", 3: "package-3"}
    return {f"{folders[n]}/{name}": data for n in numbers for name, data in BOXES[n - 1].items()}


def test_every_package_stays_current_and_can_be_retrieved_alone(accrued, out):
    assert retrieved(accrued, "fonds") == in_folders(1, 2, 3)
    assert retrieved(accrued, "fonds", version=2) == in_folders(1, 2)
    assert [retrieved(accrued, "fonds", aip=n) for n in (1, 2, 3)] == BOXES
    accrued.get("fonds", target=out)
    assert trees.files_in(out).items() > in_folders(1, 2, 3).items()
    assert accrued.report().unscanned.files_in_aips == 6
    again = accrued.deposit("box-1", "fonds", add=True)
    assert (again.outcome, again.aip) == ("duplicate", 2)


def test_an_accrual_needs_an_existing_holding(archive):
    with pytest.raises(JobFailed, match="there is no holding 'typo' to add it to"):
        archive.deposit(write("box", BOXES[0]), "typo", add=True)


def test_a_new_edition_says_how_many_files_it_takes_the_place_of(accrued):
    job = accrued.deposit(write("new", {"same.txt": b"new"}), "fonds").job
    (note,) = (one.reason for one in accrued.findings(job.id) if one.code == "replaces")
    assert "no longer has 3 files of version 3" in note
    assert retrieved(accrued, "fonds") == {"same.txt": b"new"}
    with pytest.raises(Conflict, match="another edition"):
        accrued.delete("fonds", aip=1)


@pytest.mark.parametrize("aip", [1, 2, 3])
def test_a_deleted_package_leaves_every_version_and_takes_no_other_with_it(accrued, home, out, aip):
    others = [number for number in (1, 2, 3) if number != aip]
    assert accrued.delete("fonds", aip=aip).files == 3
    assert retrieved(accrued, "fonds") == in_folders(*others)
    accrued.undelete("fonds")
    assert retrieved(accrued, "fonds") == in_folders(1, 2, 3)
    accrued.delete("fonds", aip=aip)
    assert accrued.purge().state == "done"
    assert retrieved(accrued, "fonds") == in_folders(*others)
    assert b"only-%d" % aip not in promises.bytes_in(home / "store")
    promises.check_store_is_enough(accrued)
    assert promises.restore_without_longhold(home / "store", out).returncode == 0
    assert sorted(path.name for path in out.rglob("only-*")) == [f"only-{n}.txt" for n in others]


def test_an_undeleted_package_does_not_enter_a_version_that_was_made_without_it(accrued):
    accrued.delete("fonds", aip=3)
    accrued.deposit(write("right", {"right.txt": b"r"}), "fonds", add=True)
    accrued.undelete("fonds")
    assert retrieved(accrued, "fonds") == in_folders(1, 2) | {"package-4/right.txt": b"r"}
    accrued.delete("fonds", aip=3)
    accrued.delete("fonds", aip=1)
    assert retrieved(accrued, "fonds") == in_folders(2) | {"package-4/right.txt": b"r"}
    promises.check_store_is_enough(accrued)


def test_the_bags_of_a_set_are_kept_side_by_side(archive):
    bags = [
        bag({"a.txt": b"%d" % n}, info=f"External-Identifier: set\nBag-Count: {n} of 2\n") for n in (2, 1)
    ]
    for number, files in enumerate(bags):
        assert verdict(archive, write(f"{number}.zip", files), severity="note", check=False) == [
            ("bag-count", "")
        ]
    found = retrieved(archive, "set")
    assert (found["package/data/a.txt"], found["package-2/data/a.txt"]) == (b"2", b"1")


def test_many_plain_folders_become_a_holding_each_or_accruals_of_one(start_either, run):
    either = start_either(more_roles=["loader", "retriever"])
    names = [str(write(f"box-{number}", files)) for number, files in enumerate(BOXES)]
    assert "--id-from-name" in run("deposit", *names[:2], code=1).err
    run("deposit", *names[:2], "--id-from-name")
    assert [holding.label for holding in either.holdings()] == names[:2]
    run("deposit", *names[1:], "--id", "box-0", "--add")
    assert sorted(retrieved(either, "box-0").values()) == sorted(in_folders(1, 2, 3).values())


def test_a_second_bag_with_the_same_number_is_noted(archive):
    notes = []
    for name, number in (("wrong", 1), ("other", 2), ("corrected", 1)):
        info = f"External-Identifier: set\nBag-Count: {number} of 2\n"
        job = archive.deposit(write(f"{name}.zip", bag({name: b"1"}, info=info))).job
        notes.append([one.reason for one in archive.findings(job.id) if "same Bag-Count" in one.reason])
    assert list(map(len, notes)) == [0, 0, 1]
    assert "--aip 1" in notes[2][0]
