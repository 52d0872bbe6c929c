"""Add descriptions, embargoes, accruals, later scans and a finding's requirement, and index the tags."""

from collections import defaultdict
from typing import Any

from alembic import op
from sqlalchemy import (
    BigInteger,
    Column,
    Index,
    Integer,
    MetaData,
    Table,
    column,
    delete,
    insert,
    inspect,
    select,
    table,
)

from longhold.catalog.columns import Blob, Id, Time, short_bytes, text
from longhold.model.descriptions import searched_text
from longhold.util.words import words_by_field

revision = "0006"
down_revision = "0005"

metadata = MetaData()


def _key(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


Table(
    "longhold_embargoes",
    metadata,
    _key("holding_id", Id),
    Column("holding", text(32), nullable=False),
    Column("until", Time, nullable=False),
    Index("longhold_embargoes_holding", "holding", unique=True),
)

Table(
    "longhold_descriptions",
    metadata,
    _key("holding_id", Id),
    _key("path_key", short_bytes(16)),
    _key("aip", Integer),
    Column("number", BigInteger, nullable=False),
    Column("record", Id, nullable=False),
    Column("path", Blob, nullable=False),
    Column("body", Blob, nullable=False),
    Index("longhold_descriptions_number", "holding_id", "number", unique=True),
)


def upgrade() -> None:
    metadata.create_all(op.get_bind())
    # MySQL commits each change of a table by itself, so an interrupted upgrade may have left out an index.
    for index in (index for new in metadata.tables.values() for index in new.indexes):
        index.create(op.get_bind(), checkfirst=True)
    _add_column("longhold_findings", Column("requirement", text(32)))
    for name in ("clean_version", "infected"):
        _add_column("longhold_holdings", Column(name, BigInteger, nullable=False, server_default="0"))
    _add_column("longhold_packages", Column("files", BigInteger))
    _index_labels_and_tags()


def _add_column(name: str, new: Column[Any]) -> None:
    if new.name not in {found["name"] for found in inspect(op.get_bind()).get_columns(name)}:
        op.add_column(name, new)


def _index_labels_and_tags() -> None:
    """Use the current code to split the words, because a search splits its query with that code too.

    The imported functions do not touch the catalog, so a later change of the schema cannot break this step.
    """
    tx, last = op.get_bind(), 0
    holdings = table("longhold_holdings", *map(column, ("id", "label", "door")))
    tags = table("longhold_tags", *map(column, ("holding_id", "name", "value")))
    words = table(
        "longhold_words", column("word", Blob), *map(column, ("field", "holding_id", "aip", "pack"))
    )
    fields = table("longhold_fields", column("name"))
    tx.execute(delete(words).where(words.c.aip == 0))
    known = set(tx.scalars(select(fields)))
    in_order = select(holdings).order_by(holdings.c.id).limit(1000)
    while page := tx.execute(in_order.where(holdings.c.id > last)).all():
        tags_of: dict[int, dict[str, str]] = defaultdict(dict)
        of_page = select(tags).where(tags.c.holding_id.between(page[0].id, page[-1].id))
        last = page[-1].id
        for holding_id, name, value in tx.execute(of_page).all():
            tags_of[holding_id][name] = value
        rows = [
            {"word": word, "field": field, "holding_id": holding_id, "aip": 0, "pack": 0}
            for holding_id, label, door in page
            for word, field in words_by_field(searched_text(door, label, tags_of[holding_id], {}))
        ]
        if rows:
            tx.execute(insert(words), rows)
        if new := {row["field"] for row in rows} - known:
            tx.execute(insert(fields), [{"name": name} for name in new])
            known |= new
