"""The roles run under a clock that is far off, and then the clock is put right."""

from datetime import timedelta

import pytest

from longhold import model
from longhold.catalog import jobs, notices, tasks
from longhold.errors import TryAgain
from longhold.jobs import pauses
from longhold.jobs.leadership import Leadership
from longhold.model import Heartbeat
from longhold.monitoring.health_cycle import HealthCycle
from longhold.notifications import alerts
from longhold.util.clock import now
from tests.support.clocks import clock_off_by
from tests.support.faults import failing, on

PUTTERS = ["index", "transfer-put"]
ELSEWHERE = "another-machine:1:-:0"
AHEAD, BEHIND = timedelta(days=70 * 365), timedelta(days=-50 * 365)

either_way = pytest.mark.parametrize("error", [AHEAD, BEHIND], ids=["ahead", "behind"])


def scheduled(archive):
    return sorted(job.kind for job in archive.jobs() if job.name and job.state == "done")


@pytest.mark.parametrize("first_put", [timedelta(days=-2), AHEAD], ids=["older-archive", "archive-made-then"])
def test_audits_and_backups_go_on_after_a_run_in_the_future(archive, tree, first_put):
    with clock_off_by(first_put):
        archive.put(tree)
    with clock_off_by(AHEAD + timedelta(days=2)):
        archive.run(["auditor"], once=True)
    assert scheduled(archive) == ["backup", "verify"]
    for _ in range(2):
        archive.run(["auditor"], once=True)
        assert scheduled(archive) == ["backup", "backup", "verify", "verify"]


@either_way
def test_a_job_runs_whichever_clock_has_queued_it(backend, archive, tree, error):
    with clock_off_by(error):
        earlier = archive.put(tree, "earlier", queue=True)
    archive.run(PUTTERS, once=True)
    later = archive.put(tree, "later", queue=True)
    with clock_off_by(error):
        archive.run(PUTTERS, once=True)
    assert [archive.job(job.id).state for job in (earlier, later)] == ["done", "done"]


def test_a_retry_is_not_put_off_for_years(open_archive, tree, monkeypatch):
    monkeypatch.setenv("LONGHOLD_JOBS_RETRY_DELAYS", "600")
    archive = open_archive(wrap_store=on("write", failing(TryAgain("busy"), 1)))
    with clock_off_by(AHEAD):
        job = archive.put(tree, queue=True)
        archive.run(PUTTERS, once=True)
    assert archive.job(job.id).waiting_for
    archive.run(PUTTERS, once=True)
    assert archive.job(job.id).state == "done"


def test_what_a_dead_machine_held_in_the_future_is_taken_over(archive, tree):
    app = archive._app
    with clock_off_by(AHEAD):
        queued, command = (archive.put(tree, label, queue=True) for label in ("queued", "command"))
        with app.catalog.writing() as tx:
            tasks.claim(tx, tasks.unclaimed(tx, queued.id), ELSEWHERE, now() + timedelta(minutes=1))
            jobs.change(tx, command.id, runner=ELSEWHERE)
        app.workers.beat("dead", [Heartbeat("stats", "another-machine", 1, now(), None, None)], 20)
    assert (archive.workers(), archive.job(command.id).state) == ([], "interrupted")
    archive.run(PUTTERS, once=True)  # Its worker gets half a lease to answer.
    with clock_off_by(timedelta(minutes=1)):
        archive.run(PUTTERS, once=True)
    assert archive.job(queued.id).state == "done"


def test_a_leader_appointed_in_the_future_is_replaced(archive, open_archive, tree, tmp_path):
    archive.put(tree)
    other = open_archive(f'[catalog]\nurl = "sqlite:///{archive.home}/catalog.db"', home=tmp_path / "other")
    with clock_off_by(AHEAD):
        assert Leadership(other._queue, "stats").acquire()
    assert Leadership(archive._queue, "stats").acquire()
    assert not Leadership(other._queue, "stats").acquire()


@either_way
def test_the_statistics_survive(archive, tree, error):
    archive.put(tree)
    with clock_off_by(error):
        archive.put(tree, "other")
    assert [sum(period.done for period in archive.statistics(by).ingest) for by in ("minute", "day")] == [
        1,
        1,
    ]


def test_alerts_are_raised_and_mailed_again(archive):
    slow, instant = (
        alerts.Problem("mail-stuck", "Slow.", timedelta(hours=1)),
        alerts.Problem("damage", "Bad."),
    )
    with clock_off_by(AHEAD), archive._catalog.writing() as tx:
        alerts.report(tx, slow)
        alerts.report(tx, instant)
        alerts.end(tx, instant.name, quietly=True)
    with archive._catalog.writing() as tx:
        assert notices.first_due_mail(tx, bool)
        alerts.report(tx, slow)
        alerts.report(tx, instant)
        assert notices.count_unsent_mail(tx) == 2
    with clock_off_by(timedelta(hours=2)), archive._catalog.writing() as tx:
        alerts.report(tx, slow)
        assert {alert.name for alert in alerts.raised(tx)} == {slow.name, instant.name}


def test_an_automatic_pause_from_the_future_ends(archive, tree):
    archive.put(tree)
    with clock_off_by(AHEAD), archive._catalog.writing() as tx:
        pauses.start(tx, "ingest", model.STORAGE_DOWN)
    health = HealthCycle(archive._app.monitor)
    for _ in range(archive.settings.outage.healthy_checks):
        health.cycle()
    assert archive.pauses() == []
