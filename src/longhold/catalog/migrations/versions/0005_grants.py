"""Add the table of the grants and links through which a holding is shared."""

from alembic import op
from sqlalchemy import Column, Index, MetaData, Table

from longhold.catalog.columns import Id, Time, text

revision = "0005"
down_revision = "0004"

grants = Table(
    "longhold_grants",
    MetaData(),
    Column("holding", text(32), primary_key=True, autoincrement=False),
    Column("kind", text(16), primary_key=True, autoincrement=False),
    Column("name", text(255), primary_key=True, autoincrement=False),
    Column("holding_id", Id, nullable=False),
    Column("granted_by", text(255), nullable=False),
    Column("created", Time, nullable=False),
    Column("expires", Time),
    Column("digest", text(64)),
    Index("longhold_grants_grantee", "kind", "name", "holding_id"),
    Index("longhold_grants_digest", "digest"),
)


def upgrade() -> None:
    grants.create(op.get_bind(), checkfirst=True)
    # MySQL commits each change of a table by itself, so an interrupted upgrade may have left out an index.
    for index in grants.indexes:
        index.create(op.get_bind(), checkfirst=True)
