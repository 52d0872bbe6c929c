import sqlite3
import sys
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from longhold.catalog import Catalog, jobs, schema, sqlite
from longhold.catalog.upgrade import is_current, migrate
from longhold.errors import CatalogError, MissingExtra, SettingsError


def test_the_migrations_add_up_to_the_schema():
    with sqlite.in_memory() as connection:
        migrate(connection)
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []
        assert is_current(connection)
        assert len(connection.execute(schema.archive.select()).all()) == 1


def test_a_catalog_from_a_later_longhold_is_refused(archive, home, tree):
    archive.put(tree)
    archive.close()
    with closing(sqlite3.connect(home / "catalog.db")) as db, db:
        db.execute(f"UPDATE {schema.VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(CatalogError, match="Upgrade longhold"):
        archive.put(tree)


def test_commits_are_synced(home):
    with closing(Catalog(None, home)) as catalog, catalog.writing() as tx:
        assert tx.exec_driver_sql("PRAGMA synchronous").scalar() == 2


def test_looking_makes_no_home(archive, home):
    assert (list(archive.holdings()), list(archive.jobs()), list(archive.find("*"))) == ([], [], [])
    assert not home.exists()


@pytest.mark.parametrize(("extra", "driver"), [("postgresql", "psycopg"), ("mysql", "pymysql")])
def test_a_missing_driver_gives_the_install_line(home, monkeypatch, extra, driver):
    monkeypatch.setitem(sys.modules, driver, None)
    with pytest.raises(MissingExtra, match=rf"pip install '.\[{extra}\]'"):
        Catalog(f"{extra}://longhold@127.0.0.1/longhold", home)


@pytest.mark.parametrize(
    "url", ["postgres//me:secret@db", "oracle://me:secret@db/x", "mysql://me:secret@db:x/"]
)
def test_a_wrong_url_is_refused_without_its_password(home, url):
    with pytest.raises(SettingsError) as raised:
        Catalog(url, home)
    assert "secret" not in str(raised.value)


def test_a_commit_that_fails_gives_up_the_write_lock(home):
    with closing(Catalog(None, home)) as catalog:
        with pytest.raises(CatalogError, match="FOREIGN KEY"), catalog.writing() as tx:  # noqa: PT012
            tx.exec_driver_sql("PRAGMA defer_foreign_keys = ON")
            jobs.add_step(tx, 99, "of no job")
        with closing(sqlite3.connect(home / "catalog.db", timeout=0)) as other:
            other.execute("BEGIN IMMEDIATE")
