"""Add the tables `timers` and `changed_files`."""

from alembic import op
from sqlalchemy import BigInteger, Column, MetaData, Table

from longhold.catalog.columns import Id, Time, short_bytes, text

revision = "0002"
down_revision = "0001"

metadata = MetaData()

Table(
    "longhold_timers",
    metadata,
    Column("subject", Id, primary_key=True, autoincrement=False),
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
