"""How a pause affects the remote client, fsspec, and a command whose store is unavailable."""

from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest

from longhold.errors import Paused
from tests.support import trees
from tests.support.faults import on, packs_in
from tests.support.waiting import wait_for


@pytest.fixture
def data(tmp_path):
    return trees.build(tmp_path / "data", {f"{number}": b"content" for number in range(30)})


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr("longhold.client.transfer._PAUSE_POLL_SECONDS", 0.05)


def resumed_once_it_waits(archive, what, call):
    """Run `call`, and resume `what` once the job waits.

    Return the ended job, what it waited for, and the number of packs while it waited.
    """
    reasons = []
    with ThreadPoolExecutor() as pool:
        command = pool.submit(call, lambda job: reasons.append(job.waiting_for))
        wait_for(lambda: any(reasons) or command.done())
        packs = len(packs_in(archive.home / "store"))
        archive.resume(what)
        return command.result(), next(filter(None, reasons)), packs


def test_a_clients_put_and_get_wait(site, remote_for, data, out):
    remote = remote_for(site.start(["web", "transfer-put"]).account("ada"))
    site.archive.pause("ingest")
    job, reason, packs = resumed_once_it_waits(
        site.archive, "ingest", lambda show: remote.put(data, progress=show)
    )
    assert (job.state, "paused" in reason, packs) == ("done", True, 0)
    site.archive.pause("retrieval")
    job, reason, _ = resumed_once_it_waits(
        site.archive, "retrieval", lambda show: remote.get("data", target=out, progress=show)
    )
    assert (job.state, "pause" in reason, len(list(out.glob("data/*")))) == ("done", True, 30)


def test_a_clients_put_under_way_waits(site, remote_for, data):
    first = iter([True])
    pause = on("written", lambda: next(first, False) and site.archive.pause())
    remote = remote_for(
        site.start(["web", "transfer-put"], wrap_store=pause, packs__max_entries=3).account("ada")
    )
    job, _, packs = resumed_once_it_waits(
        site.archive, "ingest", lambda show: remote.put(data, progress=show)
    )
    assert (job.state, packs < len(packs_in(site.home / "store"))) == ("done", True)
    assert remote.diff("data", data).safe


@pytest.mark.parametrize("is_remote", [False, True], ids=["home", "server"])
def test_reads_are_refused_until_retrieval_is_resumed(site, remote_for, data, out, is_remote):
    ada = site.start(["web"], user="ada").account("ada")
    site.archive.put(data)
    archive = remote_for(ada) if is_remote else site.archive
    place = {"archive": site.url, "token": ada.token} if is_remote else {"archive": str(site.home)}
    files = fsspec.filesystem("longhold", **place)
    with files.open("data/data/1") as file:
        reads = (
            file.read,
            lambda: files.get_file("data/data/2", "copy"),
            lambda: archive.diff("data", data).safe,
            lambda: archive.export("data", "bagit", target=out),
        )
        site.archive.pause("retrieval")
        for read in reads:
            with pytest.raises(Paused, match=r"paused retrieval .* Try again when the pause has ended"):
                read()
        assert len(files.ls("data/data")) == 30
        site.archive.resume("retrieval")
        assert [read() for read in reads][::2] == [b"content", True]


def test_commands_wait_although_the_store_is_away(archive, open_archive, home, data, out):
    archive.put(data)
    archive.pause("ingest")
    archive.pause("retrieval")
    (home / "store").rename(home / "away")
    with ThreadPoolExecutor() as pool:
        commands = [
            pool.submit(open_archive().put, data, "new"),
            pool.submit(open_archive().get, "data", target=out),
        ]
        wait_for(
            lambda: (
                sum(bool(job.waiting_for) for job in archive.jobs())
                + sum(command.done() for command in commands)
                == 2
            )
        )
        (home / "away").rename(home / "store")
        archive.resume("ingest")
        archive.resume("retrieval")
        assert [command.result().state for command in commands] == ["done", "done"]
