"""Add the tables for removable stores and for retired stores."""

from alembic import op
from sqlalchemy import Column, MetaData, Table

from longhold.catalog.columns import Time, text

revision = "0004"
down_revision = "0003"

metadata = MetaData()

Table(
    "longhold_connections",
    metadata,
    Column("store", text(64), primary_key=True, autoincrement=False),
    Column("seen", Time, nullable=False),
)

Table("longhold_retired_stores", metadata, Column("store", text(64), primary_key=True, autoincrement=False))


def upgrade() -> None:
    metadata.create_all(op.get_bind())
