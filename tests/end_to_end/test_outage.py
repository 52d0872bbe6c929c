"""The archive gets through a storage outage with no operator."""

from tests.support import packages
from tests.support.backends import on_every_backend
from tests.support.promises import check_sound
from tests.support.waiting import wait_for
from tests.support.web import words_of
from tests.support.workers import SHARED_PLACES

FLAG = "apps:scheduler:paused"


@on_every_backend
def test_the_store_goes_away_under_three_loaders_and_comes_back(backend, site, home, workers, smtp):
    def states():
        return sorted(job.state for job in archive.jobs())

    def mirror():
        return [archive._app.kv_cache.get(key) for key in (FLAG, f"{FLAG}:reason", "ready_for_ingest")]

    home.mkdir()
    # On a cluster, the environment variable overrides this catalog URL.
    (home / "longhold.toml").write_text(f"catalog.url = 'sqlite:///{home}/catalog.db'{SHARED_PLACES}")
    archive = site.start(["web", "scheduler", "stats"], stats__health_cycles=1000).archive
    sips = {f"urn:{number}": packages.uof(identifier=f"urn:{number}") for number in range(8)}
    ada = site.reader("ada")
    workers.hold()
    wait_for((home / "upload").exists)
    for number, files in enumerate(sips.values()):
        packages.write(home / "sip.zip", files).rename(home / f"upload/{number}.zip")
    for _ in range(3):
        workers.start("loader")
    workers.wait_until_held(3)
    wait_for(lambda: states() == ["queued"] * 5 + ["running"] * 3)
    assert len({job.workers[0] for job in archive.jobs() if job.workers}) == 3
    assert "Everything is running" in ada.text("/")
    waiting = {job.id: archive.steps(job.id) for job in archive.jobs() if job.state == "queued"}

    (home / "store").rename(home / "away")
    workers.release()
    wait_for(lambda: states() == ["error"] * 3 + ["queued"] * 5 and smtp.received)
    wait_for(
        lambda: len(list(home.glob("error/*.zip"))) == 3 and mirror() == [b"1", b"auto:ltp_down", b"False"]
    )
    (pause,) = archive.pauses()
    for page in ("/", "/manage"):
        assert f"Storage down (automatic) since {pause.since:%Y-%m-%d %H:%M:%S}" in ada.text(page)
    assert "is paused, because a store went down" in ada.text(f"/jobs/{min(waiting)}")
    for _ in range(archive.settings.outage.healthy_checks + 1):  # Cycles in which it must not resume.
        checked = archive.overview().stores[0].checked
        wait_for(lambda checked=checked: archive.overview().stores[0].checked != checked)
    assert {job_id: archive.steps(job_id) for job_id in waiting} == waiting
    assert (smtp.subjects, archive.pauses(), (home / "store").exists()) == (
        ["Storage down: disk"],
        [pause],
        False,
    )

    (home / "away").rename(home / "store")
    wait_for(lambda: states() == ["done"] * 5 + ["error"] * 3 and len(smtp.received) == 2)
    assert (archive.pauses(), wait_for(lambda: mirror() == [None, None, b"True"])) == ([], True)
    resumed, paused = archive.audit(actor="system")
    assert (paused.event, resumed.event) == ("auto_pause_ltp_down", "auto_resume")
    assert [part.partition(":")[0] for part in paused.detail.split("; ")] == ["reason", "loader", "ticket"]
    assert resumed.detail.startswith("reason: auto:ltp_down; duration: ")
    assert "3 packages could not be stored" in smtp.received[1].get_content()
    assert "3 packages failed while the storage was down" in ada.text("/")

    assert "queued again" in words_of(ada.post("/manage/outage/retry"))
    wait_for(lambda: states() == ["done"] * 8 and not any(home.glob("error/*")))
    workers.stop()
    assert {name: packages.retrieved(archive, name) for name in sips} == sips
    check_sound(archive)
    assert (archive.overview().level, archive.overview().unsent_mail) == ("well", 0)
    assert smtp.subjects == ["Storage down: disk", "Ingest resumed"]
