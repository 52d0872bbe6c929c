"""Running totals: of holdings, packs and copies, of finished jobs by period, and of files by format."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, and_, bindparam, delete, func, insert, literal, or_, select, update

from longhold.catalog.prepared import Prepared, insert_row
from longhold.catalog.schema import activity, copies, format_totals, holdings, packs, totals
from longhold.catalog.sql_helpers import Among, only
from longhold.model import Door, Entry

# A store's name and a copy state, or else `HOLDINGS` or `PACKS`.
Key = tuple[str, str]
HOLDINGS, PACKS = ("", "holdings"), ("", "packs")

_GROW = Prepared(
    update(totals)
    .where(totals.c.store == bindparam("of"), totals.c.what == bindparam("kind"))
    .values(number=totals.c.number + bindparam("more"), size=totals.c.size + bindparam("bytes"))
)
_SIZE = func.coalesce(func.sum(packs.c.size), 0)


class Total(NamedTuple):
    number: int = 0
    size: int = 0


class Totals(dict[Key, Total]):
    def __missing__(self, key: Key) -> Total:
        return Total()

    def of(self, store: str, *states: str) -> Total:
        return Total(*map(sum, zip(*(self[store, state] for state in states), strict=True)))


def read(tx: Connection) -> Totals:
    rows = tx.execute(select(totals).where(totals.c.number != 0))
    return Totals({(store, what): Total(number, size) for store, what, number, size in rows})


def grow(tx: Connection, key: Key, number: int, size: int = 0) -> None:
    if not _GROW.run(tx, of=key[0], kind=key[1], more=number, bytes=size):
        insert_row(tx, totals, {"store": key[0], "what": key[1], "number": number, "size": size})


def counted(tx: Connection, among: Among = None) -> Totals:
    """Count the totals from the tables themselves, which is slow for many holdings."""
    own = only(packs.c.holding_id, among)
    queries = (
        select(*map(literal, HOLDINGS), func.count(), literal(0))
        .select_from(holdings)
        .where(*only(holdings.c.id, among)),
        select(*map(literal, PACKS), func.count(), _SIZE).where(packs.c.retired.is_(None), *own),
        select(copies.c.store, copies.c.state, func.count(), _SIZE)
        .join_from(copies, packs, copies.c.pack == packs.c.number)
        .where(*own)
        .group_by(copies.c.store, copies.c.state),
    )
    rows = (row for query in queries for row in tx.execute(query).all())
    return Totals({(store, what): Total(number, int(size)) for store, what, number, size in rows if number})


def recount(tx: Connection) -> None:
    tx.execute(delete(totals))
    for key, total in counted(tx).items():
        grow(tx, key, *total)


MINUTE, HOUR, DAY, ALL_TIME = 60, 3600, 86_400, 0
# How many periods of each length are kept.
_PERIODS_KEPT = {MINUTE: 120, HOUR: 72, DAY: 400}


class Amounts(NamedTuple):
    done: int = 0
    failed: int = 0
    files: int = 0
    size: int = 0


_CURRENT_PERIODS = and_(
    activity.c.kind == bindparam("of"),
    or_(
        *(
            (activity.c.width == width) & (activity.c.start == bindparam(f"start_{width}"))
            for width in (*_PERIODS_KEPT, ALL_TIME)
        )
    ),
)
_GROW_ACTIVITY = Prepared(
    update(activity)
    .where(_CURRENT_PERIODS)
    .values({name: activity.c[name] + bindparam(f"more_{name}") for name in Amounts._fields})
)


def add_activity(tx: Connection, kind: str, when: datetime, amounts: Amounts) -> None:
    starts = {width: int(when.timestamp()) // width * width for width in _PERIODS_KEPT} | {ALL_TIME: 0}
    current = {"of": kind, **{f"start_{width}": start for width, start in starts.items()}}
    more = {f"more_{name}": amount for name, amount in amounts._asdict().items()}
    if _GROW_ACTIVITY.run(tx, **current, **more) == len(starts):
        return
    for width in starts.keys() - set(tx.scalars(select(activity.c.width).where(_CURRENT_PERIODS), current)):
        if width in _PERIODS_KEPT:
            _prune_activity(tx, width, starts[width])
        row = {"width": width, "start": starts[width], "kind": kind}
        tx.execute(insert(activity), row | amounts._asdict())


def _prune_activity(tx: Connection, width: int, current: int) -> None:
    """Remove the oldest periods.

    This counts the periods that have rows and ignores the time, so a clock that is far ahead cannot remove
    all of them.
    """
    earlier = select(activity.c.start).where(activity.c.width == width, activity.c.start < current).distinct()
    oldest = tx.scalar(earlier.order_by(activity.c.start.desc()).offset(_PERIODS_KEPT[width] - 1).limit(1))
    if oldest is not None:
        tx.execute(delete(activity).where(activity.c.width == width, activity.c.start < oldest))


def activity_since(tx: Connection, width: int, first: int = 0) -> list[tuple[int, str, Amounts]]:
    """Return the start, the job kind and the amounts of each period of `width` seconds, from `first` on."""
    rows = tx.execute(select(activity).where(activity.c.width == width, activity.c.start >= first))
    return [(start, kind, Amounts(*amounts)) for _, start, kind, *amounts in rows]


# Serial numbers and dates do not count as extensions, or a holding could have as many formats as files.
_EXTENSION = re.compile(rb"(?=.*[a-z])(?!.*[0-9]{2})[a-z0-9]{1,8}")
_GROW_FORMAT = Prepared(
    update(format_totals)
    .where(format_totals.c.door == bindparam("of"), format_totals.c.format == bindparam("kind"))
    .values(files=format_totals.c.files + bindparam("more"), size=format_totals.c.size + bindparam("bytes"))
)


class FormatCount(NamedTuple):
    door: Door
    format: str  # A PRONOM id, a file name extension with its dot, or "".
    files: int
    size: int


def count_formats(tx: Connection, door: Door, listed: Iterable[Entry], sign: int = 1) -> None:
    for name, (files, total) in formats_in(listed).items():
        more, size = sign * files, sign * total
        if not _GROW_FORMAT.run(tx, of=door, kind=name, more=more, bytes=size):
            insert_row(tx, format_totals, {"door": door, "format": name, "files": more, "size": size})


def formats_in(listed: Iterable[Entry]) -> dict[str, Total]:
    sizes: dict[bytes | str, list[int]] = defaultdict(list)
    for entry in listed:
        if entry.kind == "file":
            _, dot, ending = entry.path[-9:].rpartition(b".")
            sizes[entry.format or (dot and ending)].append(entry.size)
    files, total = Counter[str](), Counter[str]()
    for key, file_sizes in sizes.items():
        files[name := _format_of(key)] += len(file_sizes)
        total[name] += sum(file_sizes)
    return {name: Total(files[name], total[name]) for name in files}


def _format_of(key: bytes | str) -> str:
    if isinstance(key, str):
        return key[:255]
    return f".{key.lower().decode()}" if _EXTENSION.fullmatch(key.lower()) else ""


def by_format(tx: Connection) -> list[FormatCount]:
    """Return the totals, with the most common format first."""
    query = select(format_totals).where(format_totals.c.files > 0)
    return [
        FormatCount(*row)
        for row in tx.execute(query.order_by(format_totals.c.files.desc(), *format_totals.primary_key))
    ]
