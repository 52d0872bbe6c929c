import shutil
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine, func, inspect, select, table, text

from longhold.catalog import Catalog, jobs, schema, upgrade
from longhold.catalog.upgrade import migrate, revision_of
from longhold.config.settings import CatalogSettings
from longhold.errors import CatalogError, CatalogUnavailable, MissingExtra, SettingsError
from tests.support.services import PASSWORD, free_port
from tests.support.waiting import PATIENCE, wait_for


@pytest.fixture
def open_catalog(home):
    opened = []

    def open_catalog(backend, lease_seconds=60, **settings):
        settings = {"url": backend and backend.url} | settings
        opened.append(Catalog(CatalogSettings(**settings), home, lease_seconds))
        return opened[-1]

    yield open_catalog
    for catalog in opened:
        catalog.close()


@contextmanager
def plain_connection(backend, home):
    home.mkdir(exist_ok=True)
    engine = create_engine(
        backend.url.replace("mysql:", "mysql+pymysql:") if backend else f"sqlite:///{home}/catalog.db"
    )
    with engine.begin() as connection:
        yield connection
    engine.dispose()


def add_job(tx):
    return jobs.add(tx, "test", "me", None, b"", "")


def count_jobs(tx):
    return tx.scalar(select(func.count()).select_from(schema.jobs))


def test_the_migrations_add_up_to_the_schema(backend, home):
    with plain_connection(backend, home) as connection:
        migrate(connection)
        options = {"version_table": schema.VERSION_TABLE, "compare_type": not backend}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), schema.metadata) == []
        assert revision_of(connection) == schema.REVISION
        assert len(connection.execute(schema.archive.select()).all()) == 1


def test_an_old_catalog_is_migrated_and_a_server_only_when_asked(
    backend, home, longhold, monkeypatch, tmp_path
):
    shutil.copytree(Path(upgrade.__file__).with_name("migrations"), later := tmp_path / "migrations")
    (later / "versions/later.py").write_text(
        "from alembic import op\n"
        f"revision, down_revision = '9000', '{schema.REVISION}'\n"
        "def upgrade(): op.execute(\"UPDATE longhold_jobs SET owner = 'migrated'\")\n"
    )
    with plain_connection(backend, home) as connection:
        migrate(connection)
        add_job(connection)
    before = schema.REVISION
    monkeypatch.setattr(upgrade, "_MIGRATIONS", later)
    monkeypatch.setattr(schema, "REVISION", "9000")
    if backend:
        assert "(`longhold catalog upgrade`)" in longhold("ls", code=1).err
    assert longhold("catalog", "upgrade", "--json").json == {"before": before, "after": "9000"}
    assert "already" in longhold("catalog", "upgrade").out
    assert longhold("status", "--json").json["jobs"][0]["owner"] == "migrated"


