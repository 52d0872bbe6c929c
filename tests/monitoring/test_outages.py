"""Fail-fast, the circuit breaker, and automatic resume."""

import threading
from datetime import timedelta

import pytest

from longhold.catalog import notices
from longhold.errors import StoreError, StoreUnavailable
from longhold.jobs import pauses
from tests.support import packages, promises
from tests.support.backends import on_every_backend
from tests.support.faults import TWO_STORES, failing, on
from tests.support.packages import ingest_uploads, running
from tests.support.waiting import wait_for

BREAKER = "[breaker]\nenabled = true\nmax_errors = 2\n"


def upload(archive, *names, **changes):
    for name in names:
        packages.write(archive.home / f"upload/{name}.zip", packages.uof(identifier=name) | changes)
    ingest_uploads(archive)


def states(archive):
    return [job.state for job in archive.jobs() if job.kind == "deposit"][::-1]


def reason(archive):
    return next((pause.reason for pause in archive.pauses()), None)


def by_system(archive):
    return [line.event for line in archive.audit(actor="system")][::-1]


@pytest.fixture
def in_outage(open_archive, away):
    """Return a function that opens an archive just after a store outage.

    The outage has failed the second package, and the third package is still queued.
    """

    def in_outage(settings=None, **options):
        archive = open_archive(settings, **options)
        upload(archive, "a")
        with away():
            upload(archive, "b", "c")
        assert (states(archive), reason(archive)) == (["done", "error", "queued"], "auto:ltp_down")
        return archive

    return in_outage


def test_a_fault_of_a_healthy_store_fails_its_package_alone_and_at_once(open_archive, smtp):
    archive = open_archive(wrap_store=on("write", failing(StoreUnavailable("a hiccup"), 1)))
    upload(archive, "a", "b")
    assert (states(archive), reason(archive), smtp.subjects) == (["error", "done"], None, [])
    assert archive.retry_outage() == []


def test_a_store_that_reads_and_takes_no_writes_is_down(open_archive, watch, smtp):
    def refuse():
        if is_read_only:
            raise StoreError("the volume is read-only")

    is_read_only = False
    upload(archive := open_archive(wrap_store=on("write", refuse, "")), "a")
    is_read_only = True
    upload(archive, "b", "c")
    assert (watch(archive, 5), states(archive)) == (["store-down:disk"], ["done", "error", "queued"])
    is_read_only = False
    assert (watch(archive, 3), reason(archive)) == ([], None)
    assert smtp.subjects == ["Storage down: disk", "Ingest resumed"]
    promises.check_no_litter(archive.home / "store")


def test_without_fail_fast_a_ticket_is_tried_again_and_nothing_pauses(open_archive, away, monkeypatch):
    monkeypatch.setenv("LOADER_LTP_DOWN_FAILFAST_ENABLED", "false")
    upload(archive := open_archive(wrap_store=on("write", failing(StoreUnavailable("a hiccup"), 1))), "a")
    with away():
        upload(archive, "b", "c")
    assert (states(archive), reason(archive)) == (["done", "error", "error"], None)


def test_a_ticket_past_its_commit_waits_out_the_outage(open_archive, home, watch):
    def vanish():
        if not (home / "back").exists():
            (home / "store").rename(home / "away")

    upload(archive := open_archive(wrap_store=on("write", vanish, "records/")), "a")
    assert (states(archive), reason(archive)) == (["running"], "auto:ltp_down")
    (home / "back").touch()
    (home / "away").rename(home / "store")
    watch(archive, 3)
    wait_for(lambda: ingest_uploads(archive) or states(archive) == ["done"])


def test_an_error_resets_the_run_of_healthy_checks(in_outage, watch, away, smtp, longhold):
    archive = in_outage()
    watch(archive, 2)
    with away():
        watch(archive)
    watch(archive, 2)
    assert reason(archive) == "auto:ltp_down"
    assert (watch(archive), reason(archive)) == ([], None)
    assert smtp.subjects == ["Storage down: disk", "Ingest resumed"]
    assert longhold("retry", "--outage", "--json").json == {"tickets": [2]}
    ingest_uploads(archive)
    assert states(archive) == ["done"] * 3


def test_a_timeout_resets_the_run_of_healthy_checks_and_piles_up_no_threads(in_outage, watch):
    free, entered = threading.Event(), []

    def hang():
        if not free.is_set():
            entered.append(threading.current_thread())
            free.wait()

    free.set()
    archive = in_outage("[outage]\ntimeout_seconds = 1", wrap_store=on("read", hang, "archive.json"))
    wait_for(lambda: watch(archive) and not archive.overview().stores[0].checked.fault)
    free.clear()
    watch(archive, 2)
    free.set()
    assert "did not answer a health check" in archive.overview().stores[0].checked.fault
    (only,) = entered
    only.join()
    watch(archive, 2)
    assert reason(archive) == "auto:ltp_down"
    wait_for(lambda: not watch(archive))
    assert reason(archive) is None


