"""Holdings and their versions."""

import sys
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, exists, select, tuple_, update

from longhold.catalog.prepared import Prepared
from longhold.catalog.schema import embargoes, holdings, tags, versions
from longhold.catalog.scope import EVERYTHING, Scope
from longhold.catalog.sql_helpers import Among, contains_text, most_selective
from longhold.errors import NotFound
from longhold.model import Door, Holding, Version

PAGE = 500

_VERSION = [versions.c[name] for name in Version.__struct_fields__]
_BY_LABEL = holdings.c.label, holdings.c.owner
_HEAD = [holdings.c[name] for name in ("id", "uid", "label", "owner", "group_name", "created", "door")]
_NEWEST = (versions.c.holding_id == holdings.c.id) & (versions.c.number == holdings.c.newest_version)
_TAIL = holdings.c.last_number, holdings.c.retain_until, holdings.c.legal_hold, embargoes.c.until
_WITH_NEWEST = (
    select(*_HEAD, *_VERSION, *_TAIL)
    .join_from(holdings, versions, _NEWEST)
    .outerjoin(embargoes, embargoes.c.holding_id == holdings.c.id)
)
_HAS_LABEL = holdings.c.label == bindparam("label")
_IS_OWNED = _HAS_LABEL & (holdings.c.owner == bindparam("owner"))
_BY_ID = Prepared(_WITH_NEWEST.where(holdings.c.id == bindparam("id")))
_BY_UID = Prepared(_WITH_NEWEST.where(holdings.c.uid == bindparam("uid")))
_LABELLED = Prepared(_WITH_NEWEST.where(_HAS_LABEL).order_by(*_BY_LABEL).limit(PAGE))
_OWNED = Prepared(_WITH_NEWEST.where(_IS_OWNED))
_ASSET = Prepared(_WITH_NEWEST.where(_HAS_LABEL, holdings.c.door == "deposit"))
_ID_OF = Prepared(select(holdings.c.id).where(holdings.c.uid == bindparam("uid")))
_WITH_LABEL = Prepared(select(holdings.c.id, holdings.c.uid).where(_IS_OWNED))
_VERSIONS_AFTER = Prepared(
    select(*_VERSION)
    .where(versions.c.holding_id == bindparam("holding"), versions.c.number > bindparam("after"))
    .order_by(versions.c.number)
    .limit(bindparam("count"))
)
_TAGS_OF = Prepared(
    select(tags.c.name, tags.c.value).where(tags.c.holding_id == bindparam("id")).order_by(tags.c.name)
)
_TAGS = select(tags).where(tags.c.holding_id.in_(bindparam("ids", expanding=True))).order_by(tags.c.name)


class HoldingFilter(NamedTuple):
    door: Door | None = None
    label: str | None = None
    tags: Mapping[str, str] = {}
    label_part: str | None = None  # A part of the label, in any case.
    prefix: str = ""  # The start of the label.
    text: str | None = None  # A part of the label or of a tag, in any case. A tag may be given as NAME:VALUE.


def by_label(tx: Connection, label: str, scope: Scope = EVERYTHING) -> list[Holding]:
    """Return the holdings with this label. Each owner can have one."""
    if scope == EVERYTHING:
        return [_with_tags(tx, row) for row in _LABELLED.rows(tx, label=label)]
    return _select(tx, holdings.c.label == label, *scope.conditions(holdings))


def owned(tx: Connection, owner: str, label: str) -> Holding | None:
    return _one(tx, _OWNED, label=label, owner=owner)


def asset(tx: Connection, identifier: str) -> Holding | None:
    return _one(tx, _ASSET, label=identifier)


def by_uid(tx: Connection, uid: str) -> Holding | None:
    return _one(tx, _BY_UID, uid=uid)


def by_id(tx: Connection, holding_id: int) -> Holding:
    if holding := find(tx, holding_id):
        return holding
    raise NotFound(f"holding {holding_id} has been deleted")


def id_of(tx: Connection, uid: str) -> int | None:
    holding_id: int | None = _ID_OF.scalar(tx, uid=uid)
    return holding_id


def free_label(tx: Connection, owner: str, label: str, for_holding: int) -> None:
    """Rename any other holding of this owner that has the label.

    That happens only in a rebuild, if the record that renamed the other holding is lost.
    """
    if (other := _WITH_LABEL.first(tx, owner=owner, label=label)) and other.id != for_holding:
        tx.execute(
            update(holdings).where(holdings.c.id == other.id).values(label=f"{label[:200]}-{other.uid}")
        )


def page(
    tx: Connection, scope: Scope, wanted: HoldingFilter, after: tuple[str, str] | None, limit: int
) -> list[Holding]:
    """Return a page of holdings, ordered by label and owner."""
    found = [*conditions(scope, wanted._replace(tags={})), *_tag_conditions(tx, wanted.tags)]
    if after:
        found += [holdings.c.label >= after[0], tuple_(*_BY_LABEL) > after]
    return _select(tx, *found, limit=limit)


def within(
    tx: Connection,
    scope: Scope,
    wanted: HoldingFilter,
    after: int | None,
    limit: int,
    backwards: bool = False,
) -> list[Holding]:
    """Return a page of holdings, in the order in which they were created."""
    found = [*conditions(Scope(), wanted._replace(tags={})), *_tag_conditions(tx, wanted.tags)]
    if after is not None:
        found.append(holdings.c.id < after if backwards else holdings.c.id > after)
    order = holdings.c.id.desc() if backwards else holdings.c.id
    parts = (select(holdings.c.id).where(*found, *part).order_by(order) for part in scope.parts(holdings))
    ids = sorted(
        {holding_id for part in parts for holding_id in tx.scalars(part.limit(limit))}, reverse=backwards
    )
    return _select(tx, holdings.c.id.in_(ids[:limit]), order=[order], limit=limit)


