"""The embargoes, which close holdings to all but their owners and the admins."""

from sqlalchemy import ColumnElement, Connection, Table, delete, exists, insert

from longhold.catalog import events
from longhold.catalog.schema import embargoes, holdings, jobs
from longhold.format.records import EmbargoSet, Record
from longhold.model import Event
from longhold.util.clock import now


def apply(tx: Connection, holding_id: int, record: Record, change: EmbargoSet) -> None:
    tx.execute(delete(embargoes).where(embargoes.c.holding_id == holding_id))
    detail = f"{change.by} lifted the embargo"
    if change.until:
        row = {"holding_id": holding_id, "holding": change.holding, "until": change.until}
        tx.execute(insert(embargoes), row)
        detail = f"{change.by} placed an embargo until {change.until:%Y-%m-%d %H:%M} UTC"
    events.add(tx, record.number, [(holding_id, Event(events.POLICY, record.time, "success", detail))])


def closes(table: Table) -> ColumnElement[bool]:
    """Return the condition that a holding, or the holding of a job or a deletion, is under embargo now."""
    embargo = embargoes.alias()
    in_force = embargo.c.until > now()
    if table is not jobs:
        holding_id = holdings.c.id if table is holdings else table.c.holding_id
        return exists().where(embargo.c.holding_id == holding_id, in_force)
    # A job that has stored nothing, such as a refused deposit, knows its holding only by the label.
    named = holdings.alias()
    has_label = (named.c.label == jobs.c.label) & (named.c.group_name == jobs.c.group_name)
    by_label = exists().where(has_label, embargo.c.holding_id == named.c.id, in_force)
    by_uid = exists().where(embargo.c.holding == jobs.c.holding, in_force)
    return by_uid | (jobs.c.holding.is_(None) & by_label)
