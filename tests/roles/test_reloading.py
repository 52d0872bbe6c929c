"""Running processes follow the stores and the policy in the settings file."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest

from longhold import Archive
from longhold.config import reloading
from longhold.errors import JobFailed
from tests.support import trees
from tests.support.faults import Gate, on, packs_in, records_in
from tests.support.packages import running
from tests.support.promises import check_round_trip
from tests.support.waiting import wait_for

A, B = (f'[stores.{name}]\nkind = "directory"\npath = "{name}"\n' for name in "ab")
RETIRING_A = A + B + '[policy]\ncopies = ["b"]\ndrain = ["a"]\n'
RETIRING_B = A + B + '[policy]\ncopies = ["a"]\ndrain = ["b"]\n'


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(reloading, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(reloading, "_RETRY_SECONDS", 0)
    monkeypatch.setattr("longhold.roles.monitoring._SETTINGS_SECONDS", 0.05)
    monkeypatch.setattr("longhold.app.application._POLICY_POLL_SECONDS", 0.05)


@pytest.fixture
def data(site):
    return trees.build(site.root / "data", {"x": b"first", "y": b"second" * 10})


def waiting_for(archive, kind):
    return wait_for(lambda: next((job.waiting_for for job in archive.jobs() if job.kind == kind), None))


def test_a_store_is_retired_under_a_running_server(site, open_archive, home, data, remote_for, out):
    open_archive(A)
    ada = site.start(["web", "index", "transfer-put", "transfer-get"]).account("ada")
    ada.put(data, label="old")
    operator = open_archive(RETIRING_A)
    assert [operator.migrate().state, operator.evict().state] == ["done", "done"]
    assert b"".join(remote_for(ada).read("old", data / "x")) == b"first"
    ada.put(data, label="by-the-roles")
    remote_for(ada).put(data, "by-a-client")
    assert (len(packs_in(home / "a")), len(packs_in(home / "b"))) == (0, 3)
    assert [store["name"] for store in site.account("bo", "admin").get("/health")["stores"]] == ["b", "a"]


@pytest.mark.parametrize("is_remote", [False, True], ids=["home", "server"])
def test_a_put_under_way_goes_on_in_the_new_store(site, open_archive, home, data, remote_for, is_remote):
    open_archive(A)
    first = iter([True])
    retire = on("written", lambda: next(first, False) and (home / "longhold.toml").write_text(RETIRING_A))
    site.start(["web", "transfer-put"], wrap_store=retire, packs__max_entries=1, user="ada")
    trees.build(data / "more", {f"{number}": b"x" for number in range(6)})
    archive = remote_for(site.account("ada")) if is_remote else site.archive
    assert archive.put(data).state == "done"
    assert packs_in(home / "b")
    assert [site.archive.migrate().state, site.archive.evict().state] == ["done", "done"]
    check_round_trip(site.archive, "data", data)


def test_a_put_that_only_has_to_finish_stores_its_records_in_the_new_store(open_archive, home, data):
    archive = open_archive(A, on("written", lambda: (home / "longhold.toml").write_text(RETIRING_A)))
    assert archive.put(data).state == "done"
    assert len(records_in(home / "b")) == 2


def test_an_open_archive_and_an_open_file_follow_too(open_archive, home, data):
    (archive := open_archive(A)).put(data)
    with fsspec.filesystem("longhold", archive=str(home)).open("data/data/y", cache_type="none") as file:
        assert file.read(6) == b"second"
        (home / "longhold.toml").write_text(RETIRING_A)
        assert [archive.migrate().state, archive.evict().state] == ["done", "done"]
        assert file.read() == b"second" * 9
    archive.put(data, "new")
    assert (len(packs_in(home / "a")), len(packs_in(home / "b"))) == (0, 2)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (None, "is missing, empty or unreadable"),
        ("", "is missing, empty or unreadable"),
        (RETIRING_A[:-4], "is not valid TOML"),
        (A, "the store 'b' still holds copies, but it has been removed from the settings"),
        (A + B.replace('"b"', '"typo"'), "does not contain this archive"),
        (RETIRING_A + '[catalog]\nurl = "sqlite:///other.db"', "only after a restart"),
    ],
)
def test_wrong_settings_are_reported_and_change_nothing_until_they_are_corrected(
    open_archive, home, data, text, fault
):
    (archive := open_archive(RETIRING_B.replace("drain", "cache"))).put(data)
    archive.migrate()
    file = home / "longhold.toml"
    with running(archive, "transfer-get"):
        file.unlink() if text is None else file.write_text(text)
        archive.put(data, "meanwhile")
        check_round_trip(archive, "meanwhile", data)
        with pytest.raises(JobFailed, match="until the settings file is corrected"):
            archive.evict(everything=True)
        assert len(packs_in(home / "b")) == 2
        assert fault in wait_for(lambda: archive.overview().alerts)[0].text
        assert any(fault in check.detail for check in archive.doctor() if check.state == "failed")
        file.write_text(RETIRING_B)
        wait_for(lambda: not archive.overview().alerts)
        assert [archive.migrate().state, archive.evict().state] == ["done", "done"]
    assert not packs_in(home / "b")


@pytest.mark.parametrize("cause", ["own file", "variable"])
def test_eviction_waits_for_a_process_that_cannot_follow(
    open_archive, longhold, home, data, monkeypatch, cause
):
    open_archive(A).put(data)
    (own := home / "other.toml").write_text(A)
    with monkeypatch.context() as patch:
        if cause == "variable":
            patch.setenv("LONGHOLD_POLICY_COPIES", "a")
        other = Archive(home, own if cause == "own file" else None)
    with ThreadPoolExecutor() as pool, other, running(other, "transfer-get") as stop:
        wait_for(other.workers)
        (operator := open_archive(RETIRING_A)).migrate()
        evicting = pool.submit(operator.evict)
        assert f":{os.getpid()} to use the same copy policy" in waiting_for(operator, "evict")
        for command in ("doctor", "health"):
            assert f"The process {os.uname().nodename}:{os.getpid()} " in longhold(command, code=1).out
        assert packs_in(home / "a")
        own.write_text(RETIRING_A) if cause == "own file" else stop.set()
        assert evicting.result().state == "done"
    assert not packs_in(home / "a")


def test_roles_with_an_outdated_policy_evict_nothing_after_a_command_with_a_newer_one(
    open_archive, home, data
):
    (archive := open_archive(A + B)).put(data)
    archive.migrate()
    (own := home / "other.toml").write_text(RETIRING_A)
    archive.pause()
    with (
        Archive(home, own, settings={"policy.interval_seconds": 0.05}) as other,
        running(other, "archive-put"),
    ):
        wait_for(other.workers)
        archive.migrate()
        archive.resume()
        assert "to use the same copy policy" in waiting_for(archive, "evict")
        assert packs_in(home / "a")
        own.write_text(RETIRING_B)
        wait_for(lambda: not packs_in(home / "b"))
    assert packs_in(home / "a")


def test_an_eviction_under_way_drops_the_policy_that_it_began_with(open_archive, home, data):
    (archive := open_archive(A + B)).put(data)
    archive.migrate()
    gate = Gate()
    evicting = open_archive(RETIRING_A, on("list", lambda: is_evicting() and gate(), "records"))

    def is_evicting():
        return next(archive.jobs()).kind == "evict"

    with ThreadPoolExecutor() as pool:
        job = pool.submit(evicting.evict)
        gate.wait()
        (home / "longhold.toml").write_text(RETIRING_B)
        gate.open()
        job.result()
    assert (len(packs_in(home / "a")), len(packs_in(home / "b"))) == (1, 0)


def test_a_running_process_does_not_follow_a_store_to_an_outdated_copy(open_archive, home, data):
    (archive := open_archive(A)).put(data)
    shutil.copytree(home / "a", home / "moved")
    archive.put(data, "later")
    (home / "longhold.toml").write_text(A.replace('"a"', '"moved"'))
    wait_for(lambda: any("outdated copy" in check.detail for check in archive.doctor()))
    check_round_trip(archive, "later", data)
