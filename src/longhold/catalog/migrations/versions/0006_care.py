"""Deletion, repacking, audits, events and quotas."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Integer, false

from longhold.catalog.columns import Blob, Id, Prose, Time, short_bytes, text
from longhold.catalog.migrations.steps import Types, add_column, add_index, create

revision = "0006"
down_revision = "0005"

_AMOUNTS = {"holdings": ["last_number"], "packs": ["origin", "content"], "copies": ["checked", "read_back"]}
_FLAGS = {
    "packs": ["has_strays", "has_links", "is_unlisted"],
    "packages": ["is_unscanned"],
    "shelved": ["is_stale", "has_unknown"],
}
_OPTIONAL: dict[str, Types] = {
    "holdings": {"retain_until": Time, "legal_hold": text(255)},
    "packs": {"group_name": text(255), "dirty": Id, "replaces": Id, "retired": Id},
}
_INDEXES = {
    "packs": {"origin": ["origin"], "dirty": ["dirty"], "replaces": ["replaces"]},
    "copies": {
        "checked": ["store", "checked", "pack"],
        "read_back": ["store", "read_back", "pack"],
        "state": ["state", "pack"],
    },
    "trash": {"deletion": ["deletion"]},
    "deletions": {"state": ["state", "id"], "holding": ["holding_id", "id"]},
    "events": {"holding": ["holding_id", "record", "place"], "topic": ["topic", "record"]},
    "shelved": {"stale": ["is_stale"]},
    "jobs": {"kind": ["kind", "name", "id"], "holding": ["holding", "id"]},
}
# What only the indexes tell is taken at its safest, until a rebuild.
_FILL = (
    "UPDATE longhold_holdings SET last_number = newest_version",
    "UPDATE longhold_packs SET origin = number, content = size, has_strays = true, has_links = true,"
    " group_name = (SELECT group_name FROM longhold_holdings AS owning WHERE owning.id = holding_id)",
    "DELETE FROM longhold_usage",
    "INSERT INTO longhold_usage (group_name, used)"
    " SELECT group_name, sum(content) FROM longhold_packs GROUP BY group_name",
)


def upgrade() -> None:
    for table, names in _AMOUNTS.items():
        for name in names:
            add_column(table, Column(name, BigInteger, nullable=False, server_default="0"))
    for table, names in _FLAGS.items():
        for name in names:
            add_column(table, Column(name, Boolean, nullable=False, server_default=false()))
    for table, kinds in _OPTIONAL.items():
        for name, kind in kinds.items():
            add_column(table, Column(name, kind))
    _create_tables()
    for table, indexes in _INDEXES.items():
        for name, columns in indexes.items():
            add_index(table, name, *columns)
    for statement in _FILL:
        op.execute(statement)


def _create_tables() -> None:
    entry = {"folder_id": Id, "name": short_bytes(1024), "since": Integer}
    numbers = dict.fromkeys(("size", "uid", "gid", "mtime", "ctime_ns", "inode", "position"), BigInteger)
    small = dict.fromkeys(("mode", "mtime_nsec", "flags"), Integer)
    create(
        "trash",
        entry,
        {"pack": Id, "kind": text(9), "deletion": Id, **numbers, **small},
        {"until": Integer, "sha256": short_bytes(32), "extras": Blob},
    )
    create("reopened", {"deletion": Id, **entry}, {"until": Integer})
    names = dict.fromkeys(("label", "owner", "group_name"), text(255))
    create(
        "deletions",
        {"id": Id},
        {"holding_id": Id, **names, "state": text(16), "due": Time, "last_number": Integer, "body": Blob},
        {"stash": Blob},
    )
    create("usage", {"group_name": text(255)}, {"used": BigInteger})
    create("census", {"door": text(16), "format": text(255)}, {"files": BigInteger, "size": BigInteger})
    create("events", {"record": Id, "place": Integer}, {"holding_id": Id, "topic": text(16), "body": Blob})
    create("checks", {}, {"holding_id": Id, "store": text(64), "method": text(16), "time": Time})
    create("cursors", {"store": text(64), "what": text(16)}, {"began": Time}, {"place": Prose})
    create("losses", {"pack": Id}, {"files": Integer})
    create("quotas", {"group_name": text(255)}, {"size": BigInteger})
    create("claims", {"job_id": Id}, {"group_name": text(255), "size": BigInteger})
    create("rebundled", {"pack": Id, "store": text(64)}, {"bundle": text(32), "position": BigInteger})
