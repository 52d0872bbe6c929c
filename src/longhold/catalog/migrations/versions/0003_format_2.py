"""Add what storage format 2 needs: parity, shared content, and the erasure of purged names."""

from typing import Any

import msgspec
from alembic import op
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Integer,
    MetaData,
    Table,
    column,
    false,
    inspect,
    select,
    table,
    update,
)
from sqlalchemy.types import TypeEngine

from longhold.catalog.columns import Blob, Id, short_bytes, text

revision = "0003"
down_revision = "0002"

metadata = MetaData()


def _key(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


Table(
    "longhold_contents",
    metadata,
    _key("holding_id", Id),
    _key("sha256", short_bytes(32)),
    _key("pack", Id),
    _key("position", BigInteger),
    Column("size", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

Table(
    "longhold_content_keys",
    metadata,
    _key("holding_id", Id),
    _key("content_key", BigInteger),
    sqlite_with_rowid=False,
)

Table(
    "longhold_endings",
    metadata,
    _key("pack", Id),
    _key("place", Integer),
    Column("path", Blob, nullable=False),
)

Table("longhold_erasures", metadata, _key("deletion", Id))

Table("longhold_rewrites", metadata, _key("store", text(64)), _key("number", Id))


def upgrade() -> None:
    metadata.create_all(op.get_bind())
    _add_column("longhold_stores", "format", Integer())
    _add_column("longhold_copies", "parity", text(16))
    _add_column("longhold_shelved", "parity_offset", BigInteger())
    _add_column("longhold_packs", "knows_endings", Boolean(), nullable=False, server_default=false())
    _add_column("longhold_packs", "lists_purged", Boolean(), nullable=False, server_default=false())
    _mark_packs_being_purged()
    if "has_links" in _columns_of("longhold_packs"):
        op.drop_column("longhold_packs", "has_links")
    for name in ("longhold_entries", "longhold_trash"):
        _add_column(name, "content_pack", Id)
        _index_references(name)


# MySQL commits each change of a table by itself, so an interrupted upgrade may have done any of these steps.


def _columns_of(table: str) -> set[str]:
    return {found["name"] for found in inspect(op.get_bind()).get_columns(table)}


def _add_column(table: str, name: str, kind: TypeEngine[Any], **options: Any) -> None:
    if name not in _columns_of(table):
        op.add_column(table, Column(name, kind, **options))


def _mark_packs_being_purged() -> None:
    packs = table(
        "longhold_packs", *map(column, ("number", "dirty", "replaces")), column("lists_purged", Boolean)
    )
    replaced = op.get_bind().scalars(select(packs.c.replaces).where(packs.c.replaces.is_not(None))).all()
    for these in (packs.c.dirty.is_not(None), *(packs.c.number == number for number in replaced)):
        op.get_bind().execute(update(packs).where(these).values(lists_purged=True))


def _index_references(name: str) -> None:
    """Copy the content pack of each hard link from its extras to the new column, and index that."""
    key: list[Any] = [column("folder_id", Id), column("name", short_bytes(1024)), column("since", Integer)]
    rows = table(name, *key, column("kind", text(9)), column("extras", Blob), column("content_pack", Id))
    links = select(*key, rows.c.extras).where(rows.c.kind == "hardlink", rows.c.extras.is_not(None))
    for *values, extras in op.get_bind().execute(links).all():
        if pack := msgspec.msgpack.decode(extras)[1]:
            this = (part == value for part, value in zip(key, values, strict=True))
            op.get_bind().execute(update(rows).where(*this).values(content_pack=pack))
    index, is_set = f"{name}_references", column("content_pack").is_not(None)
    if index not in {found["name"] for found in inspect(op.get_bind()).get_indexes(name)}:
        op.create_index(index, name, ["content_pack"], sqlite_where=is_set)
