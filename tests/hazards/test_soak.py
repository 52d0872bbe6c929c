"""`make soak` runs this test for much longer. The seed fixes the random choices, but not their timing."""

import itertools
import os
import random
import time
from collections import Counter
from contextlib import closing
from unittest import mock

from longhold import Archive
from longhold.lifecycle import purge
from tests.support import encoded, promises, soak, trees
from tests.support.store_servers import toml
from tests.support.waiting import wait_for

SETTINGS = """
[uploads.default]
path = "upload"
receipts = "receipts"
[deposit]
work = "../volume/work"
error = "error"
[download]
path = "download"
[backup]
path = "backups"
every_hours = {hours}
keep = 2
[jobs]
lease_seconds = 2
max_retries = 50
[audit]
every_hours = {hours}
max_minutes = 0.05
days = 0
[deletion]
grace_days = 0
purge_hours = {hours}
"""
POLICY = {"cache": ["disk"], "copies": ["s3", "tape"], "poll_seconds": 0.2}
LONGEST_WAIT = 600  # In seconds. A long run ends with minutes of purges and copies to do.


class Soak:
    def __init__(self, archive, pool, services, folder, rng, users):
        kinds = {f"user{n}": soak.Archivist if n % 3 == 2 else soak.Researcher for n in range(users)}
        for name in kinds:
            (folder / name).mkdir()
        self.users = [
            kind(archive, folder / name, random.Random(rng.random())) for name, kind in kinds.items()
        ]
        self.counts = Counter()
        self._actions = dict.fromkeys(self.users, iter(()))
        self._archive, self._workers, self._services, self._rng = archive, pool, services, rng

    @property
    def jobs_done(self):
        return sum(user.done.total() for user in self.users)

    def work(self):
        """Let the users work for a random time, so that a kill can come at any moment."""
        end = time.monotonic() + self._rng.uniform(0.2, 1)
        while time.monotonic() < end:
            self._workers.revive()
            for user in self._rng.sample(self.users, len(self.users)):
                if self._has_ended(user):
                    self._actions[user] = user.act()
                if time.monotonic() > end:
                    return
            time.sleep(0.2)

    def wind_down(self):
        """Let each user go on with its action, and return whether all have ended."""
        self._workers.revive()
        return sum(map(self._has_ended, self.users)) == len(self.users)

    def _has_ended(self, user):
        return next(self._actions[user], "ended") == "ended"

    def work_until(self, jobs):
        """Work until so many jobs are done. Kills that come faster than the work would starve it."""
        self.work()
        while (done := self.jobs_done) < jobs:
            wait_for(lambda: self.work() or self.jobs_done > done, LONGEST_WAIT)

    def kill_a_worker(self):
        pids = [process.pid for process in self._workers.processes]
        busy = [worker.pid for worker in self._archive.workers() if worker.job_id and worker.pid in pids]
        self._workers.kill(pids.index(self._rng.choice(busy or pids)))
        self.counts["workers killed at work" if busy else "workers killed"] += 1

    def restart_a_service(self):
        service = self._rng.choice(self._services)
        with service.stopped():
            self.counts[f"restarts of {type(service).__name__}"] += 1


def check_alone(archive, name, store, users, folder):
    """Check that a new archive, rebuilt from this store alone, has the same contents."""
    (home := folder / f"from-{name}").mkdir()
    stores = {"cache": {"kind": "directory", "path": "cache"}, name: store}
    (home / "longhold.toml").write_text(toml(**stores, policy={"cache": ["cache"], "poll_seconds": 0.05}))
    with mock.patch.dict(os.environ, dict.fromkeys(promises.URLS, "")), Archive(home) as rebuilt:
        assert [
            finding for finding in rebuilt.rebuild(force=True).findings if finding.code != "store-down"
        ] == []
        assert promises.contents(rebuilt) == promises.contents(archive)
        assert promises.bookkeeping(rebuilt) == promises.bookkeeping(archive)
        for user in users:
            user.check(rebuilt)


