"""A manual pause blocks the jobs that would touch the stores. Automatic pauses block only the loaders."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from longhold import model
from longhold.errors import Paused
from longhold.jobs import pauses
from longhold.notifications import alerts
from tests.support import trees
from tests.support.faults import SMALL_PACKS, TWO_STORES, Watched, on, packs_in
from tests.support.packages import ID, uof, write
from tests.support.promises import check_round_trip
from tests.support.waiting import wait_for

WORKERS = ["index", "transfer-put", "transfer-get", "archive-put", "archive-get", "auditor", "purger"]


def waiting_job(archive):
    return wait_for(lambda: next((job for job in archive.jobs() if job.waiting_for), None))


@pytest.mark.parametrize(
    ("what", "call"),
    [
        ("ingest", lambda archive, tree: archive.put(tree, "new")),
        ("ingest", lambda archive, _: archive.deposit(write("new.zip", uof())).job),
        ("retrieval", lambda archive, _: archive.get("tree", target="out")),
        ("retrieval", lambda archive, _: archive.retrieve(ID, target="dip.zip")),
    ],
    ids=["put", "deposit", "get", "retrieve"],
)
def test_a_command_waits_and_says_why(archive, open_archive, tree, what, call):
    archive.put(tree)
    archive.deposit(write("sip.zip", uof()))
    archive.pause(what)
    with ThreadPoolExecutor() as pool:
        command = pool.submit(call, open_archive(), tree)
        job = waiting_job(archive)
        obstacles = archive.obstacles(job.id)
        archive.resume(what)
        assert command.result().state == "done"
    assert (job.state, job.waiting_for) == ("queued", f"an operator to resume {what}, which is paused")
    assert f"`longhold resume {what}`" in obstacles[0]


def test_with_both_paused_the_roles_leave_the_stores_alone(backend, open_archive, home, tree, out):
    calls = []
    settings = TWO_STORES + "[audit]\nevery_hours = 1e-9\ndays = 0\n"
    # Closing ends the roles that did this put, so none of them is still at work when the pause starts.
    with open_archive(settings) as earlier:
        earlier.put(tree)
    archive = open_archive(settings, lambda store: Watched(store, lambda *call: calls.append(call)))
    jobs = [archive.put(tree, "new", queue=True), archive.get("tree", target=out, queue=True)]
    archive.pause("ingest")
    archive.pause("retrieval")
    calls.clear()
    archive.run(WORKERS, once=True)
    assert calls == []
    assert "verify" in {job.kind for job in archive.jobs() if job.waiting_for}
    archive.resume("ingest")
    archive.resume("retrieval")
    archive.run(WORKERS, once=True)
    assert [archive.job(job.id).state for job in jobs] == ["done", "done"]
    assert len(packs_in(home / "second")) == len(packs_in(home / "store"))


def test_a_put_under_way_stops_after_its_pack(archive, open_archive, home, tmp_path):
    tree = trees.build(tmp_path / "many", {f"{number}": b"x" for number in range(9)})
    putting = open_archive(
        SMALL_PACKS, on("written", lambda: len(packs_in(home / "store")) == 1 and archive.pause())
    )
    with ThreadPoolExecutor() as pool:
        command = pool.submit(putting.put, tree)
        waiting_job(archive)
        stored = len(packs_in(home / "store"))
        archive.resume()
        assert (stored, command.result().state) == (1, "done")
    check_round_trip(archive, "many", tree)


def test_changes_are_refused_but_the_operators_own_maintenance_runs(open_archive, tree):
    (archive := open_archive(TWO_STORES)).put(tree)
    archive.pause("ingest")
    archive.pause("retrieval")
    assert [call().state for call in (archive.migrate, archive.verify, archive.purge)] == ["done"] * 3
    with pytest.raises(Paused, match=r"paused ingest .* Try again when the pause has ended"):
        archive.delete("tree")
    archive.resume()
    assert archive.delete("tree").label == "tree"


@pytest.mark.parametrize("reason", [model.BREAKER, model.STORAGE_DOWN])
def test_an_automatic_pause_blocks_no_put_until_an_operator_pauses_too(archive, tree, reason):
    with archive._catalog.writing() as tx:
        pauses.start(tx, "ingest", reason)
        alerts.report(tx, alerts.Problem(pauses.BREAKER_ALERT, "Too many packages failed."))
    assert archive.put(tree).state == "done"
    assert archive.pause().reason == "manual"
    job = archive.put(tree, "new", queue=True)
    archive.run(WORKERS, once=True)
    assert archive.job(job.id).state == "queued"
    archive.resume()
    assert archive.overview().alerts == []


def test_puts_and_downloads_over_http_are_held(site, nlds_for):
    ada = site.start(["web", "index", "transfer-put"]).account("ada", "admin")
    data = trees.build(site.root / "data", {"x": b"first"})
    url = f"/holdings/{ada.put(data)['holding']}/files{data}/x"
    ada("PUT", "/pauses/ingest")
    ada("PUT", "/pauses/retrieval")
    ada.post("/puts", 202, paths=[data], label="new")
    nlds_for(ada)("put", data / "x", "-l", "by-nlds")
    jobs = wait_for(
        lambda: len(found := [job for job in ada.all("/jobs") if job["waiting_for"]]) == 2 and found
    )
    answer = ada("GET", url, 503)
    assert (answer.json()["code"], answer.headers["Retry-After"]) == ("paused", "10")
    assert len(packs_in(site.home / "store")) == 1
    ada("DELETE", "/pauses/ingest")
    ada("DELETE", "/pauses/retrieval")
    assert ([ada.ended(job)["state"] for job in jobs], ada("GET", url).content) == (["done"] * 2, b"first")
