"""Queries about packs, their copies, and the damage found in those. `copy_writes` changes the copies."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, exists, func, select

from longhold.catalog import totals
from longhold.catalog.prepared import Prepared
from longhold.catalog.schema import bundled, copies, damage, losses, packs
from longhold.catalog.sql_helpers import Among, only
from longhold.model import BAD_STATES, CopyState, Pack
from longhold.util.iterate import batched

_PACK = [packs.c[name] for name in Pack.__struct_fields__]
_IS_KEPT = packs.c.retired.is_(None)
_IS_LOST = exists().where(losses.c.pack == packs.c.number)
_IS_SUCCESSOR = packs.c.origin != packs.c.number
_BACKLOG = 10_000
_PACKS = select(packs.c.number, packs.c.holding_id, *_PACK)
_BY_NUMBER = Prepared(_PACKS.where(packs.c.number == bindparam("number")))
_COPIES = Prepared(select(*copies.c["store", "state", "parity"]).where(copies.c.pack == bindparam("number")))
_DAMAGE = Prepared(
    select(damage.c.position).where(
        damage.c.pack == bindparam("number"), damage.c.store == bindparam("store")
    )
)
_LOSS = Prepared(select(losses.c.files).where(losses.c.pack == bindparam("number")))


class Copy(NamedTuple):
    store: str
    state: CopyState
    damaged_offsets: frozenset[int] = frozenset()

    def lacks(self, offset: int) -> bool:
        """Return whether this copy has failed to give the file at this offset, for any reason."""
        return self.state == "missing" or offset in self.damaged_offsets

    @property
    def has_index(self) -> bool:
        return self.state in ("good", "damaged")


def could_gain(copies: Sequence[Copy], store: str) -> bool:
    """Return whether this store's copy would gain a file or the index from the others, and lose nothing."""
    others = [copy for copy in copies if copy.store != store and copy.state != "missing"]
    own = next((copy for copy in copies if copy.store == store and copy.state != "missing"), None)
    if not own:
        return bool(others)
    nowhere_else = own.damaged_offsets.intersection(*(other.damaged_offsets for other in others))
    gains_index = not own.has_index and any(other.has_index for other in others)
    if own.state == "unreadable":
        # The I/O error may pass, so a part that no other copy has must not be written over.
        return gains_index and not nowhere_else
    return gains_index or nowhere_else != own.damaged_offsets


class StoredPack(NamedTuple):
    number: int
    holding_id: int
    pack: Pack


def by_number(tx: Connection, number: int) -> StoredPack | None:
    row = _BY_NUMBER.first(tx, number=number)
    return _stored(row) if row else None


def is_known(tx: Connection, pack_id: str) -> bool:
    return bool(_select(tx, packs.c.id == pack_id))


def page(
    tx: Connection, after: int, holding_id: int | None = None, not_in_store: str | None = None
) -> list[StoredPack]:
    """Return a page of the packs that are not retired, optionally only those that a store lacks."""
    conditions = [packs.c.number > after, _IS_KEPT]
    if holding_id is not None:
        conditions.append(packs.c.holding_id == holding_id)
    if not_in_store is not None:
        if not after and holding_id is None:
            if (first := _first_lacking(tx, not_in_store)) is None:
                return []
            conditions[0] = packs.c.number >= first
        conditions.append(_is_lacking(not_in_store))
    return _select(tx, *conditions)


def lacking_of(tx: Connection, holding_ids: Collection[int], store: str, after: int) -> list[StoredPack]:
    """Return a page of these holdings' packs that the store lacks."""
    ours = packs.c.holding_id.in_(holding_ids)
    return _select(tx, ours, packs.c.number > after, _IS_KEPT, _is_lacking(store))


def count_uncopied(tx: Connection, store: str, holding_id: int | None) -> int:
    """Count the packs, of one holding or of all, of which the store has no copy in any state."""
    if holding_id is None:
        held = totals.read(tx)
        return held[totals.PACKS].number - held.of(store, "good", *BAD_STATES).number
    uncopied = packs.c.holding_id == holding_id, _IS_KEPT, ~_has_copy(store)
    return tx.execute(select(func.count()).select_from(packs).where(*uncopied)).scalar_one()


