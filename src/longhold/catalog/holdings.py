"""Read holdings and their versions."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from sqlalchemy import ColumnElement, Connection, exists, func, select, tuple_

from longhold.catalog.schema import holdings, tags, versions
from longhold.model import Holding, Version

PAGE = 500

_VERSION = [versions.c[name] for name in Version.__struct_fields__]
_HEAD = [holdings.c[name] for name in ("id", "uid", "label", "owner", "group_name", "created", "door")]


def by_label(tx: Connection, label: str) -> list[Holding]:
    """One for each owner who uses the label."""
    return _select(tx, holdings.c.label == label)


def owned(tx: Connection, owner: str, label: str) -> Holding | None:
    return next(iter(_select(tx, holdings.c.label == label, holdings.c.owner == owner)), None)


def asset(tx: Connection, identifier: str) -> Holding | None:
    return next(iter(_select(tx, holdings.c.label == identifier, holdings.c.door == "deposit")), None)


def by_uid(tx: Connection, uid: str) -> Holding | None:
    return next(iter(_select(tx, holdings.c.uid == uid)), None)


def by_id(tx: Connection, holding_id: int) -> Holding:
    return _select(tx, holdings.c.id == holding_id)[0]


def page(tx: Connection, after: Holding | None, with_tags: Mapping[str, str]) -> list[Holding]:
    conditions: list[ColumnElement[bool]] = [
        exists().where(tags.c.holding_id == holdings.c.id, tags.c.name == name, tags.c.value == value)
        for name, value in with_tags.items()
    ]
    if after:
        conditions.append(tuple_(holdings.c.label, holdings.c.owner) > (after.label, after.owner))
    return _select(tx, *conditions)


def count(tx: Connection) -> int:
    return tx.execute(select(func.count()).select_from(holdings)).scalar_one()


def labels_around(tx: Connection, label: str, each_way: int = 5000) -> list[str]:
    query = select(holdings.c.label).limit(each_way)
    before = tx.scalars(query.where(holdings.c.label < label).order_by(holdings.c.label.desc()))
    return [*before, *tx.scalars(query.where(holdings.c.label >= label).order_by(holdings.c.label))]


def version(tx: Connection, holding_id: int, number: int) -> Version | None:
    found = versions_page(tx, holding_id, number - 1, limit=1)
    return found[0] if found and found[0].number == number else None


def versions_page(tx: Connection, holding_id: int, after: int, limit: int = PAGE) -> list[Version]:
    query = select(*_VERSION).where(versions.c.holding_id == holding_id, versions.c.number > after)
    return [Version(*row) for row in tx.execute(query.order_by(versions.c.number).limit(limit))]


def _select(tx: Connection, *conditions: ColumnElement[bool]) -> list[Holding]:
    newest = (versions.c.holding_id == holdings.c.id) & (versions.c.number == holdings.c.newest_version)
    query = select(*_HEAD, *_VERSION).join_from(holdings, versions, newest).where(*conditions)
    rows: list[Any] = list(tx.execute(query.order_by(holdings.c.label, holdings.c.owner).limit(PAGE)))
    tags_of: dict[int, dict[str, str]] = defaultdict(dict)
    if rows:
        found = select(tags).where(tags.c.holding_id.in_([row.id for row in rows])).order_by(tags.c.name)
        for holding_id, name, value in tx.execute(found):
            tags_of[holding_id][name] = value
    return [
        Holding(row[0], row[1], row[2], row[3], row[4], row[5], row[6], tags_of[row.id], Version(*row[7:]))
        for row in rows
    ]
