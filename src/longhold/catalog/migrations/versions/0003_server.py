"""Accounts, tokens, the audit log, and what the server knows of jobs and versions.

MySQL cannot roll a change of tables back, so each step may be repeated.
"""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, inspect

from longhold.catalog.columns import Id, Prose, Time, text

revision = "0003"
down_revision = "0002"

_NEW_COLUMNS = {
    "versions": {"reference": 255},
    "jobs": {"group_name": 255, "name": 255, "reference": 255, "origin": 32, "holding": 32},
}
_UNIQUE = {"jobs_reference": ["reference", "owner"], "tokens_digest": ["digest"]}
_INDEXES = _UNIQUE | {
    "versions_reference": ["reference"],
    "holdings_owner": ["owner", "id"],
    "holdings_group": ["group_name", "id"],
    "jobs_owner": ["owner", "id"],
    "jobs_group": ["group_name", "id"],
    "tokens_account": ["account", "id"],
    "audit_actor": ["actor", "id"],
    "audit_event": ["event", "id"],
}


def upgrade() -> None:
    for table, columns in _NEW_COLUMNS.items():
        present = {column["name"] for column in inspect(op.get_bind()).get_columns(f"longhold_{table}")}
        for name in (name for name in columns if name not in present):
            op.add_column(f"longhold_{table}", Column(name, text(columns[name])))
    _create(
        "accounts",
        {"name": text(255)},
        {"permissions": text(64), "sign_in": text(16), "system_name": text(255), "disabled": Boolean},
        {"proof": text(255)},
    )
    _create("memberships", {"account": text(255), "group_name": text(255)}, {"manages": Boolean}, {})
    _create(
        "tokens",
        {"id": Id},
        {"digest": text(64), "account": text(255), "kind": text(16), "name": text(255), "created": Time},
        {"expires": Time, "used": Time, "parent": Id},
    )
    _create(
        "audit",
        {"id": Id},
        {"time": Time, "actor": text(255), "event": text(32), "subject": Prose, "detail": Prose},
        {"address": text(255)},
    )
    _create("lent", {"mark": text(64)}, {"uid": BigInteger}, {})
    for name, indexed in _INDEXES.items():
        table = f"longhold_{name.partition('_')[0]}"
        if not inspect(op.get_bind()).has_index(table, f"longhold_{name}"):
            op.create_index(f"longhold_{name}", table, indexed, unique=name in _UNIQUE)


def _create(table: str, keys: dict[str, Any], required: dict[str, Any], optional: dict[str, Any]) -> None:
    op.create_table(
        f"longhold_{table}",
        *(Column(name, kind, primary_key=True) for name, kind in keys.items()),
        *(Column(name, kind, nullable=False) for name, kind in required.items()),
        *(Column(name, kind) for name, kind in optional.items()),
        if_not_exists=True,
    )
