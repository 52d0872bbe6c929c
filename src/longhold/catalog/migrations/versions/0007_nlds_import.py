"""Add the tables for holdings that were imported from NLDS."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, MetaData, Table, inspect

from longhold.catalog.columns import Blob, Id, short_bytes, text

revision = "0007"
down_revision = "0006"

metadata = MetaData()


def _key(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


Table("longhold_nlds_site", metadata, _key("slot", Integer), Column("server_config", Blob, nullable=False))

Table(
    "longhold_nlds_holdings",
    metadata,
    _key("id", Id),
    Column("holding_id", Id, nullable=False),
    Column("keeps_id", Boolean, nullable=False),
    Column("digest", text(64)),
    Index("longhold_nlds_holdings_holding", "holding_id"),
)

Table(
    "longhold_nlds_transactions",
    metadata,
    _key("uuid", text(255)),
    Column("fingerprint", text(255), nullable=False),
)

Table(
    "longhold_nlds_places",
    metadata,
    _key("id", Id),
    Column("address", Blob, nullable=False),
    Column("adler32", BigInteger),
    Column("members", BigInteger),
    Column("state", text(16), nullable=False),
)

Table(
    "longhold_nlds_files",
    metadata,
    _key("id", Id),
    Column("holding_id", Id, nullable=False),
    Column("transaction_key", Id, nullable=False),
    Column("bucket", Id),
    Column("tar", Id),
    Column("tar_offset", BigInteger),
    Column("size", BigInteger),
    Column("sha256", short_bytes(32)),
    Index("longhold_nlds_files_holding", "holding_id"),
    Index("longhold_nlds_files_tar", "tar"),
)


def upgrade() -> None:
    metadata.create_all(op.get_bind())
    # MySQL commits each change of a table by itself, so an interrupted upgrade may have left out an index.
    for index in (index for new in metadata.tables.values() for index in new.indexes):
        index.create(op.get_bind(), checkfirst=True)
    if "in_nlds" not in {found["name"] for found in inspect(op.get_bind()).get_columns("longhold_packs")}:
        op.add_column("longhold_packs", Column("in_nlds", BigInteger, nullable=False, server_default="0"))
