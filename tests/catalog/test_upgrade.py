"""Upgrade the catalog and restore the backup that release 0.1.0 wrote, on each database server."""

import json
import tarfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, NullPool, create_engine, func, select

from longhold.catalog import schema, upgrade
from tests.releases.make_fixture import describe
from tests.support import packages

pytestmark = pytest.mark.every_database


@pytest.fixture
def expected(tmp_path, database_url, monkeypatch):
    """Unpack the release's archive as the home, and name the empty database in the settings."""
    with tarfile.open(Path(__file__).parents[1] / "releases/0.1.0.tar.xz") as packed:
        packed.extractall(tmp_path, filter="data")
    monkeypatch.setenv("LONGHOLD_CATALOG_URL", database_url)
    return json.loads((tmp_path / "expected.json").read_text())


@contextmanager
def connected(url):
    options = {"connect_args": {"prepare_threshold": None}} if url.startswith("postgresql") else {}
    with create_engine(url.replace("mysql:", "mysql+pymysql:"), poolclass=NullPool, **options).begin() as tx:
        yield tx


def load_at_schema_0001(file, url):
    with connected(f"sqlite:///{file}") as source, connected(url) as target:
        config = Config(attributes={"connection": target})
        config.set_main_option("script_location", str(Path(upgrade.__file__).with_name("migrations")))
        command.upgrade(config, "0001")
        (tables := MetaData()).reflect(source)
        for table in tables.sorted_tables:
            target.execute(table.delete())
            if rows := source.execute(table.select()).mappings().all():
                target.execute(table.insert(), rows)
            if (serial := table.autoincrement_column) is not None and url.startswith("postgresql"):
                sequence = func.pg_get_serial_sequence(table.name, serial.name)
                target.execute(select(func.setval(sequence, func.max(serial))))


def check_whole(archive, expected):
    assert archive.holding("tree").tags == {"place": "Köln", "year": "2026"}
    for number in (1, 2):
        assert archive.get("tree", target=f"out-{number}", version=number).state == "done"
        assert describe(f"out-{number}/tree") == expected[str(number)]
    assert [result.identifier for result in archive.search("neue")] == [packages.ID]
    assert archive.undelete("deleted").files == 3
    assert archive.put("out-2/tree", "later").state == "done"


def test_the_catalog_upgrades_and_the_upgrade_can_be_repeated(
    expected, database_url, home, longhold, open_archive
):
    load_at_schema_0001(home / "catalog.db", database_url)
    assert "(`longhold catalog upgrade`)" in longhold("ls", code=1).err
    for _ in range(2):
        assert longhold("catalog", "upgrade", "--json").json == {"before": "0001", "after": schema.REVISION}
        # MySQL keeps the new tables if the upgrade is killed before it records the new revision.
        with connected(database_url) as tx:
            tx.exec_driver_sql(f"UPDATE {schema.VERSION_TABLE} SET version_num = '0001'")
    longhold("catalog", "upgrade")
    assert "already" in longhold("catalog", "upgrade").out
    with connected(database_url) as tx:
        options = {"version_table": schema.VERSION_TABLE, "compare_type": False}
        assert compare_metadata(MigrationContext.configure(tx, opts=options), schema.metadata) == []
    check_whole(open_archive(), expected)


def test_the_backup_is_restored_into_an_empty_database(expected, home, longhold, open_archive):
    (backup,) = (home / "backups").iterdir()
    before = backup.read_bytes()
    longhold("catalog", "restore")
    assert backup.read_bytes() == before
    archive = open_archive()
    assert "reader" in [account.name for account in archive.users.all()]
    archive.rebuild(force=True)
    check_whole(archive, expected)
