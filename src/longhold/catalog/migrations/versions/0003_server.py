"""Accounts, tokens, the audit log, and what the server knows of jobs and versions."""

from sqlalchemy import BigInteger, Boolean, Column

from longhold.catalog.columns import Id, Prose, Time, text
from longhold.catalog.migrations.steps import add_column, add_index, create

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
        for name, length in columns.items():
            add_column(table, Column(name, text(length)))
    create(
        "accounts",
        {"name": text(255)},
        {"permissions": text(64), "sign_in": text(16), "system_name": text(255), "disabled": Boolean},
        {"proof": text(255)},
    )
    create("memberships", {"account": text(255), "group_name": text(255)}, {"manages": Boolean})
    create(
        "tokens",
        {},
        {"digest": text(64), "account": text(255), "kind": text(16), "name": text(255), "created": Time},
        {"expires": Time, "used": Time, "parent": Id},
    )
    create(
        "audit",
        {},
        {"time": Time, "actor": text(255), "event": text(32), "subject": Prose, "detail": Prose},
        {"address": text(255)},
    )
    create("lent", {"mark": text(64)}, {"uid": BigInteger})
    for name, indexed in _INDEXES.items():
        table, _, own = name.partition("_")
        add_index(table, own, *indexed, unique=name in _UNIQUE)
