"""Read holdings, entries and jobs, limited to what the caller may see.

The operations use these functions. So do the web pages and the NLDS protocol, which need finer filters.
"""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

from longhold.catalog import entries, entry_search, grants, holdings, jobs, tickets
from longhold.catalog.holdings import HoldingFilter
from longhold.catalog.jobs import JobFilter
from longhold.catalog.scope import EVERYTHING, Scope
from longhold.errors import NotFound
from longhold.fs.patterns import Glob
from longhold.lifecycle import labels
from longhold.model import FAILED_STATES, Entry, Holding, Job, Match
from longhold.nearline.exact_names import literal_if_exists
from longhold.service.context import RequestContext, scope_of
from longhold.service.operation import Paged
from longhold.util.names import check_tags, is_text, show

# Where a search goes on: a holding's id, and an entry's place in it or None for its end.
Bookmark = tuple[int, entries.Place | None]
_Candidates = Iterator[tuple[Holding, Entry | None, Bookmark]]

MAX_LOOKED_AT = 100_000  # A page of a search ends after this many entries, whether or not they match.
_COST_OF_A_HOLDING = 100  # Opening a holding takes as long as looking at this many entries.
_JOBS_AT_ONCE = 100


def holdings_by_age(
    context: RequestContext,
    wanted: HoldingFilter,
    *,
    owner: str | None = None,
    group: str | None = None,
    after: int | None = None,
    backwards: bool = False,
) -> Iterator[Holding]:
    scope = _scope(context, wanted, owner, group)
    return labels.holdings_by_age(context.catalog, wanted, scope, after, backwards) if scope else iter(())


def shared_holdings(context: RequestContext, wanted: HoldingFilter, backwards: bool) -> Iterator[Holding]:
    """Yield by age the holdings that have a grant to the caller or to one of the caller's groups."""
    if not _scope(context, wanted, None, None):
        return iter(())
    scope = scope_of(context.who)._replace(only_shared=True)
    return labels.holdings_by_age(context.catalog, wanted, scope, None, backwards)


def is_shared(context: RequestContext, holding: Holding) -> bool:
    with context.catalog.reading() as tx:
        return grants.is_shared(tx, holding.id, scope_of(context.who))


def holdings_by_label(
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
    """Return None if no holding could have these names."""
    check_tags(wanted.tags)
    context.app.check_readable()
    texts = (wanted.label, wanted.label_part, wanted.text, owner, group, wanted.prefix.strip() or None)
    if all(text is None or is_text(text) for text in texts):
        return context.scope._replace(owner=owner, group=group)
    return None


def holding_of_job(context: RequestContext, job: Job) -> Holding | None:
    with context.catalog.reading() as tx:
        holding = holdings.find(tx, job.holding) if job.holding else None
        return holding if holding and context.may_read(tx, holding) else None


def holdings_with_reference(context: RequestContext, reference: str) -> list[Holding]:
    with context.catalog.reading() as tx:
        return [found for found in holdings.with_reference(tx, reference) if context.may_read(tx, found)]


def holdings_that_may_have(context: RequestContext, holding_ids: list[int], path: bytes) -> list[int]:
    """Return the holdings that have an entry at or under the path. The result may include others."""
    with context.catalog.reading() as tx:
        return entries.holdings_that_may_have(tx, holding_ids, [path])


def entry(context: RequestContext, holding: Holding, number: int | None, path: bytes) -> Entry:
    with context.catalog.reading() as tx:
        shown = labels.find_version(tx, holding, number).number
        if found := entries.lookup(tx, holding.id, shown, [path]).get(path):
            return found
    raise NotFound(f"version {shown} of '{holding.label}' has no file or folder {show(path)}")


def beneath(
    context: RequestContext,
    holding: Holding,
    number: int | None,
    directory: bytes,
    after: entries.Place | None = None,
) -> Iterator[Entry]:
    """Yield the entries under the directory. A `number` of None stands for every version."""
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
    *,
    owner: str | None = None,
    all_versions: bool = False,
    after: Bookmark | None = None,
    accepts: Callable[[Entry], bool] = lambda entry: True,
) -> Paged[Match]:
    if not (scope := _scope(context, wanted, owner, None)):
        return Paged(())
    glob = literal_if_exists(context.catalog, glob, scope, wanted, all_versions)
    first, place = after or (0, None)

    def in_each_holding() -> _Candidates:
        number = None if all_versions else entries.NEWEST
        for holding in labels.holdings_by_age(context.catalog, wanted, scope, first - 1 if place else first):
            for found in beneath(
                context, holding, number, glob.directory, place if holding.id == first else None
            ):
                yield holding, found, (holding.id, entries.place_of(found))
            yield holding, None, (holding.id, None)

    def matches(candidates: _Candidates) -> Iterator[tuple[Bookmark, Match | None]]:
        effort = 0
        for holding, found, bookmark in candidates:
            if found and accepts(found) and glob.matches(found.path):
                yield bookmark, Match(holding, found)
            if (effort := effort + (1 if found else _COST_OF_A_HOLDING)) >= MAX_LOOKED_AT:
                effort = 0
                yield bookmark, None

    if glob.hint.is_flat or (glob.hint.narrows and wanted.label is None):
        start = place and (first, place)
        return Paged(
            matches(
                entry_search.candidates(
                    context.catalog.reading, glob.hint, scope, wanted, all_versions, start
                )
            )
        )
    return Paged(matches(in_each_holding()))


def jobs_by_age(
    context: RequestContext,
    wanted: JobFilter,
    *,
    owner: str | None = None,
    group: str | None = None,
    after: int | None = None,
    backwards: bool = True,
) -> Iterator[Job]:
    scope = context.scope._replace(owner=owner, group=group)
    texts = wanted.label, wanted.name, wanted.reference, wanted.text, owner, group
    if not all(text is None or is_text(text) for text in texts):
        return iter(())
    return _jobs_within(context, scope, wanted, after, backwards)


def jobs_of_everybody(context: RequestContext, wanted: JobFilter) -> Iterator[Job]:
    """Yield jobs that the caller may not be allowed to see. They must not be shown."""
    return _jobs_within(context, EVERYTHING, wanted, None, True)


def _jobs_within(
    context: RequestContext, scope: Scope, wanted: JobFilter, after: int | None, backwards: bool
) -> Iterator[Job]:
    return context.catalog.paged(
        lambda tx, last: jobs.within(tx, scope, wanted, last, _JOBS_AT_ONCE, backwards),
        after,
        attrgetter("id"),
        _JOBS_AT_ONCE,
    )


def file_names(context: RequestContext, readable: Iterable[Job]) -> dict[int, bytes]:
    """Return the file name of each job that is a ticket, by the job's id."""
    with context.catalog.reading() as tx:
        return tickets.file_names(tx, [job.id for job in readable])


def recent_failures(context: RequestContext, number: int) -> list[Job]:
    """Return the failed jobs of all groups. Those that the caller may not read have no names or messages."""
    with context.catalog.reading() as tx:
        found = [
            job
            for state in FAILED_STATES
            for job in jobs.within(tx, EVERYTHING, JobFilter(state=state), None, number, True)
        ]
        return [
            job if context.who.meets("use") and context.may_see_job(tx, job.id) else _anonymous(job)
            for job in sorted(found, key=lambda job: job.ended or job.created, reverse=True)[:number]
        ]


def _anonymous(job: Job) -> Job:
    return Job(
        job.id, job.kind, job.state, "", None, None, job.created, job.updated, job.ended, None, job.error_code
    )
