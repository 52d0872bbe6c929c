"""Write the audit log's lines for reads of content. Each is committed before the first byte is sent.

A job gets one line. Reads without a job are grouped: a read gets no line, and needs no write transaction, if
a recent line already stands for it. Only the log itself is consulted, so all server processes agree.
"""

from collections.abc import Callable, Collection, Sequence
from datetime import timedelta
from functools import reduce
from typing import TYPE_CHECKING

from longhold.fs.paths import common_path
from longhold.model import Actor, Holding, Job, Version
from longhold.service.context import RequestContext
from longhold.service.lazy import catalog, nearline
from longhold.util.clock import now
from longhold.util.names import is_within, lineage, parent
from longhold.util.units import count

if TYPE_CHECKING:
    from longhold.catalog import Transaction
    from longhold.catalog.audit import Read

# A line stands for the same user's further reads, from the same address, for this long.
PERIOD = timedelta(hours=1)
# In one period, this many reads of one kind from one version get a line each. A person clicks on each file,
# but a program may read all of them.
LISTED_FOR_BROWSERS, LISTED_FOR_PROGRAMS = 200, 3
_MAX_PATH_BYTES = 4096  # For a longer path that a client states, a folder above it is named.


def log_read(
    context: RequestContext, holding: Holding, version: int, how: str, paths: Collection[bytes]
) -> None:
    """Log a read that has no job. `paths` are the files and folders that are about to be sent.

    Once a reader has had their share of lines, a line names the folder that has all they have read. A further
    line follows only if they leave that folder, so there is at most one for each level of folders.
    """
    path, who = reduce(common_path, paths), context.who
    single = catalog.audit.Read(how if len(paths) == 1 else f"{how} of several files", version, path)
    many = f"{how} of further files"
    limit = LISTED_FOR_BROWSERS if who.is_link or who.token == "session" else LISTED_FOR_PROGRAMS

    def choose_line(recent: list["Read"]) -> "Read | None":
        same_kind = [one for one in recent if one.version == version and one.how.partition(" of ")[0] == how]
        if single in same_kind:
            return None
        if len(same_kind) < limit:
            return single
        folders = [one.path for one in same_kind if one.path and one.how == many]
        if any(is_within(path, folder) for folder in folders):
            return None
        folder = reduce(common_path, (one.path for one in same_kind if one.path), path)
        return catalog.audit.Read(many, version, folder)

    _log_unless_known(context, holding, choose_line)


def log_dip_download(context: RequestContext, asset: Holding, job: Job) -> None:
    """The job's own line stands for a download that follows it soon."""
    assert job.version
    line = catalog.audit.Read(f"download from {retrieval(job.id)}", job.version)
    known = {line.how, retrieval(job.id), retrieval(job.id, metadata_only=True)}
    _log_unless_known(
        context, asset, lambda recent: None if any(one.how in known for one in recent) else line
    )


def _log_unless_known(
    context: RequestContext, holding: Holding, choose_line: Callable[[list["Read"]], "Read | None"]
) -> None:
    actor = context.who.actor
    with context.catalog.reading() as tx:
        if not choose_line(_recent_reads(tx, actor, holding)):
            return
    with context.catalog.writing() as tx:  # Another request may have written the line in the meantime.
        if line := choose_line(_recent_reads(tx, actor, holding)):
            catalog.audit.add_read(tx, actor, holding, line)


def _recent_reads(tx: "Transaction", actor: Actor, holding: Holding) -> list["Read"]:
    return catalog.audit.recent_reads(tx, actor, holding.id, now() - PERIOD)


def start_reading_job(
    context: RequestContext,
    kind: str,
    request: object,
    holding: Holding,
    line_for: Callable[["Transaction", int], "Read"],
) -> Job:
    """Queue a job that hands out content and, on a server, log it. `line_for` takes the job's id."""
    if context.is_local:
        return context.start_job(kind, request, holding)

    def add(tx: "Transaction") -> int:
        job_id = context.app.queue.add(tx, kind, context.who.name, holding.label, request, True)
        catalog.audit.add_read(tx, context.who.actor, holding, line_for(tx, job_id))
        return job_id

    return context.add_job(add, holding=holding)


def log_client_get(
    tx: "Transaction", actor: Actor, holding: Holding, version: int, job_id: int, folder: bytes
) -> None:
    """A client opens its job again after each interruption, which needs a line only after a long time."""
    line = catalog.audit.Read(f"get job {job_id}", version, _archived_part(tx, holding, folder))
    if line not in _recent_reads(tx, actor, holding):
        catalog.audit.add_read(tx, actor, holding, line)


def retrieval(job_id: int, metadata_only: bool = False) -> str:
    return f"retrieve job {job_id}" + " of the metadata" * metadata_only


def selection(
    tx: "Transaction", how: str, holding: Holding, version: Version, wanted: Sequence[bytes]
) -> "Read":
    """Return the line for a get of the paths and patterns that a user has typed.

    The line names one archived path that has everything selected. It never repeats what was typed, because a
    purge could not tell whether a pattern gives away a purged name.
    """
    absolute, entries = nearline.archived.absolute, catalog.entries
    relative = {absolute(version.base, path) for path in wanted if not path.startswith(b"/")}
    # A relative path that the version does not have may match the end of any path.
    is_exact = len(relative) <= entries.PAGE and (
        relative == entries.lookup(tx, holding.id, version.number, relative).keys()
    )
    paths = [absolute(version.base, path) for path in wanted]
    path = _archived_part(tx, holding, reduce(common_path, paths)) if paths and is_exact else b"/"
    if paths and set(paths) != {path}:
        how += f" of {count(len(paths), 'path or pattern', 'paths or patterns')}"
    return catalog.audit.Read(how, version.number, path)


def _archived_part(tx: "Transaction", holding: Holding, path: bytes) -> bytes:
    """Return the path, or else the nearest folder above it that the holding has."""
    path = path if len(path) <= _MAX_PATH_BYTES else parent(path[:_MAX_PATH_BYTES])
    return max(catalog.live_names.live_among(tx, holding.id, [b"/", *lineage(path)]), key=len)