def conditions(scope: Scope, wanted: HoldingFilter) -> list[ColumnElement[bool]]:
    found = [*scope.conditions(holdings), *(_has_tag(tag) for tag in wanted.tags.items())]
    for column, value in ((holdings.c.door, wanted.door), (holdings.c.label, wanted.label)):
        found += [] if value is None else [column == value]
    if wanted.text:
        name, _, value = map(str.strip, wanted.text.partition(":"))
        in_tag = contains_text(tags.c.value, wanted.text) | (
            contains_text(tags.c.name, name) & contains_text(tags.c.value, value)
        )
        is_tagged = select(tags.c.name).where(tags.c.holding_id == holdings.c.id, in_tag).exists()
        found.append(contains_text(holdings.c.label, wanted.text) | is_tagged)
    if wanted.prefix:
        found.append(holdings.c.label.between(wanted.prefix, wanted.prefix + chr(sys.maxunicode)))
    return found + ([contains_text(holdings.c.label, wanted.label_part)] if wanted.label_part else [])


def among(scope: Scope, with_tags: Mapping[str, str], holding_id: int | None) -> Among:
    """Return a query for the ids of these holdings."""
    named = [] if holding_id is None else [holdings.c.id == holding_id]
    return (
        select(holdings.c.id).where(*conditions(scope, HoldingFilter(tags=with_tags)), *named).correlate(None)
    )


def by_ids(tx: Connection, ids: Collection[int]) -> dict[int, Holding]:
    found = _select(tx, holdings.c.id.in_(ids), order=(), limit=len(ids)) if ids else []
    return {holding.id: holding for holding in found}


def with_reference(tx: Connection, reference: str) -> list[Holding]:
    return _select(
        tx,
        holdings.c.id.in_(
            select(versions.c.holding_id).where(versions.c.reference == reference).correlate(None)
        ),
    )


def find(tx: Connection, holding_id: int) -> Holding | None:
    return _one(tx, _BY_ID, id=holding_id) if 0 < holding_id < 2**63 else None


def _tag_conditions(tx: Connection, with_tags: Mapping[str, str]) -> list[ColumnElement[bool]]:
    tag_queries = [select(tags.c.holding_id).where(_is_tag(tag)) for tag in with_tags.items()]
    return [
        *map(_has_tag, with_tags.items()),
        *(holdings.c.id.in_(query) for query in most_selective(tx, tag_queries)),
    ]


def _has_tag(tag: tuple[str, str]) -> ColumnElement[bool]:
    return exists().where(tags.c.holding_id == holdings.c.id, _is_tag(tag))


def _is_tag(tag: tuple[str, str]) -> ColumnElement[bool]:
    return (tags.c.name == tag[0]) & (tags.c.value == tag[1])


def labels_around(tx: Connection, label: str, scope: Scope, each_way: int = 5000) -> list[str]:
    query = select(holdings.c.label).where(*scope.conditions(holdings)).limit(each_way)
    before = tx.scalars(query.where(holdings.c.label < label).order_by(holdings.c.label.desc()))
    return [*before, *tx.scalars(query.where(holdings.c.label >= label).order_by(holdings.c.label))]


def version(tx: Connection, holding_id: int, number: int) -> Version | None:
    found = versions_page(tx, holding_id, number - 1, limit=1)
    return found[0] if found and found[0].number == number else None


def version_numbers(tx: Connection, holding_id: int) -> list[int]:
    query = select(versions.c.number).where(versions.c.holding_id == holding_id)
    return list(tx.scalars(query.order_by(versions.c.number)))


def versions_before(tx: Connection, holding_id: int, before: int, limit: int) -> list[Version]:
    """Return a page of versions, newest first."""
    query = select(*_VERSION).where(versions.c.holding_id == holding_id, versions.c.number < before)
    return [Version(*row) for row in tx.execute(query.order_by(versions.c.number.desc()).limit(limit))]


def versions_page(tx: Connection, holding_id: int, after: int, limit: int = PAGE) -> list[Version]:
    return [Version(*row) for row in _VERSIONS_AFTER.rows(tx, holding=holding_id, after=after, count=limit)]


def _select(
    tx: Connection, *conditions: ColumnElement[bool], order: Sequence[Any] = _BY_LABEL, limit: int = PAGE
) -> list[Holding]:
    rows = tx.execute(_WITH_NEWEST.where(*conditions).order_by(*order).limit(limit)).all()
    tags_of: dict[int, dict[str, str]] = defaultdict(dict)
    for holding_id, name, value in tx.execute(_TAGS, {"ids": [row.id for row in rows]}) if rows else ():
        tags_of[holding_id][name] = value
    return [_holding(row, tags_of[row.id]) for row in rows]


def _one(tx: Connection, query: Prepared, **values: Any) -> Holding | None:
    row = query.first(tx, **values)
    return _with_tags(tx, row) if row else None


def _with_tags(tx: Connection, row: Any) -> Holding:
    return _holding(row, dict(_TAGS_OF.rows(tx, id=row.id)))


def _holding(row: Sequence[Any], its_tags: dict[str, str]) -> Holding:
    return Holding(*row[:7], its_tags, Version(*row[7:-4]), *row[-4:])  # type: ignore[call-arg]
