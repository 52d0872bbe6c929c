"""Look at holdings and their entries, and change their labels and tags."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from longhold.catalog import Transaction, deletions, entries, entry_search, holdings
from longhold.catalog.holdings import HoldingFilter
from longhold.catalog.scope import Scope
from longhold.desk.visit import RequestContext
from longhold.errors import Forbidden, NotFound
from longhold.fs.globs import Glob
from longhold.lifecycle import labels
from longhold.model import Door, Entry, Holding, Job, Version
from longhold.nearline.exact_names import as_meant
from longhold.util import names
from longhold.util.names import is_text, show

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
    context: RequestContext,
    wanted: HoldingFilter,
    *,
    owner: str | None = None,
    group: str | None = None,
    after: int | None = None,
    backwards: bool = False,
) -> Iterator[Holding]:
    """In the order in which they were made."""
    scope = _scope(context, wanted, owner, group)
    return labels.holdings_by_age(context.catalog, wanted, scope, after, backwards) if scope else iter(())


def by_label(
    context: RequestContext,
    wanted: HoldingFilter,
    *,
    owner: str | None,
    group: str | None,
    after: tuple[str, str] | None,
) -> Iterator[Holding]:
    scope = _scope(context, wanted, owner, group)
    return labels.all_holdings(context.catalog, wanted, scope, after) if scope else iter(())


def _scope(
    context: RequestContext, wanted: HoldingFilter, owner: str | None, group: str | None
) -> Scope | None:
    """None if nothing could have these names."""
    names.check_tags(wanted.tags)
    context.app.check_readable()
    texts = (wanted.label, wanted.label_part, owner, group, wanted.prefix.strip() or None)
    if all(text is None or is_text(text) for text in texts):
        return context.who.scope._replace(owner=owner, group=group)
    return None


def named(context: RequestContext, label: str, owner: str | None, is_asset: bool) -> Holding:
    context.app.check_readable()
    with context.catalog.reading() as tx:
        if is_asset:
            return labels.find_asset(tx, label, context.who.scope)
        return labels.find_holding(tx, owner or context.who.name, label, context.who.scope)


def get(context: RequestContext, holding_id: int, door: Door | None = None) -> Holding:
    context.app.check_readable()
    with context.catalog.reading() as tx:
        return _readable(context, tx, holding_id, door)


def of_job(context: RequestContext, job: Job) -> Holding | None:
    with context.catalog.reading() as tx:
        holding = holdings.find(tx, job.holding) if job.holding else None
    return holding if holding and context.who.may_read(holding) else None


def with_reference(context: RequestContext, reference: str) -> list[Holding]:
    with context.catalog.reading() as tx:
        return list(filter(context.who.may_read, holdings.with_reference(tx, reference)))


def require_change(context: RequestContext, holding: Holding) -> None:
    if not context.who.may_change(holding):
        who = f"its owner, {holding.owner}, and the managers of the group '{holding.group}'"
        raise Forbidden(f"only {who} may change '{holding.label}'")


def version(context: RequestContext, holding: Holding, number: int | None) -> Version:
    with context.catalog.reading() as tx:
        return labels.find_version(tx, holding, number)


def last_deletion(context: RequestContext, holding_id: int) -> int:
    with context.catalog.reading() as tx:
        return deletions.last_deletion(tx, holding_id)


def versions(context: RequestContext, holding: Holding, after: int = 0) -> Iterator[Version]:
    return labels.all_versions(context.catalog, holding, after)


def beneath(
    context: RequestContext,
    holding: Holding,
    number: int | None,
    directory: bytes,
    after: entries.Place | None = None,
) -> Iterator[Entry]:
    """A `number` of None stands for every version."""
    return entries.beneath(context.catalog.reading, holding.id, number, directory, after=after)


def children(
    context: RequestContext, holding: Holding, number: int, directory: bytes, after: bytes, limit: int
) -> list[Entry]:
    with context.catalog.reading() as tx:
        return entries.children(tx, holding.id, number, directory, after, limit)


def find(
    context: RequestContext,
    wanted: HoldingFilter,
    glob: Glob,
    all_versions: bool,
    start: Bookmark,
    limit: int,
) -> tuple[list[tuple[Holding, Entry]], Bookmark | None]:
    """The matches, and where to go on. There may be few or none, and still more to look at."""
    found, effort = [], 0
    if scope := _scope(context, wanted, None, None):
        glob = as_meant(context.catalog, glob, scope, wanted, all_versions)
    is_indexed = glob.hint.is_flat or (glob.hint.narrows and wanted.label is None)
    for holding, entry, mark in (_by_index if is_indexed else _in_turn)(
        context, wanted, glob, all_versions, *start
    ):
        effort += 1 if entry else _COST_OF_A_HOLDING
        if entry and glob.matches(entry.path):
            found.append((holding, entry))
        if len(found) == limit or effort >= MAX_LOOKED_AT:
            return found, mark
    return found, None


def _by_index(
    context: RequestContext,
    wanted: HoldingFilter,
    glob: Glob,
    all_versions: bool,
    first: int,
    place: entries.Place | None,
) -> _Looks:
    names.check_tags(wanted.tags)
    context.app.check_readable()
    if wanted.label is None or is_text(wanted.label):
        after = place and (first, place)
        yield from entry_search.candidates(
            context.catalog.reading, glob.hint, context.who.scope, wanted, all_versions, after
        )


def _in_turn(
    context: RequestContext,
    wanted: HoldingFilter,
    glob: Glob,
    all_versions: bool,
    first: int,
    place: entries.Place | None,
) -> _Looks:
    """From behind that place in the `first` holding. None marks the end of each."""
    for holding in listed(context, wanted, after=first - 1 if place else first):
        after = place if holding.id == first else None
        for entry in beneath(
            context, holding, None if all_versions else entries.NEWEST, glob.directory, after
        ):
            yield holding, entry, (holding.id, entries.place_of(entry))
        yield holding, None, (holding.id, None)


def near(context: RequestContext, holding_ids: list[int], path: bytes) -> list[int]:
    """At least those that have anything at or under the path."""
    with context.catalog.reading() as tx:
        return entries.holdings_near(tx, holding_ids, [path])


def entry(context: RequestContext, holding: Holding, number: int | None, path: bytes) -> Entry:
    with context.catalog.reading() as tx:
        shown = labels.find_version(tx, holding, number).number
        if found := entries.lookup(tx, holding.id, shown, [path]).get(path):
            return found
    raise NotFound(f"version {shown} of '{holding.label}' has nothing at {show(path)}")


def edit(context: RequestContext, edits: list[Edit]) -> list[tuple[Holding, Holding]]:
    """All of them, or none. Returns each holding as it was and as it is."""
    for one in edits:
        require_change(context, get(context, one.holding_id))

    def apply(tx: Transaction, one: Edit) -> tuple[Holding, Holding]:
        before = _readable(context, tx, one.holding_id, None)
        labels.edit_holding(tx, context.who.actor, before, one.label, one.tags, one.untag)
        return before, holdings.by_id(tx, before.id)

    return context.record(lambda tx: [apply(tx, one) for one in edits])


def _readable(context: RequestContext, tx: Transaction, holding_id: int, door: Door | None) -> Holding:
    holding = holdings.find(tx, holding_id)
    if holding and context.who.may_read(holding) and door in (None, holding.door):
        return holding
    raise NotFound(f"there is no {'asset' if door == 'deposit' else 'holding'} {holding_id}")
