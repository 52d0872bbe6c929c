"""Indexes for finding paths, names, words and jobs in a large archive."""

from alembic import op
from sqlalchemy import Boolean, Column, false

from longhold.catalog.migrations.steps import add_column, add_index, drop_index

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    add_column("folders", Column("is_filled", Boolean, nullable=False, server_default=false()))
    op.execute("UPDATE longhold_folders SET is_filled = true")
    add_index("folders", "key", "is_filled", "sort_key", "holding_id", unique=True)
    add_index("entries", "named", "name", "folder_id", "since")
    drop_index("entries", "name")
    add_index("words", "of_aip", "holding_id", "aip", "word")
    add_index("jobs", "label", "label", "id")
    add_index("jobs", "of_kind", "kind", "id")
