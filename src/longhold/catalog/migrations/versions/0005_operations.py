"""Running totals, activity, alerts and mail."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Integer, false

from longhold.catalog.columns import Blob, Id, Time, text
from longhold.catalog.migrations.steps import add_column, add_index, create, drop_index

revision = "0005"
down_revision = "0004"

_TOTALS = (
    "'', 'holdings', count(*), 0 FROM longhold_holdings",
    "'', 'packs', count(*), coalesce(sum(size), 0) FROM longhold_packs",
    "store, state, count(*), sum(size) FROM longhold_copies JOIN longhold_packs ON pack = number"
    " GROUP BY store, state",
)


def upgrade() -> None:
    add_column("accounts", Column("email", text(255)))
    add_column("accounts", Column("notify", Boolean, nullable=False, server_default=false()))
    add_index("jobs", "in_state", "state", "id")
    add_index("jobs", "error", "error_code", "id")
    drop_index("jobs", "state")
    create("totals", {"store": text(64), "what": text(16)}, {"number": BigInteger, "size": BigInteger})
    create(
        "activity",
        {"width": Integer, "start": BigInteger, "kind": text(32)},
        dict.fromkeys(("done", "failed", "files", "size"), BigInteger),
    )
    create("alerts", {"name": text(255)}, {"body": Blob})
    create("outbox", {}, {"due": Time, "body": Blob})
    create("followers", {"job_id": Id, "address": text(255)}, {})
    op.execute("DELETE FROM longhold_totals")
    for rows in _TOTALS:
        op.execute(f"INSERT INTO longhold_totals (store, what, number, size) SELECT {rows}")
