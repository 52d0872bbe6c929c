"""Put, get and compare files on the server's own file system.

These operations only queue jobs. A worker looks at the paths later, with the rights of the caller's account.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Annotated

import msgspec
from msgspec import Meta

from longhold.errors import LongholdError, NotFound, TooLarge, UsageError
from longhold.fs.paths import common_path
from longhold.fs.walk import Excludes
from longhold.model import Finding, Holding, Job
from longhold.nearline.get_target import Placement
from longhold.nearline.messages import MAX_PATH_LENGTH, MAX_PATHS
from longhold.privilege.access import Requester
from longhold.service import read_log
from longhold.service.context import RequestContext, scope_of
from longhold.service.lazy import catalog, lifecycle, nearline
from longhold.service.operation import MAX_LIST_BODY, HoldingId, Request, VersionNumber, operation
from longhold.util.iterate import batched
from longhold.util.names import as_text, check_tags, check_text, is_text, show

if TYPE_CHECKING:
    from longhold.catalog import Transaction
    from longhold.catalog.audit import Read

MAX_PATTERNS = 250
MAX_GET_BYTES = 24 * 2**20  # A get's paths are saved as one value, for which MySQL needs twice the room.
_PATHS_IN_A_PAGE = 400

PathsOrAll = Annotated[list[bytes], Meta(description="Paths and shell patterns. The default is all files.")]
_Excludes = Annotated[list[bytes], Meta(description="Shell patterns for the files and folders to leave out.")]


class Put(Request):
    paths: Annotated[
        list[bytes],
        Meta(description="Absolute paths on the server's file system.", examples=[["/data/photos"]]),
    ]
    label: Annotated[
        str | None,
        Meta(description="One of your own holdings, or a new one. The default is the path's name."),
    ] = None
    holding: HoldingId | None = None
    group: Annotated[
        str | None,
        Meta(description="The group of a new holding. It is required if your account is in several groups."),
    ] = None
    tags: Annotated[dict[str, str], Meta(description="The tags to set on the holding.")] = {}
    exclude: _Excludes = []
    snapshot: Annotated[
        bool, Meta(description="Leave files that are no longer on disk out of the new version.")
    ] = False
    verify: Annotated[bool, Meta(description="Read the stored bytes back before the job is done.")] = False
    rehash: Annotated[bool, Meta(description="Read every file, even if its size and times are the same.")] = (
        False
    )
    note: Annotated[str | None, Meta(description="A note for the new version.")] = None
    moved_from: Annotated[
        bytes | None, Meta(description="The path at which the holding has this folder, if it has moved.")
    ] = None
    keep_both: Annotated[
        bool, Meta(description="Add the folder even if it looks like one that the holding has elsewhere.")
    ] = False
    ignore_rules: Annotated[
        list[str], Meta(description="Lines as in a .longholdignore file at the top of each folder.")
    ] = []
    ignore_files: Annotated[bool, Meta(description="Obey the .longholdignore files in the folders.")] = True
    owner: Annotated[
        str | None,
        Meta(
            description="Whose holding the label means. It is required if you have no holding with the label "
            "but a colleague has one: name the colleague to add to that holding, or yourself for a new one."
        ),
    ] = None


@operation("use", "POST /puts", effect="job", max_body=MAX_LIST_BODY)
def put(context: RequestContext, request: Put) -> Job:
    """Archive files and folders that are on the server's file system.

    They must be inside a folder of the setting files.roots, and are read with your system user's rights.
    """
    return queue_put(context, request)


def queue_put(
    context: RequestContext,
    request: Put,
    warnings: Sequence[Finding] = (),
    others: Iterable[Holding] = (),
    upload: tuple[str, int] | None = None,
) -> Job:
    """Check a put and queue its job.

    NLDS's protocol passes `others`. The put stores a file again if one of those holdings has a newer file at
    the same path, even if the file is unchanged in the put's own holding.
    """
    if request.holding and request.label is not None:
        raise UsageError("give a label or a holding, not both")
    if request.holding and request.owner is not None:
        raise UsageError("give an owner or a holding, not both")
    check_paths(request.paths)
    if request.holding:
        label = context.holding(request.holding).label
    else:
        label = (
            default_label(
                context, request.owner, [request.moved_from] if request.moved_from else request.paths
            )
            if request.label is None
            else request.label
        )
    if request.holding:
        holding: Holding | None = context.holding(request.holding)
    else:
        holding = holding_for_put(context, label, request.owner, request.group)
    group = check_put(context, holding, request.group, request.tags)
    job_request = nearline.put.PutRequest(
        label,
        holding.owner if holding else context.who.name,
        group,
        b"",
        request.tags,
        request.verify,
        requester_of(context),
        holding.uid if holding else None,
        context.submission.idempotency_key,
        list(warnings),
        [other.id for other in others if other.id != holding.id] if holding else [],
        insists_on_group=True,
        upload=upload,
        excludes=_checked_excludes(request.exclude),
        ignore_rules=request.ignore_rules,
        ignore_files=request.ignore_files,
        snapshot=request.snapshot,
        rehash=request.rehash,
        note=request.note,
        moved_from=request.moved_from,
        keep_both=request.keep_both,
    )
    job_request.check()

    def add(tx: "Transaction") -> int:
        job_id = context.app.queue.add(tx, "put", context.who.name, label, job_request, True)
        _add_paths(tx, job_id, request.paths)
        return job_id

    return context.add_job(add, label, group, holding)


def check_put(
    context: RequestContext, holding: Holding | None, group: str | None, tags: dict[str, str]
) -> str:
    """Raise unless the caller may put into this holding, or into a new one. Return the holding's group."""
    if holding:
        context.require_change(holding)
        nearline.put.require_accepts_put(holding, group)
    group = holding.group if holding else context.group_for(group)
    check_tags({**(holding.tags if holding else {}), **tags})
    return group


