"""Bundles on tape, what jobs need from them, pins, and when each copy was last used."""

from sqlalchemy import BigInteger, Boolean, Column, Integer

from longhold.catalog.columns import Id, Prose, Time, text
from longhold.catalog.migrations.steps import add_column, add_index, create

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    add_column("copies", Column("used", BigInteger, nullable=False, server_default="0"))
    an_object = {"store": text(64), "object_key": text(255)}
    create(
        "shelved", an_object, {"size": BigInteger, "adler32": BigInteger, "written": Time, "on_tape": Boolean}
    )
    create("bundled", {"pack": Id, "store": text(64)}, {"bundle": text(32), "position": BigInteger})
    create("recalls", an_object, {"asked": Time})
    create(
        "needs",
        {"job_id": Id, "pack": Id},
        {"state": text(16), "since": Time, "rounds": Integer, "passed": Prose},
        an_object,
    )
    create("pins", {"holding_id": Id}, {})
    add_index("copies", "used", "store", "used", "pack")
    add_index("shelved", "buffered", "store", "on_tape")
    add_index("bundled", "bundle", "store", "bundle")
    add_index("needs", "pack", "pack")
