"""Add the tables for removable stores and for retired stores, and the notes and moves of versions."""

from alembic import op
from sqlalchemy import Column, MetaData, Table, inspect

from longhold.catalog.columns import Blob, Time, text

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
    # MySQL commits each change of a table by itself, so an interrupted upgrade may have added a column.
    present = {column["name"] for column in inspect(op.get_bind()).get_columns("longhold_versions")}
    for column in (Column("note", text(255)), Column("moved_from", Blob)):
        if column.name not in present:
            op.add_column("longhold_versions", column)