def own_holding(context: RequestContext, label: str) -> Holding | None:
    check_text("label", label)
    context.app.check_readable()
    with context.catalog.reading() as tx:
        return catalog.holdings.owned(tx, context.who.name, label)


def holding_for_put(
    context: RequestContext, label: str, owner: str | None, group: str | None = None
) -> Holding | None:
    """Return the holding to which a put adds, or None if the put makes a new holding in `group`.

    If only a colleague has a holding with the label, the caller must choose by naming an `owner`.
    """
    own = own_holding(context, label)
    with context.catalog.reading() as tx:
        if owner is not None and owner != context.who.name:
            check_text("owner", owner)
            holding = catalog.holdings.owned(tx, owner, label)
            if not holding or not context.may_read(tx, holding):
                raise NotFound(f"{owner} has no holding '{label}'")
            context.require_change(holding)
            return holding
        if owner is None and not own:
            # An admin sees every holding, but is a colleague only in their own groups and the put's group.
            scope = scope_of(context.who)
            if group and context.who.is_admin and is_text(group):
                scope = scope._replace(groups=(*scope.groups, group))
            lifecycle.labels.refuse_second_holding(tx, label, scope)
    return own


def default_label(context: RequestContext, owner: str | None, paths: Sequence[bytes]) -> str:
    if owner not in (None, context.who.name):
        raise UsageError("a put into another user's holding must name that holding (`--label NAME`)")
    source = reduce(common_path, (path.rstrip(b"/") or b"/" for path in paths))
    return lifecycle.labels.default_label(context.catalog, context.who.name, source)


class Get(Request):
    holding: HoldingId
    target: Annotated[
        bytes,
        Meta(
            description="A folder on the server. It is created if it does not exist.", examples=["/data/out"]
        ),
    ]
    paths: PathsOrAll = []
    version: VersionNumber = None
    full_paths: Annotated[
        bool, Meta(description="Recreate the full original paths inside the target folder.")
    ] = False
    overwrite: Annotated[bool, Meta(description="Replace files that differ from the archived ones.")] = False


@operation("use", "POST /gets", effect="job", max_body=MAX_LIST_BODY)
def get(context: RequestContext, request: Get) -> Job:
    """Restore files, laid out as `cp -r` would lay them out. They belong to your system user."""
    holding = context.holding(request.holding)
    check_paths([request.target])
    if request.paths:
        check_selection(request.paths)
    version = context.version(holding, request.version)
    base = b"/" if request.full_paths else version.base
    job_request = nearline.get.GetRequest(
        nearline.get.Choice(holding.id, version.number, request.paths),
        Placement(request.target.rstrip(b"/") or b"/", base, request.overwrite),
        requester_of(context),
        context.app.warnings_for_readers(),
    )

    def line_for(tx: "Transaction", job_id: int) -> "Read":
        return read_log.selection(tx, f"get job {job_id}", holding, version, request.paths)

    return read_log.start_reading_job(context, "get", job_request, holding, line_for)


