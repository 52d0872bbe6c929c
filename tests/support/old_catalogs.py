"""Put the SQLite catalog of an earlier release on a database server, with that release's schema."""

from contextlib import contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, NullPool, create_engine, func, select

from longhold.catalog import upgrade


@contextmanager
def connected(url):
    options = {"connect_args": {"prepare_threshold": None}} if url.startswith("postgresql") else {}
    with create_engine(url.replace("mysql:", "mysql+pymysql:"), poolclass=NullPool, **options).begin() as tx:
        yield tx


def load_catalog(file, url):
    with connected(f"sqlite:///{file}") as source, connected(url) as target:
        config = Config(attributes={"connection": target})
        config.set_main_option("script_location", str(Path(upgrade.__file__).with_name("migrations")))
        command.upgrade(config, upgrade.revision_of(source))
        (tables := MetaData()).reflect(source)
        for table in tables.sorted_tables:
            target.execute(table.delete())
            if rows := source.execute(table.select()).mappings().all():
                target.execute(table.insert(), rows)
            if (serial := table.autoincrement_column) is not None and url.startswith("postgresql"):
                sequence = func.pg_get_serial_sequence(table.name, serial.name)
                target.execute(select(func.setval(sequence, func.max(serial))))
