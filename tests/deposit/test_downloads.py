import fcntl
import os

import pytest

from tests.support.faults import Gate, on
from tests.support.packages import ID, read, running, uof, write
from tests.support.waiting import wait_for


def fill(folder, count):
    """Write DIPs of 100 KiB. A DIP with a lower number is newer."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        (folder / f"{number}-dip.zip").write_bytes(b"x" * 102_400)
        os.utime(folder / f"{number}-dip.zip", (0, 1000 - number))


def left(folder):
    return sorted(int(path.name.partition("-")[0]) for path in folder.glob("*-dip.zip"))


@pytest.mark.parametrize("of", ["a set size", "the file system"])
def test_the_oldest_go_until_the_area_is_below_seventy_percent(open_archive, home, volume, of):
    archive = open_archive("[download]\nmax_bytes = 1_048_576" if of == "a set size" else "")
    if of == "the file system":
        volume("home/download", "1m")
    fill(home / "download", 10)
    (home / "download/not ours.zip").touch()
    archive.run(["purger"], once=True)
    assert left(home / "download") == list(range(7))
    assert (home / "download/not ours.zip").exists()


@pytest.mark.parametrize("lock", [False, True])
def test_a_dip_that_is_being_read_stays(open_archive, home, lock):
    archive = open_archive("[download]\nmax_bytes = 300_000")
    fill(home / "download", 4)
    with (home / "download/3-dip.zip").open("rb") as reader:
        if lock:
            fcntl.flock(reader, fcntl.LOCK_SH)
        archive.run(["purger"], once=True)
    assert left(home / "download") == [0, 3]


def test_a_dip_that_is_being_built_stays(open_archive, home):
    archive, gate = open_archive("[download]\nmax_bytes = 1"), Gate()
    archive.deposit(write("sip.zip", uof()))
    job = archive.retrieve(ID, target="dip.tar", queue=True)
    with running(open_archive(wrap_store=on("read", gate)), "retriever"):
        gate.wait()
        archive.run(["purger"], once=True)
        gate.open()
        wait_for(lambda: archive.job(job.id).state == "done")
    assert read(home / "download/2-dip.tar") == uof()


def test_a_job_says_that_its_dip_was_removed(open_archive):
    archive = open_archive("[download]\nmax_bytes = 1")
    archive.deposit(write("sip.zip", uof()))
    job = archive.retrieve(ID, target="dip.tar", queue=True)
    archive.run(["retriever", "purger"], once=True)
    assert [step.name for step in archive.steps(job.id)][-2:] == ["done", "purged"]