def get_newest(
    context: RequestContext,
    among: Sequence[Holding],
    paths: Sequence[bytes],
    target: bytes,
    *,
    group: str | None,
    are_regexes: bool,
) -> Job:
    """Restore the newest entry that any of the holdings has at each path. Nothing is overwritten."""
    from longhold.fs.patterns import Regex

    check_paths([target])
    check_selection(paths)
    if are_regexes:
        _check_count(paths, MAX_PATTERNS, "patterns")
        for pattern in paths:
            Regex(as_text(pattern))
    job_request = nearline.get.GetRequest(
        nearline.sources.Search(
            [holding.id for holding in among], list(paths), are_regexes, context.who.actor
        ),
        Placement(target, b"/", False),
        requester_of(context),
        context.app.warnings_for_readers(),
    )
    only = among[0] if len(among) == 1 else None
    label = only.label if only else None
    return context.add_job(
        lambda tx: context.app.queue.add(tx, "get", context.who.name, label, job_request, True),
        "",
        None if any(holding.is_embargoed for holding in among) else group,
        only,
    )


class Diff(Request):
    holding: HoldingId
    path: Annotated[
        bytes, Meta(description="The absolute path of a file or folder on the server's file system.")
    ]
    version: VersionNumber = None
    exclude: _Excludes = []
    read_back: Annotated[bool, Meta(description="Read the archive's copies too.")] = True


@operation("use", "POST /diffs", effect="job", max_body=MAX_LIST_BODY)
def diff(context: RequestContext, request: Diff) -> Job:
    """Ask whether a path may be deleted. It may if the job ends as `done`; the findings are the differences.

    Whatever `exclude` matches is not compared, and would be lost with the path.
    """
    holding = context.holding(request.holding)
    check_paths([request.path])
    job_request = nearline.diff_job.DiffRequest(
        holding.id,
        context.version(holding, request.version).number,
        request.path,
        _checked_excludes(request.exclude),
        request.read_back,
        requester_of(context),
        context.who.name,
        context.who.may_change(holding),
    )
    return context.start_job("diff", job_request, holding)


def add_refused_job(
    context: RequestContext,
    kind: str,
    label: str | None,
    group: str,
    paths: Sequence[bytes],
    error: LongholdError,
) -> Job:
    """Record a refusal as a failed job, for a client that looks for every outcome among its jobs."""

    def add(tx: "Transaction") -> int:
        job_id = catalog.jobs.add(
            tx, kind, context.who.name, label if is_text(label or "") else None, b"", ""
        )
        _add_paths(tx, job_id, paths)
        catalog.jobs.end(tx, job_id, "failed", error)
        return job_id

    return context.add_job(add, show(label or ""), group)


def requester_of(context: RequestContext) -> Requester:
    return Requester(system_user=context.who.account.system_user)


def check_paths(paths: Sequence[bytes], are_absolute: bool = True) -> None:
    if not paths:
        raise UsageError("no path was given")
    _check_count(paths, MAX_PATHS, "paths")
    for path in paths:
        if len(path) > MAX_PATH_LENGTH:
            raise TooLarge(f"a path has {len(path):,} bytes; the limit is {MAX_PATH_LENGTH:,}")
        if not path or 0 in path or (are_absolute and not path.startswith(b"/")):
            raise UsageError(f"'{show(path[:300])}' is not {'an absolute' if are_absolute else 'a'} path")


def check_selection(paths: Sequence[bytes]) -> None:
    """Check the paths and patterns that select entries of a holding."""
    check_paths(paths, are_absolute=False)
    if (size := sum(map(len, paths))) > MAX_GET_BYTES:
        raise TooLarge(f"the paths have {size:,} bytes; the limit for one get is {MAX_GET_BYTES:,}")


def _add_paths(tx: "Transaction", job_id: int, paths: Sequence[bytes]) -> None:
    catalog.jobs.add_pages(tx, job_id, map(msgspec.msgpack.encode, batched(paths, _PATHS_IN_A_PAGE)))


def _checked_excludes(patterns: list[bytes]) -> list[bytes]:
    _check_count(patterns, MAX_PATTERNS, "patterns")
    for pattern in patterns:
        if 0 in pattern or pattern.startswith((b"./", b"../")):
            raise UsageError(
                f"'{show(pattern[:300])}' is relative to a working folder, which the server does not have"
            )
    Excludes(patterns)
    return patterns


def _check_count(given: Sequence[bytes], limit: int, what: str) -> None:
    if len(given) > limit:
        raise TooLarge(f"there are {len(given):,} {what}; the limit for one request is {limit:,}")
