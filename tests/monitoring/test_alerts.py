import re
import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from longhold.errors import JobFailed, StoreUnavailable
from tests.support import trees
from tests.support.commands import need
from tests.support.faults import TWO_STORES, failing, on, rot
from tests.support.packages import running
from tests.support.store_servers import toml
from tests.support.waiting import wait_for

AT_ONCE = 1e-12
RULES = Path(__file__).parents[2] / "deploy/prometheus-rules.yml"


def test_a_stalled_migration_and_its_end_are_each_mailed_once(open_archive, watch, smtp, tree):
    (archive := open_archive(TWO_STORES)).put(tree)
    assert watch(archive, 2) == []
    archive = open_archive(TWO_STORES + f"[alerts]\nmigration_hours = {AT_ONCE}")
    assert sorted(watch(archive, 5)) == ["migration-stalled:two", "records-owed:two"]
    archive.migrate()
    assert watch(archive, 2) == []
    told = ["Change records not copied: two", "Copying stalled: two"]
    assert sorted(smtp.subjects) == told + [f"Resolved: {subject}" for subject in told]


def test_records_that_the_first_store_is_owed(open_archive, watch, tree):
    refusing = on("write", failing(StoreUnavailable("no"), 99), "records/")
    archive = open_archive(f"[alerts]\nrecords_hours = {AT_ONCE}", refusing)
    with pytest.raises(JobFailed):
        archive.put(tree)
    assert (watch(archive), archive.overview().level) == (["records-owed:disk"], "alarm")


def test_a_stuck_recall_and_a_missing_worker(open_archive, xrootd, watch, tree, out):
    stores = toml(
        disk={"kind": "directory", "path": "store"},
        tape=(tape := xrootd.settings()),
        policy={"cache": ["disk"]},
    )
    archive = open_archive(f"{stores}[alerts]\nrecall_hours = {AT_ONCE}\nworker_hours = {AT_ONCE}")
    archive.put(tree)
    archive.migrate()
    archive.evict(everything=True)
    xrootd.take_offline(tape)
    job = archive.get("tree", target=out, queue=True)
    archive.run(["transfer-get"], once=True)
    assert {"recall-stuck", "no-worker:archive-get"} <= set(watch(archive))
    archive.cancel(job.id)
    assert watch(archive) == []


def test_a_store_about_to_fill_and_a_damaged_copy(open_archive, watch, home, monkeypatch):
    monkeypatch.delenv("LONGHOLD_ALERTS_STORE_FILL")
    disk = {"kind": "directory", "path": "store", "max_bytes": 220_000}
    archive, content = open_archive(toml(disk=disk) + "[stats]\nhealth_cycles = 1"), trees.noise(100_000)
    archive.put(trees.build("a", {"file": content}))
    assert watch(archive) == []
    archive.put(trees.build("b", {"file": content[::-1]}))
    rot(home / "store", content)
    archive.verify()
    assert sorted(watch(archive)) == ["damage:disk", "store-filling:disk"]


def test_a_service_that_is_down_raises_an_alert(postgresql_cluster, open_archive, watch, smtp, longhold):
    archive = open_archive("[stats]\nhealth_cycles = 1")
    assert (watch(archive), sorted(archive.overview().services)) == ([], ["broker", "redis"])
    with postgresql_cluster.redis.stopped():
        assert (watch(archive), smtp.subjects) == (["service-down:redis"], ["Service down: redis"])
        assert len(archive.statistics("week").ingest) == 26
        longhold("health", "loader", code=3)
    assert watch(archive, 3) == []


def test_health_answers_for_a_role_and_for_the_archive(archive, longhold, tree):
    assert "Health checks are off" in longhold("health", code=1).out
    job = archive.put(tree, queue=True)
    assert "(role 'index'), which is not running" in longhold("status", job.id).out
    with running(archive, "stats", "stats"):
        wait_for(archive.workers)
        assert (
            longhold("health").out
            == "Everything is running, but the archive keeps only one permanent copy.\n"
        )
        assert longhold("health", "stats", "--json").json["workers"][0]["role"] == "stats"
        longhold("health", "loader", code=1)
    longhold("health", "stats", code=1)


def test_probes(site):
    site.start(["web", "loader"])
    wait_for(site.archive.workers)
    wanted = {
        "ready": 200,
        "roles/loader": 200,
        "roles/loader?host=other": 503,
        "roles/stats": 503,
        "roles/x": 422,
    }
    assert {
        path: site.anybody("GET", f"{site.url}/probe/{path}", "any").status_code for path in wanted
    } == wanted


def test_prometheus_takes_the_metrics_and_the_rules_name_only_those(site, watch, away, tree):
    need("promtool")
    watcher = site.start(["web"], stats__health_cycles=1).account("prometheus", "monitor")
    job = site.archive.put(tree)
    watch(site.archive)
    with away():
        watch(site.archive)
        text = watcher("GET", f"{site.url}/metrics").text
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    subprocess.run(["promtool", "check", "rules", RULES], check=True)
    families = text_string_to_metric_families(text)
    seen = {
        (sample.name, *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }
    wanted = {
        ("longhold_well",): 0,
        ("longhold_alert", "store-down", "disk"): 1,
        ("longhold_store_up", "disk", "copy"): 0,
        ("longhold_jobs_done_total", "put"): 1,
        ("longhold_job_bytes_total", "put"): job.tally.size,
        ("longhold_holdings",): 1,
    }
    assert {key: seen[key] for key in wanted} == wanted
    assert set(re.findall(r"longhold_\w+", RULES.read_text())) - {name for name, *_ in seen} == set()