def test_a_cluster_loses_nothing_while_it_is_killed_and_its_disk_fills(
    postgresql_cluster, minio, xrootd, volume, home, tmp_path, pytestconfig, monkeypatch, closer
):
    for name in ("DEPOSIT_INTERVAL", "DEPOSIT_HOLD", "BROKER_SWEEP", "STATS_INTERVAL"):
        monkeypatch.setenv(f"LONGHOLD_{name}_SECONDS", "0.5")
    monkeypatch.setenv("LONGHOLD_JOBS_RETRY_DELAYS", "0.5")
    kills, wanted_jobs, users = (
        pytestconfig.getoption(f"--soak-{name}") for name in ("kills", "jobs", "users")
    )
    cluster, rng = postgresql_cluster, random.Random(pytestconfig.getoption("--soak-seed"))
    disk, s3, tape = volume("volume", "96m"), minio.settings(), xrootd.settings()
    cache = {"kind": "directory", "path": disk / "store", "max_bytes": users * 5 * 10**6}
    hours = max(kills, 100) / 33_000  # Between two backups, audits or purges.
    policy = POLICY | {"interval_seconds": 150 * hours, "bundle_hours": 0.002}
    policy |= {"evict_above": 0.4, "evict_to": 0.2}
    home.mkdir()
    config = home / "longhold.toml"
    config.write_text(
        SETTINGS.format(hours=hours)
        + toml(disk=cache, s3=s3, tape=tape, policy=policy, packs={"max_entries": 4})
    )
    archive = closer.enter_context(Archive(home))
    archive.users.add("reader", ["api"], password="correct horse battery", groups=["readers"])
    usb, drawer = tmp_path / "usb", tmp_path / "drawer"
    archive.add_store("usb", usb, removable=True, compress=True, key_file=tmp_path / encoded.KEY_NAME)
    archive.put(trees.build(tmp_path / "first", trees.SAMPLE))
    # XRootD would block a file's name for ten minutes if a worker were killed while it set the store up.
    archive.migrate()
    pool = closer.enter_context(closing(soak.WorkerProcesses(tmp_path, config)))
    services = [cluster.database, cluster.rabbit, cluster.redis, minio, xrootd]
    run = Soak(archive, pool, services, tmp_path, rng, users)

    for kill in itertools.count(1):
        if kill > kills and run.jobs_done >= wanted_jobs:
            break
        if kill % 25 == 0:
            print(f"{kill} kills, {run.jobs_done} jobs", flush=True)
        run.work_until(0 if (disk / "ballast").exists() else wanted_jobs * kill // kills)
        run.kill_a_worker()
        if kill % 10 == 0:
            run.restart_a_service()
        if kill % 25 == 6:
            soak.fill(disk)
            run.counts["times that the disk filled"] += 1
        if kill % 25 == 8:
            (disk / "ballast").unlink()
        if kill % 4 == 3:
            drawer.rename(usb) if drawer.exists() else usb.rename(drawer)
            run.counts["times that the removable disk came or went"] += 1
        if kill % 25 == 20:
            xrootd.take_offline(tape)
    (disk / "ballast").unlink(missing_ok=True)
    if drawer.exists():
        drawer.rename(usb)

    wait_for(run.wind_down, LONGEST_WAIT)
    wait_for(lambda: not purge.is_due(archive._repo), LONGEST_WAIT)
    for job in [job for job in archive.jobs() if not job.ended]:
        wait_for(lambda job=job: archive.job(job.id).ended, LONGEST_WAIT)
    pool.stop()
    archive.run(["purger", "auditor", "archive-put", "archive-get"], once=True)
    jobs = list(archive.jobs())
    print(f"\n{dict(run.counts)}\n{dict(sum((user.done + user.at_once for user in run.users), Counter()))}")
    print(sorted(Counter((job.kind, job.state) for job in jobs).items()))
    print(*sorted({why[:150] for user in run.users for why in user.failures}), sep="\n")

    assert "Traceback" not in pool.log.read_text()
    assert [job.error for job in jobs if "unexpected error" in (job.error or "")] == []
    assert archive.migrate().state == "done"
    checked = archive.verify(recall=True)
    assert (checked.state, list(archive.findings(checked.id))) == ("done", [])
    assert (archive.report().damage_found, list(archive.deletions())) == (0, [])
    promises.check_totals(archive)
    stored = promises.bytes_in(disk / "store", xrootd.folder_of(tape), minio.folder / "data" / s3["bucket"])
    stored += encoded.plain_bytes_in(usb)
    assert [content[:8] for user in run.users for content in user.deleted if content[:64] in stored] == []
    assert trees.files_in(disk / "store/.incoming") == trees.files_in(home / "upload") == {}
    for user in run.users:
        user.check(archive)
    assert archive.migrate().state == "done"
    check_alone(archive, "s3", s3, run.users, tmp_path)
    check_alone(
        archive, "usb", {"kind": "directory", "path": usb} | encoded.settings_of(usb), run.users, tmp_path
    )
    check_alone(archive, "tape", tape, run.users, tmp_path)