def test_a_catalog_from_a_later_longhold_is_refused_even_by_a_process_that_had_it_open(
    backend, home, open_catalog, longhold
):
    catalog = open_catalog(backend)
    with catalog.writing() as tx:
        tx.exec_driver_sql(f"UPDATE {schema.VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(CatalogError, match="Upgrade longhold"), catalog.writing():
        pass
    for command in (["ls"], ["catalog", "upgrade"]):
        assert "Upgrade longhold" in longhold(*command, code=1).err


def test_other_tables_in_the_database_are_left_alone(backend, home, archive, tree):
    theirs = ["alembic_version", "holding", "tag"]
    with plain_connection(backend, home) as connection:
        for name in theirs:
            connection.execute(text(f"CREATE TABLE {name} (note VARCHAR(32))"))
            connection.execute(text(f"INSERT INTO {name} VALUES ('82701862649a')"))
    archive.put(tree, tags={"a": "b"})
    archive.rebuild()
    with plain_connection(backend, home) as connection:
        names = inspect(connection).get_table_names()
        assert sorted(name for name in names if not name.startswith("longhold_")) == theirs
        for name in theirs:
            assert connection.execute(select(text("*")).select_from(table(name))).all() == [("82701862649a",)]


@pytest.mark.every_database
def test_processes_that_start_together_make_one_catalog_and_take_turns_to_write(backend, open_catalog):
    together = threading.Barrier(4)

    def count_and_add(catalog):
        together.wait(PATIENCE)
        seen = []
        for _ in range(10):
            with catalog.writing() as tx:
                seen.append(count_jobs(tx))
                add_job(tx)
        return seen

    with ThreadPoolExecutor(4) as pool:
        counts = pool.map(count_and_add, [open_catalog(backend) for _ in range(4)])
    assert sorted(number for seen in counts for number in seen) == list(range(40))


def test_a_reader_sees_a_snapshot(backend, open_catalog):
    catalog = open_catalog(backend)
    with catalog.writing() as tx:
        add_job(tx)
    with catalog.reading() as reader:
        assert count_jobs(reader) == 1
        with catalog.writing() as tx:
            add_job(tx)
        assert count_jobs(reader) == 1


@pytest.mark.every_database
def test_a_writer_that_stalls_with_the_lock_is_cut_off_and_commits_nothing(cluster, open_catalog):
    stalled, other = open_catalog(cluster, lease_seconds=1), open_catalog(cluster)
    with pytest.raises(CatalogUnavailable), stalled.writing() as tx:  # noqa: PT012
        add_job(tx)
        with other.writing() as later:
            assert count_jobs(later) == 0
    with stalled.reading() as tx:
        assert count_jobs(tx) == 0


def test_a_writer_that_stalls_in_the_middle_of_its_rows_is_cut_off(postgresql_cluster, open_catalog):
    stalled, other = (open_catalog(postgresql_cluster, lease_seconds=1) for _ in range(2))
    with pytest.raises(Exception, match=r"(?i)connection"), stalled.writing() as tx:  # noqa: PT012
        cursor = tx.connection.driver_connection.cursor()
        with cursor.copy("COPY longhold_fields FROM STDIN"), other.writing() as later:
            add_job(later)
    with other.reading() as tx:
        assert count_jobs(tx) == 1


@pytest.mark.every_database
def test_a_query_has_a_time_limit_and_a_write_has_none(cluster, open_catalog):
    catalog = open_catalog(cluster, query_seconds=0.05)
    sleep = (
        "SELECT pg_sleep({})"
        if cluster.url.startswith("postgresql")
        else "SELECT 1 FROM longhold_archive WHERE SLEEP({}) = 0"
    )
    with pytest.raises(CatalogError, match="query_seconds"), catalog.reading() as tx:
        tx.exec_driver_sql(sleep.format(PATIENCE))
    with catalog.writing() as tx:
        assert len(tx.exec_driver_sql(sleep.format(0.2)).all()) == 1


def test_a_process_that_has_connected_before_retries_during_an_outage(cluster, open_catalog, caplog):
    patient, hasty = (
        open_catalog(cluster, max_retries=10_000, retry_delays=[0.05]),
        open_catalog(cluster, max_retries=0),
    )

    def write(catalog):
        with catalog.writing() as tx:
            return add_job(tx)

    first = write(patient), write(hasty)
    with ThreadPoolExecutor(1) as pool, cluster.database.stopped():
        for catalog in (hasty, open_catalog(cluster)):
            with pytest.raises(CatalogUnavailable, match="does not answer"):
                write(catalog)
        later = pool.submit(write, patient)
        wait_for(lambda: "trying again" in caplog.text)
    assert later.result() > max(first)
    assert PASSWORD not in caplog.text


@pytest.mark.every_database
def test_a_wrong_password_or_database_is_no_outage(cluster, open_catalog):
    for url in (cluster.url.replace(PASSWORD, "wrong-€-word"), cluster.url + "_typo"):
        with (
            pytest.raises(CatalogError, match="cannot be used") as raised,
            open_catalog(cluster, url=url).reading(),
        ):
            pass
        assert "-word" not in str(raised.value)


def test_commits_are_synced_also_after_one_that_need_not_be(open_catalog):
    catalog, normal, full = open_catalog(None), 1, 2
    for durable in (True, False, True, True, False, False, True):
        with catalog.writing(durable=durable) as tx:
            assert tx.exec_driver_sql("PRAGMA synchronous").scalar() == (full if durable else normal)


def test_commits_are_synced_even_where_the_database_is_set_not_to(postgresql_cluster, open_catalog):
    name = postgresql_cluster.url.rpartition("/")[2]
    postgresql_cluster.database.execute(f"ALTER DATABASE {name} SET synchronous_commit = off")
    with open_catalog(postgresql_cluster).writing() as tx:
        assert tx.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"


def test_reading_does_not_create_the_home(archive, home):
    assert (list(archive.holdings()), list(archive.jobs()), list(archive.find("*"))) == ([], [], [])
    assert (archive.workers(), archive.workload(), archive.pauses()) == ([], {}, [])
    assert not home.exists()


@pytest.mark.parametrize(("extra", "driver"), [("postgresql", "psycopg"), ("mysql", "pymysql")])
def test_a_missing_driver_gives_the_install_line(open_catalog, monkeypatch, extra, driver):
    monkeypatch.setitem(sys.modules, driver, None)
    with pytest.raises(MissingExtra, match=rf"pip install '.\[{extra}\]'"):
        open_catalog(None, url=f"{extra}://longhold@127.0.0.1:{free_port()}/longhold")


@pytest.mark.parametrize(
    "url",
    [
        "postgres//me:secret@db",
        "oracle://me:secret@db/x",
        "mysql://me:secret@db:x/",
        "mysql://me:top@secret@db/x",
        "postgresql://me:12/secret@db/x",
        "postgresql://me:12#secret@db/x",
    ],
)
def test_a_wrong_url_is_refused_without_its_password(open_archive, url):
    with pytest.raises(SettingsError, match=r"catalog\.url") as raised:
        open_archive(f"catalog.url = '{url}'")
    assert "secret" not in str(raised.value).rpartition("longhold.toml")[2]


def test_a_commit_that_fails_gives_up_the_write_lock(open_catalog, home):
    with pytest.raises(CatalogError, match="FOREIGN KEY"), open_catalog(None).writing() as tx:  # noqa: PT012
        tx.exec_driver_sql("PRAGMA defer_foreign_keys = ON")
        jobs.add_step(tx, 99, "of no job")
    with closing(sqlite3.connect(home / "catalog.db", timeout=0)) as other:
        other.execute("BEGIN IMMEDIATE")


def test_a_worker_retries_through_any_outage_and_never_sleeps_past_its_lease(
    postgresql_cluster, open_catalog, caplog
):
    def read():
        with catalog.reading() as tx:
            return count_jobs(tx)

    catalog = open_catalog(postgresql_cluster, lease_seconds=1, max_retries=0, retry_delays=[86_400])
    catalog.stop, catalog.retries_in_outage = threading.Event(), True
    with ThreadPoolExecutor(1) as pool:
        with postgresql_cluster.database.stopped():
            later = pool.submit(read)
            wait_for(lambda: "trying again" in caplog.text)
        try:
            assert later.result(PATIENCE) == 0
        finally:
            catalog.stop.set()
