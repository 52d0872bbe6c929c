"""Add the E-ARK requirement of a finding."""

from typing import Any

from alembic import op
from sqlalchemy import Column, inspect

from longhold.catalog.columns import text

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    _add_column("longhold_findings", Column("requirement", text(32)))


def _add_column(table: str, column: Column[Any]) -> None:
    if column.name not in {found["name"] for found in inspect(op.get_bind()).get_columns(table)}:
        op.add_column(table, column)