def test_checks_from_before_the_outage_do_not_count(open_archive, watch, away):
    upload(archive := open_archive("[stats]\nhealth_cycles = 1"), "a")
    watch(archive, 5)
    with away():
        upload(archive, "b")
    watch(archive, 2)
    assert reason(archive) == "auto:ltp_down"


def test_health_is_checked_only_every_so_many_cycles(open_archive, watch, away):
    upload(archive := open_archive("[stats]\nhealth_cycles = 3"), "a")
    watch(archive)
    with away():
        assert (watch(archive, 2), watch(archive), reason(archive)) == ([], ["store-down:disk"], None)


def test_outages_within_an_hour_make_one_alert_and_a_later_one_another(in_outage, watch, away, smtp):
    watch(archive := in_outage(), 3)
    with away():
        ingest_uploads(archive)
        assert (watch(archive), smtp.subjects.count("Storage down: disk")) == (["store-down:disk"], 1)
        with archive._catalog.writing() as tx:
            state = notices.alert_states(tx)["store-down:disk"]
            state.told -= timedelta(hours=1)
            notices.save_alert(tx, state)
        watch(archive, 3)
    assert smtp.subjects.count("Storage down: disk") == 2


def test_an_automatic_pause_never_replaces_a_manual_one(open_archive, home, watch, smtp):
    def pause_and_vanish():
        archive.pause()
        (home / "store").rename(home / "away")

    archive = open_archive("[stats]\nhealth_cycles = 1", on("written", pause_and_vanish))
    upload(archive, "a", "b")
    (home / "away").rename(home / "store")
    assert (watch(archive, 10), reason(archive), by_system(archive)) == ([], "manual", [])
    assert smtp.subjects == ["Storage down: disk", "Resolved: Storage down: disk"]
    assert "stays paused" in smtp.received[1].get_content()


def test_a_manual_pause_replaces_an_automatic_one_and_never_resumes(in_outage, watch):
    (archive := in_outage()).pause()
    watch(archive, 10)
    assert (reason(archive), by_system(archive)) == ("manual", ["auto_pause_ltp_down"])


def test_automatic_resume_can_be_turned_off(in_outage, watch, monkeypatch):
    monkeypatch.setenv("STATS_AUTORECOVERY_ENABLED", "false")
    watch(archive := in_outage(), 40)
    assert reason(archive) == "auto:ltp_down"


def test_a_store_that_ingest_does_not_need_does_not_delay_the_resume(in_outage, watch, away):
    (archive := in_outage(TWO_STORES)).migrate()
    with away("second"):
        assert (watch(archive, 3), reason(archive)) == (["store-down:two"], None)


def test_workers_that_start_in_an_outage_are_there_when_it_ends(in_outage, away, home):
    archive = in_outage()
    (home / "store").rename(home / "away")
    with running(archive, "loader", "stats"):
        wait_for(lambda: archive.overview().stores[0].checked)
        (home / "away").rename(home / "store")
        wait_for(lambda: states(archive) == ["done", "error", "done"])


@on_every_backend
def test_errors_of_one_type_open_the_breaker_until_a_person_releases_it(open_archive, watch, smtp):
    archive, rotten = open_archive(BREAKER + "[stats]\nhealth_cycles = 1"), {"content/empty": b"not so"}
    upload(archive, "a", "b", **rotten)
    upload(archive, "c", "d", **{"mets.xml": b"<broken"})
    assert (states(archive), reason(archive)) == (["error"] * 4, None)
    upload(archive, "e", "f", **rotten)
    watch(archive, 10)
    assert (states(archive)[4:], reason(archive)) == (["error", "queued"], "circuit_breaker")
    (opened,) = archive.audit(actor="system")
    assert (opened.event, opened.detail[:8]) == ("auto_pause_circuit_breaker", "loader: ")
    assert (smtp.subjects, archive.overview().level) == (["Ingest paused: circuit breaker"], "alarm")
    archive.resume()
    ingest_uploads(archive)
    assert (states(archive)[-1], reason(archive)) == ("error", None)


@pytest.mark.parametrize("settings", [BREAKER + "window_seconds = 0.000001", "[breaker]\nmax_errors = 2"])
def test_errors_outside_the_window_or_with_the_breaker_off_pause_nothing(open_archive, settings):
    upload(archive := open_archive(settings), *"abcd", **{"mets.xml": b"<broken"})
    assert (states(archive), reason(archive)) == (["error"] * 4, None)


def test_an_outage_does_not_open_the_breaker(in_outage, away):
    archive = in_outage(BREAKER.replace("2", "1"))
    with away():
        with archive._catalog.writing() as tx:
            pauses.release(tx, "ingest")
        ingest_uploads(archive)
    assert (states(archive)[-1], reason(archive)) == ("error", "auto:ltp_down")
