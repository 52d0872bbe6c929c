"""The outbox of unsent mail, the addresses to notify when a job ends, and the state of each alert."""

from collections.abc import Callable
from datetime import datetime, timedelta

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, delete, func, insert, select, update

from longhold.catalog.schema import alerts, followers, jobs, outbox
from longhold.model import Email
from longhold.util.clock import now

# No retry is delayed for this long, so a later due time comes from a wrong clock.
_LONGEST_DELAY = timedelta(days=5)


def add_mail(tx: Connection, email: Email) -> None:
    tx.execute(insert(outbox), {"due": now(), "body": msgspec.json.encode(email)})


def first_due_mail(tx: Connection, is_wanted: Callable[[Email], bool]) -> tuple[int, Email] | None:
    is_due = (outbox.c.due <= now()) | (outbox.c.due > now() + _LONGEST_DELAY)
    rows = tx.execute(select(outbox).where(is_due).order_by(outbox.c.id).limit(100)).all()
    emails = ((row.id, msgspec.json.decode(row.body, type=Email)) for row in rows)
    return next((pair for pair in emails if is_wanted(pair[1])), None)


def postpone_mail(tx: Connection, email_id: int, email: Email, until: datetime) -> None:
    body = msgspec.json.encode(email)
    tx.execute(update(outbox).where(outbox.c.id == email_id).values(due=until, body=body))


def remove_mail(tx: Connection, email_id: int) -> None:
    tx.execute(delete(outbox).where(outbox.c.id == email_id))


def clear_mail(tx: Connection) -> None:
    tx.execute(delete(outbox))
    tx.execute(delete(followers))


def count_unsent_mail(tx: Connection) -> int:
    return tx.execute(select(func.count()).select_from(outbox)).scalar_one()


def oldest_mail_id(tx: Connection) -> int | None:
    oldest: int | None = tx.scalar(select(func.min(outbox.c.id)))
    return oldest


def follow(tx: Connection, job_id: int, address: str) -> None:
    unfollow(tx, job_id, address)
    tx.execute(insert(followers), {"job_id": job_id, "address": address})


def unfollow(tx: Connection, job_id: int, address: str) -> None:
    tx.execute(delete(followers).where(followers.c.job_id == job_id, followers.c.address == address))


def followers_of(tx: Connection, job_id: int) -> list[str]:
    return list(tx.scalars(select(followers.c.address).where(followers.c.job_id == job_id)))


def due_job_notices(tx: Connection) -> list[tuple[int, str]]:
    """Return the job id and the address for up to 100 notifications about jobs that have ended."""
    ended = select(jobs.c.ended).where(jobs.c.id == followers.c.job_id).scalar_subquery()
    rows = tx.execute(select(followers).where(ended.is_not(None)).limit(100))
    return [(job_id, address) for job_id, address in rows]


class AlertState(Struct):
    name: str
    text: str
    since: datetime
    is_raised: bool = False  # False while the alert is in its grace period, and after it has ended.
    is_over: bool = False
    progress: int = 0
    told: datetime | None = None
    # The start of the problem that was reported. It is kept until the end is reported too.
    told_since: datetime | None = None


def alert_states(tx: Connection) -> dict[str, AlertState]:
    return {row.name: msgspec.json.decode(row.body, type=AlertState) for row in tx.execute(select(alerts))}


def save_alert(tx: Connection, state: AlertState) -> None:
    tx.execute(delete(alerts).where(alerts.c.name == state.name))
    tx.execute(insert(alerts), {"name": state.name, "body": msgspec.json.encode(state)})
