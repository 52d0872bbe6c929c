"""The archive's id, the bodies of its records, and how far each store has them."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime

from sqlalchemy import Connection, bindparam, delete, exists, func, insert, select, update

from longhold.catalog.schema import archive, records, stores
from longhold.format.records import Record, decode_record

# Each write asks these several times, so they are built once.
_ARCHIVE_ID, _LAST_NUMBER = select(archive.c.id), select(func.max(records.c.number))
_STORED_UP_TO = select(stores.c.last_record).where(stores.c.name == bindparam("store"))
_PAGE = select(records).where(records.c.number > bindparam("after")).order_by(records.c.number).limit(200)


def archive_id(tx: Connection) -> str | None:
    found: str | None = tx.scalar(_ARCHIVE_ID)
    return found


def set_archive_id(tx: Connection, value: str) -> None:
    tx.execute(update(archive).values(id=value))


def last_number(tx: Connection) -> int:
    return tx.scalar(_LAST_NUMBER) or 0


def add(tx: Connection, number: int, body: bytes) -> None:
    tx.execute(insert(records), {"number": number, "body": body})


def page(tx: Connection, after: int) -> Sequence[tuple[int, bytes]]:
    """Numbers and bodies. A record that a rebuild found damaged has an empty body."""
    return [(number, body) for number, body in tx.execute(_PAGE, {"after": after})]


def all_after(tx: Connection, after: int) -> Iterator[tuple[int, bytes]]:
    """Numbers and bodies, without the records that a rebuild found damaged."""
    while some := page(tx, after):
        yield from (one for one in some if one[1])
        after = some[-1][0]


def stored_up_to(tx: Connection, store: str) -> int | None:
    """The store has every record up to this number. None if it was never written to."""
    number: int | None = tx.scalar(_STORED_UP_TO, {"store": store})
    return number


def store_names(tx: Connection) -> list[str]:
    return sorted(tx.scalars(select(stores.c.name)))


def set_stored_up_to(tx: Connection, store: str, number: int) -> None:
    known = stored_up_to(tx, store)
    if known is None:
        tx.execute(insert(stores).values(name=store, last_record=number))
    elif number > known:
        tx.execute(update(stores).where(stores.c.name == store).values(last_record=number))


def forget_stored_from(tx: Connection, number: int) -> None:
    """No store is taken to have this record or later ones."""
    tx.execute(update(stores).where(stores.c.last_record >= number).values(last_record=number - 1))


def clear(tx: Connection) -> None:
    tx.execute(delete(records))


def forget_stores(tx: Connection, except_for: Collection[str] = ()) -> None:
    tx.execute(delete(stores).where(stores.c.name.not_in(except_for)))


def forget_store(tx: Connection, store: str) -> None:
    tx.execute(delete(stores).where(stores.c.name == store))


def bodies(tx: Connection, numbers: Collection[int]) -> dict[int, bytes]:
    return {row.number: row.body for row in tx.execute(select(records).where(records.c.number.in_(numbers)))}


def record(tx: Connection, number: int) -> Record:
    """One that has been applied."""
    return decode_record(bodies(tx, [number])[number])


def times_before(tx: Connection, number: int, limit: int) -> list[datetime]:
    """Return the times of the last records before this one."""
    query = select(records.c.body).where(records.c.number < number).order_by(records.c.number.desc())
    return [decode_record(body).time for body in tx.scalars(query.limit(limit)) if body]


def has_begun_by(tx: Connection, time: datetime) -> bool:
    first = tx.scalar(select(records.c.body).order_by(records.c.number).limit(1))
    return first is not None and (not first or decode_record(first).time <= time)


def has_gap_after(tx: Connection, number: int) -> bool:
    """Whether a rebuild has found a later record missing or damaged."""
    later = records.c.number > number
    if tx.scalar(select(func.count()).where(later)) != last_number(tx) - number:
        return True
    return bool(tx.scalar(select(exists().where(later, func.length(records.c.body) == 0))))
