"""Erase names from what only the catalog has: the jobs, the tickets and the audit log."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, delete, exists, func, select, update

from longhold.catalog import deletions, live_names, schema, tickets
from longhold.catalog.audit import READ, Read, holding_id_in
from longhold.catalog.schema import audit, findings, job_pages, jobs, steps
from longhold.model import ACTIVE_STATES, TICKET_KINDS, erased
from longhold.util.iterate import batched
from longhold.util.names import show

Mentions = Callable[[str, datetime], bool]  # Takes a text, and the time at which its job was created.


class JobOfHolding(NamedTuple):
    id: int
    kind: str
    version: int | None
    is_active: bool


class LabelUse(NamedTuple):
    """A period in which a label meant one holding."""

    label: str
    start: datetime
    end: datetime


def jobs_of(
    tx: Connection, uid: str, owner: str, own: Iterable[LabelUse], sole: Iterable[LabelUse], is_whole: bool
) -> list[JobOfHolding]:
    """Return the holding's jobs.

    Some jobs name their holding only by its label. Those of the owner count while the holding had that label,
    and those of other local commands while it was the `sole` holding with that label.

    A ticket that stored nothing counts only if the whole holding is purged, and not for an upload. The ticket
    of an upload must stay, because its package waits in the error area.
    """
    is_unsettled = exists().where(schema.tickets.c.job_id == jobs.c.id, ~schema.tickets.c.settled)
    query = select(jobs.c.id, jobs.c.kind, jobs.c.version, jobs.c.state.in_(ACTIVE_STATES) | is_unsettled)
    counts = jobs.c.kind.not_in(TICKET_KINDS) | (jobs.c.state == "done")
    if is_whole:
        counts |= exists().where(schema.tickets.c.job_id == jobs.c.id, schema.tickets.c.token.is_(None))
    by_label = query.where(jobs.c.holding.is_(None), counts)
    queries = [query.where(jobs.c.holding == uid)]
    for uses, is_theirs in ((own, jobs.c.owner == owner), (sole, jobs.c.origin.is_(None))):
        queries += (
            by_label.where(is_theirs, jobs.c.label == use.label, jobs.c.created.between(use.start, use.end))
            for use in uses
        )
    return list({JobOfHolding(*row): None for part in queries for row in tx.execute(part)})


def labels_in_jobs(tx: Connection, uid: str, end: datetime) -> list[LabelUse]:
    query = select(jobs.c.label, func.min(jobs.c.created)).where(
        jobs.c.holding == uid, jobs.c.label.is_not(None)
    )
    return [LabelUse(label, start, end) for label, start in tx.execute(query.group_by(jobs.c.label))]


def first_use_by_another(tx: Connection, holding_id: int, label: str) -> datetime | None:
    """Return when the oldest other holding that has this label now was created."""
    table = schema.holdings
    query = select(table.c.created).where(table.c.label == label, table.c.id != holding_id)
    return min(tx.scalars(query), default=None)


def erase_requests(tx: Connection, job_ids: Collection[int]) -> None:
    """Remove what these jobs were asked to do. They can then no longer be retried or resumed."""
    for batch in batched(job_ids, 500):
        tx.execute(update(jobs).where(jobs.c.id.in_(batch)).values(request=b"", context=None, fingerprint=""))
        tx.execute(delete(job_pages).where(job_pages.c.job_id.in_(batch)))


def erase_descriptions(tx: Connection, job_ids: Collection[int], label: str | None) -> None:
    """Erase the jobs' free text and their packages' file names. A `label` replaces theirs."""
    for batch in batched(job_ids, 500):
        values = {"name": None, "reference": None} | ({"label": label} if label else {})
        tx.execute(update(jobs).where(jobs.c.id.in_(batch)).values(values))
        for job_id in tickets.file_names(tx, batch):
            notes = tickets.notes_of(tx, job_id)
            notes.place, notes.error_place, notes.source_state, notes.sha256 = b"", None, None, None
            names = {"identifier": label} if label else {}
            tickets.change(tx, job_id, notes, file_name=erased.TEXT.encode(), **names)


def erase_texts(tx: Connection, job_ids: Collection[int] | None, mentions: Mentions) -> None:
    """Erase the findings, steps and errors that mention a name. None means the jobs on the whole archive."""
    batches = batched(job_ids, 500) if job_ids is not None else ()
    conditions: list[ColumnElement[bool]] = [jobs.c.id.in_(batch) for batch in batches]
    for these in conditions if job_ids is not None else [jobs.c.holding.is_(None)]:
        columns = findings.c.path, findings.c.reason, findings.c.expected, findings.c.found
        blank = {"path": None, "reason": erased.TEXT, "expected": None, "found": None}
        _erase(tx, select(findings.c.id, jobs.c.created, *columns).join(jobs).where(these), mentions, blank)
        query = (
            select(steps.c.id, jobs.c.created, steps.c.detail).join(jobs).where(these, steps.c.detail != "")
        )
        _erase(tx, query, mentions, {"detail": erased.TEXT})
        query = select(jobs.c.id, jobs.c.created, jobs.c.error).where(these, jobs.c.error.is_not(None))
        _erase(tx, query, mentions, {"error": erased.TEXT})


def erase_audit_lines(tx: Connection, rewrite: Callable[[str, str], tuple[str, str]]) -> None:
    """Pass the subject and the detail of each line through `rewrite`.

    The detail of a read has one exact path. It loses only that path, and only if the path is purged.
    """
    purged = set(deletions.holdings_not_erased(tx))
    for line_id, event, subject, detail in _rows(tx, select(*audit.c["id", "event", "subject", "detail"])):
        new = rewrite(subject, detail)
        if event == READ:
            holding_id = holding_id_in(subject)
            new = new[0], _without_purged_path(tx, holding_id, detail) if holding_id in purged else detail
        if new != (subject, detail):
            tx.execute(update(audit).where(audit.c.id == line_id).values(subject=new[0], detail=new[1]))


def _without_purged_path(tx: Connection, holding_id: int, detail: str) -> str:
    read = Read.from_detail(detail)
    if not read.path or live_names.live_among(tx, holding_id, [read.path]):
        return detail
    return f"{read._replace(path=None).detail}: {erased.TEXT}"


def _erase(
    tx: Connection, query: Select[*tuple[Any, ...]], mentions: Mentions, blank: dict[str, Any]
) -> None:
    key = query.selected_columns[0]

    def is_mentioned(created: datetime, *parts: bytes | str | None) -> bool:
        return mentions(
            "\n".join(show(part) if isinstance(part, bytes) else part or "" for part in parts), created
        )

    for ids in batched((row[0] for row in _rows(tx, query) if is_mentioned(*row[1:])), 500):
        tx.execute(update(key.table).where(key.in_(ids)).values(blank))


def _rows(tx: Connection, query: Select[*tuple[Any, ...]]) -> Iterator[Sequence[Any]]:
    key, last = query.selected_columns[0], 0
    while rows := tx.execute(query.where(key > last).order_by(key).limit(2000)).all():
        yield from rows
        last = rows[-1][0]
