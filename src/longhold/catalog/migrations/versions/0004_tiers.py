"""Bundles on tape, what jobs need from them, pins, and when each copy was last used.

MySQL cannot roll a change of tables back, so each step may be repeated.
"""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Integer, inspect

from longhold.catalog.columns import Id, Prose, Time, text

revision = "0004"
down_revision = "0003"

_INDEXES = {
    "copies_used": ["store", "used", "pack"],
    "shelved_buffered": ["store", "on_tape"],
    "bundled_bundle": ["store", "bundle"],
    "needs_pack": ["pack"],
}


def upgrade() -> None:
    if "used" not in {column["name"] for column in inspect(op.get_bind()).get_columns("longhold_copies")}:
        op.add_column("longhold_copies", Column("used", BigInteger, nullable=False, server_default="0"))
    an_object = {"store": text(64), "object_key": text(255)}
    facts = {"size": BigInteger, "adler32": BigInteger, "written": Time, "on_tape": Boolean}
    _create("shelved", an_object, facts, {})
    _create("bundled", {"pack": Id, "store": text(64)}, {"bundle": text(32), "position": BigInteger}, {})
    _create("recalls", an_object, {"asked": Time}, {})
    _create(
        "needs",
        {"job_id": Id, "pack": Id},
        {"state": text(16), "since": Time, "rounds": Integer, "passed": Prose},
        an_object,
    )
    _create("pins", {"holding_id": Id}, {}, {})
    for name, indexed in _INDEXES.items():
        table = f"longhold_{name.partition('_')[0]}"
        if not inspect(op.get_bind()).has_index(table, f"longhold_{name}"):
            op.create_index(f"longhold_{name}", table, indexed)


def _create(table: str, keys: dict[str, Any], required: dict[str, Any], optional: dict[str, Any]) -> None:
    op.create_table(
        f"longhold_{table}",
        *(Column(name, kind, primary_key=True, autoincrement=False) for name, kind in keys.items()),
        *(Column(name, kind, nullable=False) for name, kind in required.items()),
        *(Column(name, kind) for name, kind in optional.items()),
        if_not_exists=True,
    )
