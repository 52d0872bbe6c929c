"""Jobs that were queued or interrupted at the time of an upgrade can be finished afterwards."""

import os
import sqlite3
import tarfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from longhold import Archive
from tests.releases.make_jobs_fixture import scratch_folder
from tests.support import promises, trees
from tests.support.old_catalogs import load_catalog

FIXTURES = sorted(Path(__file__).parent.glob("jobs/*.tar.xz"))
ROLES = ["index", "transfer-put", "transfer-get", "archive-get", "retriever"]
JOB_TABLES = ("longhold_jobs", "longhold_job_pages", "longhold_payloads", "longhold_tickets")


def move_jobs(catalog, old, new):
    """Make the paths in the saved jobs lead to the folder in which the fixture now lies."""
    with closing(sqlite3.connect(catalog)) as database, database:
        database.create_function("moved", 1, lambda value: value.replace(old, new))
        for table in JOB_TABLES:
            for (column,) in database.execute("SELECT name FROM pragma_table_info(?)", [table]).fetchall():
                database.execute(
                    f'UPDATE {table} SET "{column}" = moved("{column}") WHERE typeof("{column}") = \'blob\''
                )


pytestmark = [
    pytest.mark.skipif(os.geteuid() != 0, reason="the jobs were made by root"),
    pytest.mark.parametrize("fixture", FIXTURES, ids=lambda fixture: fixture.name),
]


def test_the_unfinished_jobs_of_a_release_run_to_their_end(fixture):
    upgrade_and_finish_jobs(fixture)


@pytest.mark.every_database
def test_they_also_do_so_on_a_database_server(fixture, database_url, monkeypatch):
    monkeypatch.setenv("LONGHOLD_CATALOG_URL", database_url)
    upgrade_and_finish_jobs(fixture, database_url)


def upgrade_and_finish_jobs(fixture, database_url=None):
    with scratch_folder() as scratch, tarfile.open(fixture) as packed:
        packed.extractall(folder := Path(scratch), filter="data")
        move_jobs(folder / "home/catalog.db", (folder / "made-in").read_bytes(), bytes(folder / "files"))
        files = trees.files_in(folder / "files/tree")
        if database_url:
            load_catalog(folder / "home/catalog.db", database_url)
        with Archive(folder / "home") as archive:
            archive.upgrade_catalog()
            states = Counter(job.state for job in archive.jobs())
            assert (states["interrupted"], states["queued"] + states["running"]) == (5, 5)
            archive.run(ROLES, once=True)
            interrupted = [job for job in archive.jobs() if job.state == "interrupted"]
            for job in reversed(interrupted):
                archive.retry(job.id)
            assert {job.state for job in archive.jobs()} == {"done"}
            for label in ("planned", "queued", "interrupted"):
                assert promises.files_of(archive, label) == files
            assert len(list(archive.packages("bag-1"))) == 1
        assert trees.files_in(folder / "files/interrupted/tree") == files
        assert trees.files_in(folder / "files/queued/tree") == {"deep/b": files["deep/b"]}
