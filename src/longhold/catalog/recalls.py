"""The packs that running jobs need, and the tape recalls that they share. A job's rows end with the job."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, delete, exists, insert, select, update

from longhold.catalog.prepared import Prepared
from longhold.catalog.schema import copies, needs, recalls, tasks
from longhold.util.clock import now

# "ready" means that the pack has been recalled, and is to be read from the tape store itself.
State = Literal["online", "offline", "ready"]


NLDS_TAPE = "NLDS tape"  # It stands for the store in a recall of one of NLDS's tars. No store has this name.


class Need(NamedTuple):
    pack: int
    state: State
    since: datetime
    rounds: int  # How often a read has found the pack offline.
    passed: str  # The stores that have failed to deliver the pack, separated by spaces.
    store: str | None
    object_key: str | None


_NEEDS = select(*(needs.c[name] for name in Need._fields))


def add(tx: Connection, job_id: int, numbers: Collection[int], state: State) -> None:
    known = tx.scalars(select(needs.c.pack).where(needs.c.job_id == job_id, needs.c.pack.in_(numbers)))
    row = {"job_id": job_id, "state": state, "since": now(), "rounds": 0, "passed": ""}
    if new := set(numbers).difference(known):
        tx.execute(insert(needs), [{"pack": number, **row} for number in new])


def get(tx: Connection, job_id: int, number: int) -> Need | None:
    row = tx.execute(_NEEDS.where(needs.c.job_id == job_id, needs.c.pack == number)).first()
    return Need(*row) if row else None


def of_job(tx: Connection, job_id: int, state: State) -> list[Need]:
    query = _NEEDS.where(needs.c.job_id == job_id, needs.c.state == state).order_by(needs.c.pack)
    return [Need(*row) for row in tx.execute(query)]


def any_offline(tx: Connection, job_id: int, number: int | None = None) -> bool:
    these = () if number is None else (needs.c.pack == number,)
    return bool(
        tx.scalar(select(exists().where(needs.c.job_id == job_id, needs.c.state == "offline", *these)))
    )


def has_active_reader(tx: Connection, job_id: int, waiting_for: str) -> bool:
    """Return whether the job has a task, other than its recall, that is not waiting for this reason."""
    is_awake = tasks.c.waiting_for.is_(None) | (tasks.c.waiting_for != waiting_for)
    return bool(
        tx.scalar(select(exists().where(tasks.c.job_id == job_id, tasks.c.step != "recall", is_awake)))
    )


def change(tx: Connection, job_id: int, number: int, **values: Any) -> None:
    tx.execute(update(needs).where(needs.c.job_id == job_id, needs.c.pack == number).values(**values))


def mark_online(tx: Connection, job_id: int, online_stores: Collection[str]) -> None:
    """Mark the needed packs as online if they have a good online copy, unless a read of them has failed."""
    is_there = exists().where(
        copies.c.pack == needs.c.pack, copies.c.store.in_(online_stores), copies.c.state == "good"
    )
    waiting = (needs.c.job_id == job_id) & (needs.c.state == "offline") & (needs.c.rounds == 0)
    tx.execute(update(needs).where(waiting, is_there).values(state="online"))


_CLEAR = Prepared(delete(needs).where(needs.c.job_id == bindparam("job")))


def clear(tx: Connection, job_id: int, number: int | None = None) -> None:
    if number is None:
        _CLEAR.run(tx, job=job_id)
    else:
        tx.execute(delete(needs).where(needs.c.job_id == job_id, needs.c.pack == number))


def claim_recall(tx: Connection, store: str, key: str, stale: datetime, latest: datetime) -> bool:
    """Note a recall and return True, unless one was requested between `stale` and `latest`."""
    if tx.scalar(select(exists().where(_recall(store, key), recalls.c.asked.between(stale, latest)))):
        return False
    forget_recall(tx, store, key)
    tx.execute(insert(recalls), {"store": store, "object_key": key, "asked": now()})
    return True


def forget_recall(tx: Connection, store: str, key: str) -> None:
    tx.execute(delete(recalls).where(_recall(store, key)))


def forget_all(tx: Connection, store: str) -> None:
    tx.execute(delete(recalls).where(recalls.c.store == store))


def unneeded_recalls(tx: Connection) -> list[tuple[str, str]]:
    wanted = exists().where(
        needs.c.store == recalls.c.store,
        needs.c.object_key == recalls.c.object_key,
        needs.c.state != "online",
    )
    return [
        (store, key)
        for store, key in tx.execute(select(recalls.c.store, recalls.c.object_key).where(~wanted))
    ]


def _recall(store: str, key: str) -> ColumnElement[bool]:
    return (recalls.c.store == store) & (recalls.c.object_key == key)


def longest_offline(tx: Connection) -> tuple[int, datetime] | None:
    """Return the job that has waited longest for tape, and since when."""
    query = select(needs.c.job_id, needs.c.since).where(needs.c.state == "offline")
    row = tx.execute(query.order_by(needs.c.since).limit(1)).first()
    return (row.job_id, row.since) if row else None
