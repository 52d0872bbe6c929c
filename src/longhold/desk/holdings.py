"""Look at holdings and their entries, and change their labels and tags."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from longhold.care import labels
from longhold.catalog import Transaction, deleted_since, entries, finding, holdings
from longhold.catalog.holdings import Wanted
from longhold.catalog.scope import Scope
from longhold.desk.visit import Visit
from longhold.errors import Forbidden, NotFound
from longhold.model import Door, Entry, Holding, Job, Version
from longhold.names import is_text, show
from longhold.nearline.exact_names import as_meant
from longhold.trees.globs import Glob

# A holding's id, and a place in it or its end; or a `finding.Mark`.
Bookmark = tuple[int, entries.Place | None]
_Looks = Iterator[tuple[Holding, Entry | None, Bookmark]]
# One request looks at so many entries.
MAX_LOOKED_AT = 100_000

_COST_OF_A_HOLDING = 100


class Edit(NamedTuple):
    holding_id: int
    label: str | None
    tags: Mapping[str, str]
    untag: Collection[str]


def listed(
    visit: Visit,
    wanted: Wanted,
    *,
    owner: str | None = None,
    group: str | None = None,
    after: int | None = None,
    backwards: bool = False,
) -> Iterator[Holding]:
    """In the order in which they were made."""
    scope = _scope(visit, wanted, owner, group)
    return labels.holdings_by_age(visit.catalog, wanted, scope, after, backwards) if scope else iter(())


def by_label(
    visit: Visit, wanted: Wanted, *, owner: str | None, group: str | None, after: tuple[str, str] | None
) -> Iterator[Holding]:
    scope = _scope(visit, wanted, owner, group)
    return labels.all_holdings(visit.catalog, wanted, scope, after) if scope else iter(())


def _scope(visit: Visit, wanted: Wanted, owner: str | None, group: str | None) -> Scope | None:
    """None if nothing could have these names."""
    labels.check_tags(wanted.tags)
    visit.parts.check_readable()
    texts = (wanted.label, wanted.label_part, owner, group, wanted.prefix.strip() or None)
    if all(text is None or is_text(text) for text in texts):
        return visit.who.scope._replace(owner=owner, group=group)
    return None


def named(visit: Visit, label: str, owner: str | None, is_asset: bool) -> Holding:
    visit.parts.check_readable()
    with visit.catalog.reading() as tx:
        if is_asset:
            return labels.find_asset(tx, label, visit.who.scope)
        return labels.find_holding(tx, owner or visit.who.name, label, visit.who.scope)


def get(visit: Visit, holding_id: int, door: Door | None = None) -> Holding:
    visit.parts.check_readable()
    with visit.catalog.reading() as tx:
        return _readable(visit, tx, holding_id, door)


def of_job(visit: Visit, job: Job) -> Holding | None:
    with visit.catalog.reading() as tx:
        holding = holdings.find(tx, job.holding) if job.holding else None
    return holding if holding and visit.who.may_read(holding) else None


def with_reference(visit: Visit, reference: str) -> list[Holding]:
    with visit.catalog.reading() as tx:
        return list(filter(visit.who.may_read, holdings.with_reference(tx, reference)))


def require_change(visit: Visit, holding: Holding) -> None:
    if not visit.who.may_change(holding):
        who = f"its owner, {holding.owner}, and the managers of the group '{holding.group}'"
        raise Forbidden(f"only {who} may change '{holding.label}'")


def version(visit: Visit, holding: Holding, number: int | None) -> Version:
    with visit.catalog.reading() as tx:
        return labels.find_version(tx, holding, number)


def last_deletion(visit: Visit, holding_id: int) -> int:
    with visit.catalog.reading() as tx:
        return deleted_since.last_deletion(tx, holding_id)


def versions(visit: Visit, holding: Holding, after: int = 0) -> Iterator[Version]:
    return labels.all_versions(visit.catalog, holding, after)


def beneath(
    visit: Visit, holding: Holding, number: int | None, directory: bytes, after: entries.Place | None = None
) -> Iterator[Entry]:
    """A `number` of None stands for every version."""
    return entries.beneath(visit.catalog.reading, holding.id, number, directory, after=after)


def children(
    visit: Visit, holding: Holding, number: int, directory: bytes, after: bytes, limit: int
) -> list[Entry]:
    with visit.catalog.reading() as tx:
        return entries.children(tx, holding.id, number, directory, after, limit)


def find(
    visit: Visit, wanted: Wanted, glob: Glob, all_versions: bool, start: Bookmark, limit: int
) -> tuple[list[tuple[Holding, Entry]], Bookmark | None]:
    """The matches, and where to go on. There may be few or none, and still more to look at."""
    found, effort = [], 0
    if scope := _scope(visit, wanted, None, None):
        glob = as_meant(visit.catalog, glob, scope, wanted, all_versions)
    is_indexed = glob.clue.is_flat or (glob.clue.narrows and wanted.label is None)
    for holding, entry, mark in (_by_index if is_indexed else _in_turn)(
        visit, wanted, glob, all_versions, *start
    ):
        effort += 1 if entry else _COST_OF_A_HOLDING
        if entry and glob.matches(entry.path):
            found.append((holding, entry))
        if len(found) == limit or effort >= MAX_LOOKED_AT:
            return found, mark
    return found, None


def _by_index(
    visit: Visit, wanted: Wanted, glob: Glob, all_versions: bool, first: int, place: entries.Place | None
) -> _Looks:
    labels.check_tags(wanted.tags)
    visit.parts.check_readable()
    if wanted.label is None or is_text(wanted.label):
        after = place and (first, place)
        yield from finding.candidates(
            visit.catalog.reading, glob.clue, visit.who.scope, wanted, all_versions, after
        )


def _in_turn(
    visit: Visit, wanted: Wanted, glob: Glob, all_versions: bool, first: int, place: entries.Place | None
) -> _Looks:
    """From behind that place in the `first` holding. None marks the end of each."""
    for holding in listed(visit, wanted, after=first - 1 if place else first):
        after = place if holding.id == first else None
        for entry in beneath(visit, holding, None if all_versions else entries.NEWEST, glob.directory, after):
            yield holding, entry, (holding.id, entries.place_of(entry))
        yield holding, None, (holding.id, None)


def near(visit: Visit, holding_ids: list[int], path: bytes) -> list[int]:
    """At least those that have anything at or under the path."""
    with visit.catalog.reading() as tx:
        return entries.holdings_near(tx, holding_ids, [path])


def entry(visit: Visit, holding: Holding, number: int | None, path: bytes) -> Entry:
    with visit.catalog.reading() as tx:
        shown = labels.find_version(tx, holding, number).number
        if found := entries.lookup(tx, holding.id, shown, [path]).get(path):
            return found
    raise NotFound(f"version {shown} of '{holding.label}' has nothing at {show(path)}")


def edit(visit: Visit, edits: list[Edit]) -> list[tuple[Holding, Holding]]:
    """All of them, or none. Returns each holding as it was and as it is."""
    for one in edits:
        require_change(visit, get(visit, one.holding_id))

    def apply(tx: Transaction, one: Edit) -> tuple[Holding, Holding]:
        before = _readable(visit, tx, one.holding_id, None)
        labels.edit_holding(tx, visit.who.actor, before, one.label, one.tags, one.untag)
        return before, holdings.by_id(tx, before.id)

    return visit.record(lambda tx: [apply(tx, one) for one in edits])


def _readable(visit: Visit, tx: Transaction, holding_id: int, door: Door | None) -> Holding:
    holding = holdings.find(tx, holding_id)
    if holding and visit.who.may_read(holding) and door in (None, holding.door):
        return holding
    raise NotFound(f"there is no {'asset' if door == 'deposit' else 'holding'} {holding_id}")
