"""Upgrade the catalog and restore the backup that release 0.1.0 wrote, on each database server."""

import json
import tarfile
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from longhold.catalog import schema
from tests.releases.make_fixture import describe
from tests.support import packages
from tests.support.old_catalogs import connected, load_catalog

pytestmark = pytest.mark.every_database


@pytest.fixture
def expected(tmp_path, database_url, monkeypatch):
    """Unpack the release's archive as the home, and name the empty database in the settings."""
    with tarfile.open(Path(__file__).parents[1] / "releases/0.1.0.tar.xz") as packed:
        packed.extractall(tmp_path, filter="data")
    monkeypatch.setenv("LONGHOLD_CATALOG_URL", database_url)
    return json.loads((tmp_path / "expected.json").read_text())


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
    load_catalog(home / "catalog.db", database_url)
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
