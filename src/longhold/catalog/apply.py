"""Applying a record: the one way in which holdings change, at a commit and in a rebuild alike."""

from collections.abc import Sequence

from msgspec.structs import asdict
from sqlalchemy import Connection, delete, insert, select, update

from longhold.catalog import packages, schema, totals, words
from longhold.catalog.apply_entries import apply_entries, end_all
from longhold.catalog.schema import holdings, packs, tags, versions
from longhold.model import Entry, Tally
from longhold.pack.quoting import unquote
from longhold.pack.records import (
    HoldingChanged,
    HoldingHead,
    PackAdded,
    PackageAdded,
    Record,
    VersionFinished,
)

_TOTALS = ("files", "links", "directories", "size", "unreadable_packs")


def apply(tx: Connection, record: Record, listed: Sequence[Entry] | None = ()) -> None:
    """`listed` is the index of the record's pack, or None if that cannot be read."""
    change = record.change
    if isinstance(change, PackAdded):
        _add_pack(tx, record, change, listed)
    elif (holding_id := _holding_id(tx, change.holding)) is None:
        return  # The records of all its packs are lost, which the rebuild reports.
    elif isinstance(change, VersionFinished):
        _finish_version(tx, holding_id, change.version)
    elif isinstance(change, PackageAdded):
        _finish_version(tx, holding_id, change.package.version)
        words.describe(tx, holding_id, change.package, packages.newest(tx, holding_id, change.package.aip))
        packages.add(tx, holding_id, change.package)
    else:
        _change_holding(tx, holding_id, change)


def forget_records(tx: Connection) -> None:
    """Empty all that a replay of the records fills."""
    of_assets = (schema.words, schema.fields, schema.packages)
    for table in (
        *of_assets,
        schema.entries,
        schema.folders,
        packs,
        versions,
        tags,
        holdings,
        schema.records,
    ):
        tx.execute(delete(table))


def _finish_version(tx: Connection, holding_id: int, number: int) -> None:
    this = (versions.c.holding_id == holding_id) & (versions.c.number == number)
    tx.execute(update(versions).where(this).values(finished=True))


def _holding_id(tx: Connection, uid: str) -> int | None:
    holding_id: int | None = tx.scalar(select(holdings.c.id).where(holdings.c.uid == uid))
    return holding_id


def _add_pack(tx: Connection, record: Record, change: PackAdded, listed: Sequence[Entry] | None) -> None:
    holding_id = _holding_id(tx, change.holding.uid) or _add_holding(tx, record, change.holding)
    number = change.version.number
    _ensure_version(tx, holding_id, record, change)
    row = {"number": record.number, "holding_id": holding_id, "version": number, **asdict(change.pack)}
    tx.execute(insert(packs), row)
    totals.grow(tx, totals.PACKS, 1, change.pack.size)
    gained, lost = apply_entries(tx, holding_id, number, record.number, listed) if listed else (Tally(),) * 2
    if listed and change.version.fresh:
        words.add_checksums(tx, holding_id, number, record.number, listed)
    growth = {name: getattr(gained, name) - getattr(lost, name) for name in _TOTALS[:-1]}
    growth["unreadable_packs"] = int(listed is None)
    tx.execute(
        update(versions)
        .where(versions.c.holding_id == holding_id, versions.c.number == number)
        .values({name: versions.c[name] + amount for name, amount in growth.items()})
    )


def _add_holding(tx: Connection, record: Record, head: HoldingHead) -> int:
    _free_label(tx, head.owner, head.label, record.number)
    tx.execute(
        insert(holdings).values(
            id=record.number,
            uid=head.uid,
            label=head.label,
            owner=head.owner,
            group_name=head.group,
            door=head.door,
            created=record.time,
            newest_version=0,
        )
    )
    totals.grow(tx, totals.HOLDINGS, 1)
    return record.number


def _ensure_version(tx: Connection, holding_id: int, record: Record, change: PackAdded) -> None:
    head = change.version
    query = select(versions).where(versions.c.holding_id == holding_id)
    newest = tx.execute(query.order_by(versions.c.number.desc()).limit(1)).mappings().first()
    if newest and newest["number"] >= head.number:
        return
    if newest and head.fresh:
        end_all(tx, holding_id, head.number)
        newest = None
    tx.execute(
        insert(versions).values(
            holding_id=holding_id,
            number=head.number,
            created=record.time,
            source=unquote(head.source),
            base=unquote(head.base),
            finished=False,
            reference=head.reference,
            **{name: newest[name] if newest else 0 for name in _TOTALS},
        )
    )
    tx.execute(update(holdings).where(holdings.c.id == holding_id).values(newest_version=head.number))


def _change_holding(tx: Connection, holding_id: int, change: HoldingChanged) -> None:
    owner = tx.execute(select(holdings.c.owner).where(holdings.c.id == holding_id)).scalar_one()
    _free_label(tx, owner, change.label, holding_id)
    tx.execute(update(holdings).where(holdings.c.id == holding_id).values(label=change.label))
    tx.execute(delete(tags).where(tags.c.holding_id == holding_id))
    if change.tags:
        rows = [
            {"holding_id": holding_id, "name": name, "value": value} for name, value in change.tags.items()
        ]
        tx.execute(insert(tags), rows)


def _free_label(tx: Connection, owner: str, label: str, for_holding: int) -> None:
    """Only in a rebuild is the label ever taken: the record that renamed its earlier holding is lost."""
    taken = (holdings.c.owner == owner) & (holdings.c.label == label) & (holdings.c.id != for_holding)
    if uid := tx.scalar(select(holdings.c.uid).where(taken)):
        tx.execute(update(holdings).where(taken).values(label=f"{label[:200]}-{uid}"))
