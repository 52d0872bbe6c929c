"""Steps of a migration that may be repeated, as MySQL cannot roll a change of tables back."""

from collections.abc import Mapping
from typing import Any

from alembic import op
from sqlalchemy import Column, inspect

from longhold.catalog.columns import Id

Types = Mapping[str, Any]


def create(table: str, keys: Types, required: Types, optional: Types | None = None) -> None:
    """With no `keys`, it gets a serial `id`."""
    given: list[Column[Any]] = [
        Column(name, kind, primary_key=True, autoincrement=False) for name, kind in keys.items()
    ]
    op.create_table(
        f"longhold_{table}",
        *(given or [Column("id", Id, primary_key=True)]),
        *(Column(name, kind, nullable=False) for name, kind in required.items()),
        *(Column(name, kind) for name, kind in (optional or {}).items()),
        if_not_exists=True,
    )


def add_column(table: str, column: Column[Any]) -> None:
    if column.name not in {one["name"] for one in inspect(op.get_bind()).get_columns(f"longhold_{table}")}:
        op.add_column(f"longhold_{table}", column)


def add_index(table: str, name: str, *columns: str, unique: bool = False) -> None:
    if not _has_index(table, name):
        op.create_index(f"longhold_{table}_{name}", f"longhold_{table}", list(columns), unique=unique)


def drop_index(table: str, name: str) -> None:
    if _has_index(table, name):
        op.drop_index(f"longhold_{table}_{name}", f"longhold_{table}")


def _has_index(table: str, name: str) -> bool:
    return inspect(op.get_bind()).has_index(f"longhold_{table}", f"longhold_{table}_{name}")
