"""Roles and turns for tasks, pauses, and the board.

MySQL cannot roll a change of tables back, so each step may be repeated.
"""

from alembic import op
from sqlalchemy import BigInteger, Column, inspect

from longhold.catalog.columns import Blob, Time, text

revision = "0002"
down_revision = "0001"

_FILL_TASKS = """
UPDATE longhold_tasks SET
turn = CASE step WHEN 'plan' THEN 1 WHEN 'work' THEN 2 ELSE 0 END,
role = (
    SELECT CASE WHEN step = 'recover' THEN 'purger' WHEN kind = 'deposit' THEN 'loader' ELSE 'retriever' END
    FROM longhold_jobs WHERE longhold_jobs.id = job_id AND runner IS NULL
)
"""


def upgrade() -> None:
    present = inspect(op.get_bind())
    columns = {column["name"] for column in present.get_columns("longhold_tasks")}
    for column in (Column("role", text(32)), Column("turn", BigInteger, nullable=False, server_default="0")):
        if column.name not in columns:
            op.add_column("longhold_tasks", column)
    op.execute(_FILL_TASKS)
    if not present.has_index("longhold_tasks", "longhold_tasks_turn"):
        op.create_index("longhold_tasks_turn", "longhold_tasks", ["role", "turn", "job_id"])
    op.create_table(
        "longhold_pauses",
        Column("role", text(32), primary_key=True),
        Column("what", text(32), nullable=False),
        Column("reason", text(64), nullable=False),
        Column("since", Time, nullable=False),
        if_not_exists=True,
    )
    op.create_table(
        "longhold_board",
        Column("name", text(255), primary_key=True),
        Column("value", Blob, nullable=False),
        Column("expires", Time),
        if_not_exists=True,
    )