def _first_lacking(tx: Connection, store: str) -> int | None:
    """Return a number below which every pack has a good copy in the store, or None if all packs have one.

    The totals say how many packs lack a copy, and most of those are new, so the search starts from the end.
    """
    held, uncopied = totals.read(tx), count_uncopied(tx, store, None)
    if uncopied > _BACKLOG:
        return 0
    newest = select(packs.c.number).where(_IS_KEPT, ~_has_copy(store)).order_by(packs.c.number.desc())
    found = list(tx.scalars(newest.limit(uncopied))) if uncopied > 0 else []
    for state in (bad_state for bad_state in BAD_STATES if held[store, bad_state].number):
        bad = select(copies.c.pack).where(copies.c.state == state, copies.c.store == store)
        found += tx.scalars(bad.order_by(copies.c.pack).limit(1))
    return min(found, default=None)


def last_covered_record(tx: Connection, store: str, after: int) -> int | None:
    """Return the last record that the store can take without naming a pack that it lacks. None means all.

    The store has the records up to `after`. If it lacks a pack that has replaced another, it can take no
    more, because they may retire the older pack.
    """
    if (first := _first_lacking(tx, store)) is None:
        return None
    lacking = select(func.min(packs.c.number)).where(packs.c.number >= first, _is_lacking(store))
    if tx.scalar(lacking.where(_IS_SUCCESSOR)):
        return 0
    if not (number := tx.scalar(lacking)):
        return None
    # It will never get a pack that has been retired, and the record that says so may be a later one.
    retired = tx.scalar(select(func.min(packs.c.number)).where(packs.c.number > after, ~_IS_KEPT))
    return int(min(number, retired or number)) - 1


def lacking_successors(tx: Connection, store: str, after: int) -> list[StoredPack]:
    return _select(tx, packs.c.number > after, _IS_SUCCESSOR, _is_lacking(store))


def with_copy_in(tx: Connection, store: str, states: Collection[str], after: int) -> list[StoredPack]:
    """Return a page of the packs whose copy in this store is in one of these states."""
    return _select(tx, packs.c.number > after, _has_copy(store, copies.c.state.in_(states)))


def all_after(tx: Connection, after: int) -> list[StoredPack]:
    """Return a page of all packs, including retired ones."""
    return _select(tx, packs.c.number > after)


def listed_ids(tx: Connection) -> Iterable[str]:
    """Return the ids of the packs whose entries the catalog has."""
    return tx.scalars(select(packs.c.id).where(~packs.c.is_unlisted))


def with_copies(tx: Connection, states: Collection[str], after: int) -> list[StoredPack]:
    """Return a page of the packs that have a copy in one of these states."""
    having = select(copies.c.pack).where(copies.c.state.in_(states), copies.c.pack > after)
    return _select(tx, packs.c.number.in_(having))


def lacking(tx: Connection, numbers: Iterable[int], store: str) -> list[StoredPack]:
    """Return those of the packs that must still be copied to the store."""
    pages = (_select(tx, packs.c.number.in_(batch), _is_lacking(store)) for batch in batched(numbers, 500))
    return [stored for page in pages for stored in page]


def are_all_in(tx: Connection, holding_id: int, store: str, last_record: int) -> bool:
    """Return whether the store has a good copy and the record of each pack of the holding."""
    is_lacking = ~_has_copy(store, copies.c.state == "good") | (packs.c.number > last_record)
    return not tx.scalar(select(exists().where(packs.c.holding_id == holding_id, _IS_KEPT, is_lacking)))


def has_loose_copy(tx: Connection, pack_id: str, store: str) -> bool:
    """Return whether the store has a copy of the pack under its own key, and not in a bundle."""
    is_there = _has_copy(store, copies.c.state != "missing") & ~_is_bundled(store)
    return bool(_select(tx, packs.c.id == pack_id, is_there))


def numbers_of(tx: Connection, pack_ids: Iterable[str]) -> dict[str, int]:
    pages = (_select(tx, packs.c.id.in_(batch)) for batch in batched(pack_ids, 500))
    return {stored.pack.id: stored.number for page in pages for stored in page}


