"""A ticket waits for an outage to end, but fails if its own package is the cause. The package is kept."""

import pytest

from longhold.errors import JobFailed
from tests.support import trees
from tests.support.faults import TWO_STORES, rot
from tests.support.packages import bag, uof, write
from tests.support.proxy import Proxy


def test_a_package_on_which_the_scanner_always_hangs_up(open_archive, clamd):
    clamd.start(tcp=True)
    proxy = Proxy(int(clamd.address.rpartition(":")[2]))
    try:
        proxy.cut_after(10_000, upward=True, times=100)
        archive = open_archive(f'[scan]\nclamd = "127.0.0.1:{proxy.port}"\n[jobs]\nretry_delays = [0]\n')
        with pytest.raises(
            JobFailed, match=r"gave up after .* the virus scanner failed while it was scanning"
        ):
            archive.deposit(write("sip.zip", uof({"content/large": trees.noise(1_000_000)})))
    finally:
        proxy.close()


def test_a_package_that_never_fits_the_work_area(open_archive, volume, monkeypatch):
    monkeypatch.setattr("longhold.deposit.ingest._TRIES_FOR_ROOM", 3)
    archive = open_archive("[deposit]\nhold_seconds = 0.001\n")
    volume("home/work", "1m")
    package = write("sip.tar.gz", uof({"content/large": trees.noise(2_000_000)}))
    with pytest.raises(JobFailed, match=r"the work area .* free space after 3 attempts") as failure:
        archive.deposit(package)
    volume("home/work", "20m")
    assert archive.retry(failure.value.job_id).state == "done"


def test_a_further_copy_that_damage_makes_impossible(open_archive, home):
    open_archive(TWO_STORES).deposit(write("first.zip", bag({"file": b"the first AIP"})))
    rot(home / "store", b"the first AIP")
    archive = open_archive(TWO_STORES + '[policy]\nwait_for = ["two"]\n')
    with pytest.raises(JobFailed, match="the package is stored, but it cannot be copied to the other stores"):
        archive.deposit(write("second.zip", bag({"file": b"the second AIP"})))
