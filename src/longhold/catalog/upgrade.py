"""Make a new catalog, or migrate an old one."""

from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect, select

from longhold.catalog import schema
from longhold.errors import CatalogError

_revisions = Table(schema.VERSION_TABLE, MetaData(), Column("version_num", String(32), primary_key=True))


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(schema.VERSION_TABLE):
        return None
    return connection.scalar(select(_revisions))


def is_current(connection: Connection) -> bool:
    return _revision(connection) == schema.REVISION


def upgrade(connection: Connection) -> None:
    revision = _revision(connection)
    if revision is None:
        # Straight from the schema, as Alembic is slow to load. A test holds the two ways equal.
        schema.metadata.create_all(connection)
        _revisions.create(connection, checkfirst=True)
        connection.execute(schema.archive.insert().values(slot=1))
        connection.execute(_revisions.insert().values(version_num=schema.REVISION))
    elif revision > schema.REVISION:
        raise CatalogError(
            f"the catalog has schema {revision}, and this longhold knows only up to {schema.REVISION}",
            "Upgrade longhold.",
        )
    elif revision < schema.REVISION:
        migrate(connection)


def migrate(connection: Connection, revision: str = "head") -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(config, revision)