def _is_lacking(store: str) -> ColumnElement[bool]:
    is_on_its_way = _is_bundled(store) & ~_has_copy(store)
    # A pack that is beyond repair is copied as it is, once.
    is_present = copies.c.state != "missing"
    is_anywhere = exists().where(copies.c.pack == packs.c.number, is_present)
    is_wanted = ~_IS_LOST | (is_anywhere & ~_has_copy(store, is_present))
    return ~_has_copy(store, copies.c.state == "good") & ~is_on_its_way & _IS_KEPT & is_wanted


def _is_bundled(store: str) -> ColumnElement[bool]:
    return exists().where(bundled.c.pack == packs.c.number, bundled.c.store == store)


def _has_copy(store: str, *conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    return exists().where(copies.c.pack == packs.c.number, copies.c.store == store, *conditions)


def _select(tx: Connection, *conditions: ColumnElement[bool]) -> list[StoredPack]:
    return list(map(_stored, tx.execute(_PACKS.where(*conditions).order_by(packs.c.number).limit(500))))


def _stored(row: Sequence[Any]) -> StoredPack:
    return StoredPack(row[0], row[1], Pack(*row[2:]))


def copies_of(tx: Connection, number: int) -> list[Copy]:
    found = []
    for store, state, _ in _COPIES.rows(tx, number=number):
        damaged = () if state == "good" else _DAMAGE.rows(tx, number=number, store=store)
        found.append(Copy(store, state, frozenset(row.position for row in damaged)))
    return found


def copy_in(tx: Connection, number: int, store: str) -> Copy | None:
    return next((copy for copy in copies_of(tx, number) if copy.store == store), None)


def parity_of(tx: Connection, number: int, store: str) -> str | None:
    """Return "good" or "damaged", or None if the copy has never had parity."""
    return next((row.parity for row in _COPIES.rows(tx, number=number) if row.store == store), None)


def protected_in(tx: Connection, store: str, among: Among = None) -> totals.Total:
    """Count the store's good copies that have intact parity."""
    query = select(func.count(), func.sum(packs.c.size)).join_from(
        copies, packs, copies.c.pack == packs.c.number
    )
    is_protected = copies.c.store == store, copies.c.state == "good", copies.c.parity == "good"
    number, size = tx.execute(query.where(*is_protected, *only(packs.c.holding_id, among))).one()
    return totals.Total(number, int(size or 0))


def loss_of(tx: Connection, number: int) -> int | None:
    """Return how many files the pack has lost, or None unless it is beyond repair."""
    files: int | None = _LOSS.scalar(tx, number=number)
    return files


def beyond_repair(tx: Connection, holding_id: int | None = None) -> tuple[int, int]:
    """Return how many packs are beyond repair, and how many files they have lost."""
    query = select(func.count(), func.sum(losses.c.files)).join_from(
        losses, packs, losses.c.pack == packs.c.number
    )
    number, files = tx.execute(query.where(packs.c.holding_id == holding_id) if holding_id else query).one()
    return number, int(files or 0)


def lost_files(tx: Connection) -> int:
    return int(tx.scalar(select(func.sum(losses.c.files))) or 0)


def any_in(tx: Connection, store: str) -> bool:
    return bool(tx.scalar(select(exists().where(copies.c.store == store))))


def any_to_repair(tx: Connection, stores: Collection[str]) -> bool:
    is_bad = copies.c.state.in_(BAD_STATES) & copies.c.store.in_(stores)
    if tx.scalar(select(exists().where(is_bad, ~exists().where(losses.c.pack == copies.c.pack)))):
        return True
    return any(is_worth_repair(tx, number, stores) for number in tx.scalars(select(losses.c.pack)).all())


def is_worth_repair(tx: Connection, number: int, stores: Collection[str]) -> bool:
    """Return False if the pack is beyond repair, and each of its copies has all the files that are left."""
    found = copies_of(tx, number)
    return loss_of(tx, number) is None or any(
        could_gain(found, copy.store) for copy in found if copy.store in stores
    )


def holdings_with_damage(tx: Connection, among: Among = None) -> list[int]:
    query = select(packs.c.holding_id).join(copies, copies.c.pack == packs.c.number)
    return list(
        tx.scalars(
            query.where(copies.c.state.in_(BAD_STATES), *only(packs.c.holding_id, among))
            .distinct()
            .order_by(packs.c.holding_id)
        )
    )


def number_of(tx: Connection, pack_id: str) -> int:
    return int(tx.execute(select(packs.c.number).where(packs.c.id == pack_id)).scalar_one())
