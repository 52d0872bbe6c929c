"""Add the tables `timers` and `changed_files`, and two columns that order events without a clock."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, MetaData, Table, inspect
from sqlalchemy.types import TypeEngine

from longhold.catalog.columns import Id, Time, short_bytes, text

revision = "0002"
down_revision = "0001"

metadata = MetaData()

Table(
    "longhold_timers",
    metadata,
    Column("subject", Id, primary_key=True, autoincrement=False),
    Column("ends", Time, nullable=False),
    Column("started", Time, nullable=False),
    Column("boot", text(64), nullable=False),
    Column("uptime", BigInteger, nullable=False),
)

Table(
    "longhold_changed_files",
    metadata,
    Column("holding_id", Id, primary_key=True, autoincrement=False),
    Column("fingerprint", short_bytes(32), primary_key=True),
)


def upgrade() -> None:
    metadata.create_all(op.get_bind())
    _add_column("longhold_jobs", "last_record", Id)
    _add_column("longhold_shelved", "manifest_time", Time())


def _add_column(table: str, name: str, kind: TypeEngine[Any]) -> None:
    """MySQL commits each change of a table by itself, so an interrupted upgrade may have added the column."""
    if name not in {column["name"] for column in inspect(op.get_bind()).get_columns(table)}:
        op.add_column(table, Column(name, kind))
