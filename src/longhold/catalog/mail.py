"""Mail that waits to be sent, and who is to be told when a job ends."""

from collections.abc import Callable
from datetime import datetime, timedelta

import msgspec
from sqlalchemy import Connection, delete, func, insert, select, update

from longhold.catalog.schema import followers, jobs, outbox
from longhold.model import Email
from longhold.util.clock import now

# No mail is tried for this long, so only a wrong clock postpones one further.
_LONGEST_DELAY = timedelta(days=5)


def post(tx: Connection, letter: Email) -> None:
    tx.execute(insert(outbox), {"due": now(), "body": msgspec.json.encode(letter)})


def first_due(tx: Connection, is_wanted: Callable[[Email], bool]) -> tuple[int, Email] | None:
    is_due = (outbox.c.due <= now()) | (outbox.c.due > now() + _LONGEST_DELAY)
    rows = tx.execute(select(outbox).where(is_due).order_by(outbox.c.id).limit(100)).all()
    letters = ((row.id, msgspec.json.decode(row.body, type=Email)) for row in rows)
    return next((one for one in letters if is_wanted(one[1])), None)


def postpone(tx: Connection, letter_id: int, letter: Email, until: datetime) -> None:
    body = msgspec.json.encode(letter)
    tx.execute(update(outbox).where(outbox.c.id == letter_id).values(due=until, body=body))


def remove(tx: Connection, letter_id: int) -> None:
    tx.execute(delete(outbox).where(outbox.c.id == letter_id))


def clear(tx: Connection) -> None:
    tx.execute(delete(outbox))
    tx.execute(delete(followers))


def unsent(tx: Connection) -> int:
    return tx.execute(select(func.count()).select_from(outbox)).scalar_one()


def oldest_id(tx: Connection) -> int | None:
    oldest: int | None = tx.scalar(select(func.min(outbox.c.id)))
    return oldest


def follow(tx: Connection, job_id: int, address: str) -> None:
    unfollow(tx, job_id, address)
    tx.execute(insert(followers), {"job_id": job_id, "address": address})


def unfollow(tx: Connection, job_id: int, address: str) -> None:
    tx.execute(delete(followers).where(followers.c.job_id == job_id, followers.c.address == address))


def followers_of(tx: Connection, job_id: int) -> list[str]:
    return list(tx.scalars(select(followers.c.address).where(followers.c.job_id == job_id)))


def to_be_told(tx: Connection) -> list[tuple[int, str]]:
    """Job and address, for some of the jobs that have ended."""
    ended = select(jobs.c.ended).where(jobs.c.id == followers.c.job_id).scalar_subquery()
    rows = tx.execute(select(followers).where(ended.is_not(None)).limit(100))
    return [(job_id, address) for job_id, address in rows]
