"""Statistics of finished jobs, summed by minute, by hour, by day and for all time."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, and_, bindparam, delete, insert, or_, select, update

from longhold.catalog.schema import activity

MINUTE, HOUR, DAY, ALL_TIME = 60, 3600, 86_400, 0
# How many periods of each length are kept.
_KEPT = {MINUTE: 120, HOUR: 72, DAY: 400}


class Amounts(NamedTuple):
    done: int = 0
    failed: int = 0
    files: int = 0
    size: int = 0


_CURRENT = and_(
    activity.c.kind == bindparam("of"),
    or_(
        *(
            (activity.c.width == width) & (activity.c.start == bindparam(f"start_{width}"))
            for width in (*_KEPT, ALL_TIME)
        )
    ),
)
_GROW = (
    update(activity)
    .where(_CURRENT)
    .values({name: activity.c[name] + bindparam(f"more_{name}") for name in Amounts._fields})
)


def add(tx: Connection, kind: str, when: datetime, amounts: Amounts) -> None:
    starts = {width: int(when.timestamp()) // width * width for width in _KEPT} | {ALL_TIME: 0}
    current = {"of": kind, **{f"start_{width}": start for width, start in starts.items()}}
    more = {f"more_{name}": amount for name, amount in amounts._asdict().items()}
    if tx.execute(_GROW, current | more).rowcount == len(starts):
        return
    for width in starts.keys() - set(tx.scalars(select(activity.c.width).where(_CURRENT), current)):
        if width in _KEPT:
            _prune(tx, width, starts[width])
        row = {"width": width, "start": starts[width], "kind": kind}
        tx.execute(insert(activity), row | amounts._asdict())


def _prune(tx: Connection, width: int, current: int) -> None:
    """Remove the oldest periods.

    This counts the periods that have rows and ignores the time, so a clock that is far ahead cannot remove
    all of them.
    """
    earlier = select(activity.c.start).where(activity.c.width == width, activity.c.start < current).distinct()
    oldest = tx.scalar(earlier.order_by(activity.c.start.desc()).offset(_KEPT[width] - 1).limit(1))
    if oldest is not None:
        tx.execute(delete(activity).where(activity.c.width == width, activity.c.start < oldest))


def since(tx: Connection, width: int, first: int = 0) -> list[tuple[int, str, Amounts]]:
    """Return the start, the job kind and the amounts of each period of `width` seconds, from `first` on."""
    rows = tx.execute(select(activity).where(activity.c.width == width, activity.c.start >= first))
    return [(start, kind, Amounts(*amounts)) for _, start, kind, *amounts in rows]
