"""Queries and corrections for the merge of two diverged histories of an archive."""

from collections.abc import Mapping

from sqlalchemy import Connection, delete, insert, select, update

from longhold.catalog import jobs, journal, schema
from longhold.catalog.schema import packs, versions
from longhold.model import ACTIVE_STATES, RESUMABLE_STATES, TICKET_KINDS

# These tables are not derived from the records, but refer to packs or holdings by record number.
_BY_PACK = (schema.copies, schema.damage, schema.losses, schema.bundled, schema.rebundled, schema.needs)
_BY_HOLDING = (schema.pins, schema.changed_files, schema.checks)
# The kinds of job whose requests refer to no holding by its number.
_WITHOUT_NUMBERS = ("put", *TICKET_KINDS)
# The error code for all other jobs, which must not be retried with their old numbers.
RENUMBERED = "renumbered"


def versions_begun_before(tx: Connection, holding_id: int, record: int) -> list[int]:
    """Return the holding's undeleted versions that were started by a record before this one."""
    begun = select(packs.c.version).where(packs.c.holding_id == holding_id, packs.c.origin < record)
    query = select(versions.c.number).where(versions.c.holding_id == holding_id, versions.c.number.in_(begun))
    return list(tx.scalars(query))


def renumber_from(tx: Connection, first: int, numbers: Mapping[int, int]) -> None:
    """Correct or remove the rows with old numbers, after the records from `first` on got new `numbers`."""
    journal.forget_stored_from(tx, first)
    tx.execute(delete(schema.timers).where(schema.timers.c.subject >= first))
    for table in _BY_PACK:
        tx.execute(delete(table).where(table.c.pack >= first))
    for table in _BY_HOLDING:
        rows = tx.execute(select(table).where(table.c.holding_id >= first)).mappings().all()
        tx.execute(delete(table).where(table.c.holding_id >= first))
        for row in rows:
            if row["holding_id"] in numbers:
                tx.execute(insert(table), {**row, "holding_id": numbers[row["holding_id"]]})
    _end_jobs_with_numbers(tx)


def _end_jobs_with_numbers(tx: Connection) -> None:
    table = schema.jobs
    affected = table.c.kind.not_in(_WITHOUT_NUMBERS)
    for job_id in tx.scalars(select(table.c.id).where(affected, table.c.state.in_(ACTIVE_STATES))).all():
        jobs.end(tx, job_id, "cancelled")
    outcome = {
        "error": (
            "this job is no longer valid, because a later rebuild of the catalog merged two histories of "
            "the archive"
        ),
        "error_code": RENUMBERED,
    }
    tx.execute(update(table).where(affected, table.c.state.in_(RESUMABLE_STATES)).values(outcome))
