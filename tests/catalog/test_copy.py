from concurrent.futures import ThreadPoolExecutor

import pytest

from longhold import Archive
from longhold.errors import Conflict
from tests.support import promises, trees
from tests.support.faults import Gate, on
from tests.support.packages import retrieved, uof, write
from tests.support.services import PASSWORD


@pytest.fixture
def url(database_url):
    return database_url


def catalog_contents(archive):
    history = [(job, archive.steps(job.id), list(archive.findings(job.id))) for job in archive.jobs()]
    return promises.contents(archive), history, archive.pauses(), list(archive.file_types.all())


@pytest.mark.every_database
def test_an_archive_moves_whole_and_goes_on(archive, longhold, home, tree, url, monkeypatch):
    trees.build(tree, {b"Th\xe9r\xe8se \n": b"x", "A": b"1", "a": b"2"})
    archive.put([tree, "missing"], "Straße 🎧", tags={"Jahr": "2024"})
    archive.deposit(write("sip.zip", uof()))
    archive.file_types.add("fmt/95", "PDF/A-1a")
    archive.pause("retrieval")
    queued = archive.put(tree, "later", queue=True)
    monkeypatch.setenv("LONGHOLD_COPY_URL", url)
    copied = longhold("catalog", "copy")
    assert "To use the new catalog, set catalog.url" in copied.out
    assert PASSWORD not in copied.out + copied.err
    monkeypatch.setenv("LONGHOLD_CATALOG_URL", url)
    with Archive(home) as moved:
        assert catalog_contents(moved) == catalog_contents(archive)
        moved.run(["index", "transfer-put"], once=True)
        assert moved.job(queued.id).state == "done"
        assert moved.deposit(write("next.zip", uof(identifier="urn:next"))).job.id == queued.id + 1
        moved.resume("retrieval")
        assert retrieved(moved) == uof()
        promises.check_round_trip(moved, "later", tree)
        promises.check_sound(moved)


def test_the_old_catalog_cannot_write_once_the_new_one_has(archive, longhold, home, tree, url, monkeypatch):
    archive.put(tree)
    archive.copy_catalog(url)
    with monkeypatch.context() as patch:
        patch.setenv("LONGHOLD_CATALOG_URL", url)
        longhold("put", tree, "--label", "new")
    assert "rebuild" in longhold("put", tree, "--label", "old", code=1).err


def test_a_database_in_use_is_left_alone(archive, tree, url):
    archive.put(tree)
    archive.copy_catalog(url)
    with pytest.raises(Conflict, match="already contains data"):
        archive.copy_catalog(url)


def test_a_copy_that_is_cut_short_leaves_nothing_and_can_be_run_again(archive, tree, url):
    def give_up(rows):
        if rows > 10:
            raise KeyboardInterrupt

    archive.put(tree)
    with pytest.raises(KeyboardInterrupt):
        archive.copy_catalog(url, progress=give_up)
    assert archive.copy_catalog(url) > 10


def test_nothing_is_copied_under_a_running_job(open_archive, tree, tmp_path):
    gate = Gate()
    with ThreadPoolExecutor(1) as pool:
        putting = pool.submit(open_archive(wrap_store=on("write", gate)).put, tree)
        gate.wait()
        with pytest.raises(Conflict, match="job 1 is running"):
            open_archive().copy_catalog(f"sqlite:///{tmp_path}/other.db")
        gate.open()
    assert putting.result().state == "done"
