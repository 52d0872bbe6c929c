"""Make a new catalog, or migrate an old one."""

from pathlib import Path

from sqlalchemy import Column, Connection, Dialect, MetaData, String, Table, inspect, select
from sqlalchemy.schema import CreateIndex, CreateTable

from longhold.catalog import schema
from longhold.catalog.prepared import Prepared
from longhold.errors import CatalogError

_MIGRATIONS = Path(__file__).with_name("migrations")
_revisions = Table(schema.VERSION_TABLE, MetaData(), Column("version_num", String(32), primary_key=True))
REVISION_QUERY = Prepared(select(_revisions))


def revision_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table(schema.VERSION_TABLE):
        return None
    return connection.scalar(select(_revisions))


def check_revision(revision: str | None) -> None:
    if revision is None or revision < schema.REVISION:
        raise CatalogError(
            f"the catalog database needs an upgrade: it has schema {revision}, but this release of longhold "
            f"needs schema {schema.REVISION}",
            "Stop the workers, back up the database, and then upgrade the catalog "
            "(`longhold catalog upgrade`).",
        )
    if revision > schema.REVISION:
        raise CatalogError(
            f"the catalog database was written by a newer release of longhold: it has schema {revision}, "
            f"but this release supports only schemas up to {schema.REVISION}",
            "Upgrade longhold on this machine.",
        )


def upgrade(connection: Connection) -> str | None:
    """Create or migrate the schema, and return the revision that it had before."""
    revision = revision_of(connection)
    if revision is None:
        _create(connection)
    elif revision < schema.REVISION:
        connection.execute(select(_revisions).with_for_update())  # The lock that writers take.
        migrate(connection)
    else:
        check_revision(revision)
    return revision


def _create(connection: Connection) -> None:
    """Create the tables without Alembic, which is slow to load. A test checks that both ways agree."""
    present = inspect(connection).get_table_names()
    for table in schema.metadata.sorted_tables:
        if table.name not in present:
            for statement in _definition_of(table, connection.dialect):
                connection.exec_driver_sql(statement)
        else:  # MySQL cannot roll back an earlier attempt that was interrupted.
            for index in table.indexes:
                index.create(connection, checkfirst=True)
    _revisions.create(connection, checkfirst=True)
    connection.execute(schema.archive.insert().values(slot=1))
    connection.execute(_revisions.insert().values(version_num=schema.REVISION))


_DEFINITIONS: dict[tuple[str, Table], list[str]] = {}


def _definition_of(table: Table, dialect: Dialect) -> list[str]:
    """A first write creates the tables twice: in memory while there is no file yet, and then in the file."""
    key = dialect.name + "-mariadb" * getattr(dialect, "is_mariadb", False), table
    if key not in _DEFINITIONS:
        parts: list[CreateTable | CreateIndex] = [CreateTable(table), *map(CreateIndex, table.indexes)]
        _DEFINITIONS[key] = [str(part.compile(dialect=dialect)) for part in parts]
    return _DEFINITIONS[key]


def migrate(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
