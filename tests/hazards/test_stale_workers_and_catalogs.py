"""Workers and catalogs that are out of step with the archive: restored, set up otherwise, or thought dead."""

import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest

from longhold.catalog import jobs, schema
from longhold.errors import CatalogMismatch
from longhold.fs.writing import Writer
from longhold.util.clock import now
from tests.support import promises, trees
from tests.support.faults import Gate, lose_catalog, on, packs_in
from tests.support.packages import running, uof, write
from tests.support.waiting import wait_for
from tests.support.workers import SHARED_PLACES


def store_at(path, name="disk"):
    return f"[stores.{name}]\nkind = 'directory'\npath = '{path}'\n"


@pytest.fixture
def elsewhere(open_archive, home, tmp_path):
    """Return a function that opens the same catalog from another home."""
    catalog = f"catalog.url = 'sqlite:///{home}/catalog.db'\n"
    return lambda settings: open_archive(catalog + settings, home=tmp_path / "elsewhere")


def test_restoring_a_catalog_from_the_middle_of_a_put_loses_no_pack(open_archive, home, tree, tmp_path):
    def back_up():
        for file in home.glob("catalog.db*"):
            shutil.copy(file, trees.build(tmp_path / "backup", {}))

    with closing(open_archive(wrap_store=on("written", back_up))) as archive:
        archive.put(tree, queue=True)
        archive.run(["index", "transfer-put"], once=True)
        assert archive.job(1).state == "done"
    stored = promises.objects_in(home / "store")
    lose_catalog(home)
    shutil.copytree(tmp_path / "backup", home, dirs_exist_ok=True)
    archive = open_archive()
    archive.run(["transfer-put", "purger"], once=True)
    assert "behind the store" in archive.job(1).error
    assert promises.objects_in(home / "store") == stored
    archive.rebuild()
    promises.check_round_trip(archive, "tree", tree)


def test_a_catalog_that_has_forked_neither_writes_nor_sweeps(archive, open_archive, home, tree, tmp_path):
    def let_the_twin_write():
        if not list(twin.holdings({"by": "twin"})):
            twin.put(tree, "second", tags={"by": "twin"})

    archive.put(tree)
    archive.copy_catalog(url := f"sqlite:///{tmp_path}/twin.db")
    twin = open_archive(f"catalog.url = '{url}'\n" + store_at(home / "store"), home=tmp_path / "twin")
    racing = open_archive(wrap_store=on("written", let_the_twin_write))
    with pytest.raises(Exception, match=r"different change records|behind the store"):
        racing.put(tree, "third")
    with pytest.raises(CatalogMismatch):
        archive.put(tree, "fourth")
    promises.check_round_trip(twin, "second", tree)


def test_a_worker_writes_nothing_into_a_folder_that_is_not_the_store(archive, elsewhere, tree, tmp_path):
    job = archive.put(tree, queue=True)
    archive.run(["index"], once=True)
    wrong = trees.build(tmp_path / "mount point", {"stray": b"x"})
    elsewhere(store_at(wrong)).run(["transfer-put"], once=True)
    assert (archive.job(job.id).state, os.listdir(wrong)) == ("failed", ["stray"])


@pytest.mark.parametrize(
    ("name", "message"), [("disk", "store's path in the settings"), ("other", "name none of")]
)
def test_a_worker_without_the_archives_store_does_not_start(
    archive, elsewhere, longhold, tree, name, message
):
    archive.put(tree)
    longhold.home = elsewhere(store_at("store", name)).home
    for command in (["run", "transfer-put"], ["put", tree, "--label", "more"], ["doctor"]):
        assert message in "".join(longhold(*command, code=1)[1:])
    assert not packs_in(longhold.home / "store")


def test_areas_that_differ_from_a_running_workers_are_named(archive, elsewhere, longhold, home):
    archive.deposit(write("sip.zip", uof(identifier="one")))
    with running(elsewhere(store_at(home / "store")), "retriever"):
        wait_for(archive.workers)
        assert [line.split()[0] for line in archive.differences()] == ["download.path"]
        assert "warning  workers: download.path is" in longhold("doctor").out
        assert "download.path is" in longhold("retrieve", "one", "--target", "x.zip", "--queue").err


def test_a_worker_of_another_catalog_does_not_count(redis, open_archive, tree, tmp_path, monkeypatch):
    monkeypatch.setenv("LONGHOLD_REDIS_URL", redis.url)
    archive, other = open_archive(), open_archive(home=tmp_path / "other")
    job = archive.put(tree, queue=True)
    with running(other, "index"):
        wait_for(other.workers)
        assert (archive.missing_roles(job.id), archive.workload()["index"].waiting) == (["index"], 1)


def test_a_command_on_another_machine_gets_a_grace_period(open_archive, elsewhere, home, tree):
    gate = Gate()
    archive = open_archive(SHARED_PLACES + "[jobs]\nlease_seconds = 86400", wrap_store=on("written", gate))
    other = elsewhere(store_at(home / "store") + "[jobs]\nlease_seconds = 86400")

    def state_after_a_silence():
        with other._catalog.writing() as tx:
            jobs.change(tx, 1, seen=(long_ago := now() - timedelta(days=2)))
            tx.execute(schema.tasks.update().values(due=long_ago))
        return other.job(1).state

    with ThreadPoolExecutor(1) as pool:
        pool.submit(archive.put, tree)
        gate.wait()
        try:
            assert state_after_a_silence() == "running"
            wait_for(lambda: state_after_a_silence() == "interrupted")
        finally:
            gate.open()


def test_a_loaders_folder_is_spared_even_where_its_lock_is_not_seen(open_archive, monkeypatch):
    monkeypatch.setattr("longhold.deposit.workarea.fcntl.flock", lambda *_: None)
    purge = on("write", lambda: open_archive().run(["purger"], once=True))
    assert open_archive(wrap_store=purge).deposit(write("sip.zip", uof())).outcome == "stored"


@pytest.mark.parametrize("attempt", [0, 1])
def test_a_woken_worker_never_makes_its_successor_publish_half_a_file(tmp_path, monkeypatch, attempt):
    def open_as_on_nfs(path, flags, *arguments, real=os.open, **options):
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            raise OSError(errno.ENOTSUP, "no unnamed files here")
        return real(path, flags, *arguments, **options)

    def stale_fill(descriptor):
        os.write(descriptor, b"half")
        gate()
        raise InterruptedError

    def fill(descriptor):
        pool.submit(Writer("1").publish, folder, b"file", stale_fill, False)
        gate.wait()
        os.write(descriptor, b"whole")

    monkeypatch.setattr(os, "open", open_as_on_nfs)
    gate, folder = Gate(), os.open(out := trees.build(tmp_path / "out", {}), os.O_RDONLY)
    with ThreadPoolExecutor(1) as pool:
        try:
            Writer("1", attempt).publish(folder, b"file", fill, False)
        except OSError as error:
            assert error.errno == errno.EBUSY  # noqa: PT017
        finally:
            gate.open()
    os.close(folder)
    assert trees.files_in(out) == ({"file": b"whole"} if attempt else {})
