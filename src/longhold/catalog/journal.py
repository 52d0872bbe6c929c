"""The archive's id, its records, and the last record that each store has."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime

from sqlalchemy import Connection, bindparam, delete, exists, func, insert, select, update

from longhold.catalog.prepared import Prepared, insert_row
from longhold.catalog.schema import archive, records, stores
from longhold.format.records import Record, decode_record

_STORE = stores.c.name == bindparam("store")
_ARCHIVE_ID = Prepared(select(archive.c.id))
_LAST_NUMBER = Prepared(select(func.max(records.c.number)))
_STORED_UP_TO = Prepared(select(stores.c.last_record).where(_STORE))
_FORMAT = Prepared(select(stores.c.format).where(_STORE))
_CHANGE_STORE = Prepared(update(stores).where(_STORE))
_BODY = Prepared(select(records.c.body).where(records.c.number == bindparam("number")))
_PAGE = Prepared(
    select(records).where(records.c.number > bindparam("after")).order_by(records.c.number).limit(200)
)


def archive_id(tx: Connection) -> str | None:
    found: str | None = _ARCHIVE_ID.scalar(tx)
    return found


def set_archive_id(tx: Connection, value: str) -> None:
    tx.execute(update(archive).values(id=value))


def last_number(tx: Connection) -> int:
    return _LAST_NUMBER.scalar(tx) or 0


def add(tx: Connection, number: int, body: bytes) -> None:
    insert_row(tx, records, {"number": number, "body": body})


def replace(tx: Connection, number: int, body: bytes) -> None:
    tx.execute(update(records).where(records.c.number == number).values(body=body))


def page(tx: Connection, after: int) -> Sequence[tuple[int, bytes]]:
    """Return the number and body of the next records. The body is empty if a rebuild found it damaged."""
    return [(number, body) for number, body in _PAGE.rows(tx, after=after)]


def all_after(tx: Connection, after: int) -> Iterator[tuple[int, bytes]]:
    """Yield the number and body of each later record, except those that a rebuild found damaged."""
    while rows := page(tx, after):
        yield from (row for row in rows if row[1])
        after = rows[-1][0]


def stored_up_to(tx: Connection, store: str) -> int | None:
    """Return the number up to which the store has every record, or None if it was never written to."""
    number: int | None = _STORED_UP_TO.scalar(tx, store=store)
    return number


def format_of(tx: Connection, store: str) -> int | None:
    version: int | None = _FORMAT.scalar(tx, store=store)
    return version


def set_format(tx: Connection, store: str, version: int) -> None:
    _CHANGE_STORE.run(tx, store=store, format=version)


def store_names(tx: Connection) -> list[str]:
    return sorted(tx.scalars(select(stores.c.name)))


def set_stored_up_to(tx: Connection, store: str, number: int) -> None:
    known = stored_up_to(tx, store)
    if known is None:
        tx.execute(insert(stores).values(name=store, last_record=number))
    elif number > known:
        _CHANGE_STORE.run(tx, store=store, last_record=number)


def forget_stored_from(tx: Connection, number: int) -> None:
    """Stop assuming that any store has this record or a later one."""
    tx.execute(update(stores).where(stores.c.last_record >= number).values(last_record=number - 1))


def clear(tx: Connection) -> None:
    tx.execute(delete(records))


def forget_stores(tx: Connection, except_for: Collection[str] = ()) -> None:
    tx.execute(delete(stores).where(stores.c.name.not_in(except_for)))


def forget_store(tx: Connection, store: str) -> None:
    tx.execute(delete(stores).where(stores.c.name == store))


def body_of(tx: Connection, number: int) -> bytes | None:
    body: bytes | None = _BODY.scalar(tx, number=number)
    return body


def bodies(tx: Connection, numbers: Collection[int]) -> dict[int, bytes]:
    return {row.number: row.body for row in tx.execute(select(records).where(records.c.number.in_(numbers)))}


def record(tx: Connection, number: int) -> Record:
    """Return a record that has been applied."""
    return decode_record(bodies(tx, [number])[number])


def times_before(tx: Connection, number: int, limit: int) -> list[datetime]:
    """Return the times of the last records before this one."""
    query = select(records.c.body).where(records.c.number < number).order_by(records.c.number.desc())
    return [decode_record(body).time for body in tx.scalars(query.limit(limit)) if body]


def has_begun_by(tx: Connection, time: datetime) -> bool:
    first = tx.scalar(select(records.c.body).order_by(records.c.number).limit(1))
    return first is not None and (not first or decode_record(first).time <= time)


def has_gap_after(tx: Connection, number: int) -> bool:
    """Return whether a rebuild found a later record missing or damaged."""
    later = records.c.number > number
    if tx.scalar(select(func.count()).where(later)) != last_number(tx) - number:
        return True
    return bool(tx.scalar(select(exists().where(later, func.length(records.c.body) == 0))))
