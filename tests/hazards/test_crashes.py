import os
import re
from unittest import mock

import pytest

from longhold.catalog import tasks
from longhold.errors import LongholdError
from longhold.stores import directory
from longhold.tiering import evict
from tests.support import crash_seed, scenarios, trees
from tests.support.crashes import crash_at
from tests.support.crashes_on_servers import MigrateOnServers, PurgeOnServers, PutOnServers
from tests.support.services import PostgreSQL
from tests.support.store_servers import Minio

WAYS = ("die", "fail", "power", "revoke")
# Each scenario's least number of operations. A lower count means that the harness has stopped seeing some.
SCENARIOS = {
    scenarios.FirstPut: 30,
    scenarios.SecondPut: 20,
    scenarios.PutOfMovedFiles: 20,
    scenarios.PutFromNewPlace: 20,
    scenarios.Free: 15,
    scenarios.Prune: 3,
    scenarios.Get: 6,
    scenarios.Relabel: 3,
    scenarios.Migrate: 20,
    scenarios.ToTapeAndBack: 60,
    scenarios.Evict: 15,
    scenarios.Repair: 40,
    scenarios.Heal: 20,
    scenarios.Delete: 10,
    scenarios.Purge: 40,
    scenarios.PurgeOnTape: 60,
    scenarios.EncryptedPut: 30,
    scenarios.EncryptedHeal: 20,
    scenarios.CatchUp: 40,
    scenarios.AddAndRetire: 40,
    scenarios.Backup: 6,
    scenarios.Rebuild: 3,
    scenarios.MergeHistories: 15,
    scenarios.Upload: 30,
    scenarios.MetadataUpdate: 20,
    scenarios.AccrualWithSheet: 20,
    scenarios.Identify: 10,
    scenarios.ImportNlds: 30,
    scenarios.Retrieve: 6,
}


@pytest.mark.some_ways(*WAYS)
@pytest.mark.parametrize("how", WAYS)
@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.__name__)
def test_the_promises_hold_wherever_a_job_is_cut_short(scenario, how, tmp_path, choose_crash_points):
    assert len(crash_at(choose_crash_points, scenario(), tmp_path, how)) >= SCENARIOS[scenario]


@pytest.mark.some_ways("die", "fail", "revoke")
@pytest.mark.parametrize("how", ["die", "fail", "revoke"])
@pytest.mark.parametrize("scenario", [PutOnServers, MigrateOnServers, PurgeOnServers])
def test_the_promises_hold_on_postgresql_and_s3(scenario, how, service, tmp_path, choose_crash_points):
    with service(PostgreSQL).database() as url:
        assert len(crash_at(choose_crash_points, scenario(service(Minio), url), tmp_path, how)) >= 20


@pytest.mark.some_ways(*WAYS)
@pytest.mark.parametrize("how", WAYS)
@pytest.mark.parametrize("scenario", [scenarios.ConvertNlds])
def test_the_promises_hold_wherever_a_conversion_is_cut_short(
    scenario, how, service, tmp_path, choose_crash_points
):
    assert len(crash_at(choose_crash_points, scenario(service(Minio)), tmp_path, how)) >= 30


def test_a_probe_that_is_written_after_its_sweep_is_removed(tmp_path):
    def the_first_write(operations):
        return [next(number for number, name in enumerate(operations, 1) if name.startswith("write "))]

    crash_at(the_first_write, scenarios.Evict(), tmp_path, "revoke")


@pytest.mark.parametrize("step", ["chunk", "written"])
def test_a_repeated_store_add_removes_the_test_object_of_the_interrupted_one(step, tmp_path):
    def the_test_object(operations):
        return [
            next(number for number, name in enumerate(operations, 1) if name.startswith(f"{step} probe-"))
        ]

    crash_at(the_test_object, scenarios.AddAndRetire(), tmp_path, "die")


def test_a_seed_repeats_its_choice_and_other_seeds_reach_every_point():
    operations = ["commit"] * 100
    assert crash_seed.sample("abc", "a test", operations) == crash_seed.sample("abc", "a test", operations)
    reached = {point for seed in range(500) for point in crash_seed.sample(seed, "a test", operations)}
    assert reached == set(range(1, 101))


def test_without_git_the_seed_follows_the_source_code(tmp_path):
    source = trees.build(tmp_path / "src", {"one.py": b"first"}) / "one.py"
    first = crash_seed.default_seed(tmp_path)
    assert crash_seed.default_seed(tmp_path) == first
    source.write_text("second")
    assert crash_seed.default_seed(tmp_path) != first


class NoSyncOfFiles(scenarios.FirstPut):
    def sabotage(self):
        mock.patch.object(
            directory, "os", wraps=os, POSIX_FADV_DONTNEED=os.POSIX_FADV_DONTNEED
        ).start().fsync = id


class NoSyncOfFolders(scenarios.FirstPut):
    def sabotage(self):
        mock.patch.object(directory, "sync_folder").start()


class NoLeaseCheck(scenarios.FirstPut):
    def sabotage(self):
        for name in ("is_held", "remove"):
            real = getattr(tasks, name)
            mock.patch.object(tasks, name, lambda tx, task, real=real: real(tx, task) or True).start()


class NoLastCopyCheck(scenarios.Evict):
    def sabotage(self):
        for name in ("reason_to_keep", "catalog_reason"):
            mock.patch.object(evict._LastCopyGuard, name, return_value=None).start()


@pytest.mark.parametrize(
    ("scenario", "how", "first"),
    [
        (NoSyncOfFiles, "power", 999),
        (NoSyncOfFolders, "power", 999),
        (NoLeaseCheck, "revoke", 14),
        (NoLastCopyCheck, "die", 30),
    ],
)
def test_the_harness_notices_a_missing_safeguard(scenario, how, first, tmp_path):
    with pytest.raises((AssertionError, LongholdError, FileNotFoundError)) as caught:
        crash_at(lambda operations: range(first, len(operations) + 1), scenario(), tmp_path, how)
    print(repr(caught.value), caught.value.__notes__)  # Only a check of the promises adds a note.


def test_a_merge_waits_if_the_first_record_of_a_history_cannot_be_read(tmp_path):
    def reads_of_that_record(operations):
        points = [
            number for number, name in enumerate(operations, 1) if re.match(r"read records/.*03\.json", name)
        ]
        assert len(points) > 3
        return points

    crash_at(reads_of_that_record, scenarios.MergeHistories(), tmp_path, "fail")
