"""Queue puts, gets and comparisons. Only the workers look at the paths, with the account's rights."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

import msgspec

from longhold.catalog import Transaction, holdings, jobs
from longhold.desk.holdings import require_change, version
from longhold.desk.visit import RequestContext, Submission
from longhold.errors import LongholdError, TooLarge, UsageError
from longhold.fs.regexes import Regex
from longhold.fs.roots import common_path
from longhold.fs.walk import Excludes
from longhold.lifecycle import labels
from longhold.model import Finding, Holding, Job
from longhold.nearline.diff_job import DiffRequest
from longhold.nearline.get import Choice, GetRequest
from longhold.nearline.get_target import Placement
from longhold.nearline.messages import MAX_PATH_LENGTH, MAX_PATHS
from longhold.nearline.put import PutRequest, check_takes_put
from longhold.nearline.sources import Search
from longhold.util import names
from longhold.util.iterate import batched
from longhold.util.names import as_text, check_text, is_text, show

MAX_PATTERNS = 250
_PATHS_IN_A_PAGE = 400
MAX_GET_BYTES = 24 * 2**20  # A get's paths are one value, and MySQL takes twice that much for it.


def own_holding(context: RequestContext, label: str) -> Holding | None:
    check_text("label", label)
    context.app.check_readable()
    with context.catalog.reading() as tx:
        return holdings.owned(tx, context.who.name, label)


def default_label(context: RequestContext, paths: Sequence[bytes]) -> str:
    check_paths(paths)
    source = reduce(common_path, (path.rstrip(b"/") or b"/" for path in paths))
    return labels.default_label(context.catalog, context.who.name, source)


def put(
    context: RequestContext,
    how: Submission,
    paths: Sequence[bytes],
    into: Holding | str,
    group: str | None,
    *,
    tags: Mapping[str, str],
    exclude: Sequence[bytes] = (),
    snapshot: bool = False,
    verify: bool = False,
    rehash: bool = False,
    warnings: Sequence[Finding] = (),
    rivals: Iterable[Holding] = (),
) -> Job:
    """`into` is a holding, or the label of one of the account's own, which may be new."""
    check_paths(paths)
    holding = own_holding(context, into) if isinstance(into, str) else into
    if holding:
        require_change(context, holding)
        check_takes_put(holding, group)
    label, group = (holding.label, holding.group) if holding else (str(into), context.group_for(group))
    names.check_tags({**(holding.tags if holding else {}), **tags})
    request = PutRequest(
        label,
        holding.owner if holding else context.who.name,
        group,
        b"",
        dict(tags),
        _excludes(exclude),
        snapshot,
        verify,
        context.requester,
        holding.uid if holding else None,
        how.reference,
        list(warnings),
        [one.id for one in rivals if one.id != holding.id] if holding else [],
        insists_on_group=True,
        rehash=rehash,
    )

    def add(tx: Transaction) -> int:
        job_id = context.app.queue.add(tx, "put", context.who.name, label, request, True)
        _add_paths(tx, job_id, paths)
        return job_id

    return context.submit(how, add, label, group, holding)


def get(
    context: RequestContext,
    how: Submission,
    holding: Holding,
    paths: Sequence[bytes],
    target: bytes,
    *,
    number: int | None,
    full_paths: bool,
    overwrite: bool,
) -> Job:
    check_paths([target])
    if paths:
        check_wanted(paths)
    shown = version(context, holding, number)
    placement = Placement(target.rstrip(b"/") or b"/", b"/" if full_paths else shown.base, overwrite)
    wanted, warnings = Choice(holding.id, shown.number, list(paths)), context.app.warnings_for_readers()
    return context.queue(how, "get", GetRequest(wanted, placement, context.requester, warnings), holding)


def get_newest(
    context: RequestContext,
    how: Submission,
    among: Sequence[Holding],
    paths: Sequence[bytes],
    target: bytes,
    *,
    group: str,
    are_regexes: bool,
) -> Job:
    """Of each path the newest entry, under its whole path. Nothing is overwritten."""
    check_paths([target])
    check_wanted(paths)
    if are_regexes:
        _check_count(paths, MAX_PATTERNS, "patterns")
        for pattern in paths:
            Regex(as_text(pattern))
    wanted = Search([holding.id for holding in among], list(paths), are_regexes)
    request = GetRequest(
        wanted, Placement(target, b"/", False), context.requester, context.app.warnings_for_readers()
    )
    only = among[0] if len(among) == 1 else None

    def add(tx: Transaction) -> int:
        return context.app.queue.add(tx, "get", context.who.name, only.label if only else None, request, True)

    return context.submit(how, add, "", group, only)


def diff(
    context: RequestContext,
    how: Submission,
    holding: Holding,
    path: bytes,
    *,
    number: int | None,
    exclude: Sequence[bytes],
    read_back: bool,
) -> Job:
    check_paths([path])
    shown = version(context, holding, number).number
    request = DiffRequest(
        holding.id,
        shown,
        path,
        _excludes(exclude),
        read_back,
        context.requester,
        context.who.name,
        context.who.may_change(holding),
    )
    return context.queue(how, "diff", request, holding)


def note_refusal(
    context: RequestContext,
    how: Submission,
    kind: str,
    label: str | None,
    group: str,
    paths: Sequence[bytes],
    error: LongholdError,
) -> Job:
    """A job that failed before it began, for a client that looks for every outcome among its jobs."""

    def add(tx: Transaction) -> int:
        job_id = jobs.add(tx, kind, context.who.name, label if is_text(label or "") else None, b"", "")
        _add_paths(tx, job_id, paths)
        jobs.end(tx, job_id, "failed", error)
        return job_id

    return context.submit(how, add, show(label or ""), group)


def check_paths(paths: Sequence[bytes], are_absolute: bool = True) -> None:
    if not paths:
        raise UsageError("no path was given")
    _check_count(paths, MAX_PATHS, "paths")
    for path in paths:
        if len(path) > MAX_PATH_LENGTH:
            raise TooLarge(f"a path has {len(path):,} bytes; the limit is {MAX_PATH_LENGTH:,}")
        if not path or 0 in path or (are_absolute and not path.startswith(b"/")):
            raise UsageError(f"'{show(path[:300])}' is not {'an absolute' if are_absolute else 'a'} path")


def _add_paths(tx: Transaction, job_id: int, paths: Sequence[bytes]) -> None:
    jobs.add_pages(tx, job_id, map(msgspec.msgpack.encode, batched(paths, _PATHS_IN_A_PAGE)))


def check_wanted(paths: Sequence[bytes]) -> None:
    check_paths(paths, are_absolute=False)
    if (size := sum(map(len, paths))) > MAX_GET_BYTES:
        raise TooLarge(f"the paths have {size:,} bytes; the limit for one get is {MAX_GET_BYTES:,}")


def _excludes(patterns: Sequence[bytes]) -> list[bytes]:
    _check_count(patterns, MAX_PATTERNS, "patterns")
    if wrong := next((one for one in patterns if 0 in one or one.startswith((b"./", b"../"))), None):
        raise UsageError(
            f"'{show(wrong[:300])}' is no pattern for the server, which has no working directory"
        )
    Excludes(patterns)
    return list(patterns)


def _check_count(given: Sequence[bytes], limit: int, what: str) -> None:
    if len(given) > limit:
        raise TooLarge(f"there are {len(given):,} {what}; the limit for one request is {limit:,}")
