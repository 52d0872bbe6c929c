"""The server's side of puts and gets for which the remote client reads or writes the user's files."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import BinaryIO

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from longhold.catalog import Transaction, holdings, jobs, journal, quotas, tasks
from longhold.errors import (
    BadPack,
    Conflict,
    DiskFull,
    LongholdError,
    TransferEnded,
    TryAgain,
    Unreachable,
    UsageError,
    with_code,
)
from longhold.format import FORMAT_VERSION
from longhold.format.writer import PackWriter, max_overhead
from longhold.jobs.client_leases import ClientLeases
from longhold.jobs.lease import Lease, LeaseLost, Wait
from longhold.lifecycle import quota
from longhold.model import ACTIVE_STATES, BY_CLIENT, Finding, Holding, Tally
from longhold.nearline import messages
from longhold.nearline.get import refuse_if_nothing_restored
from longhold.nearline.in_catalog import InCatalog
from longhold.nearline.put import Destination, PutRequest, require_accepts_put
from longhold.nearline.put_packer import Packed
from longhold.nearline.put_plan import Extent
from longhold.nearline.put_reception import PackReceiver
from longhold.packio.builder import PackBuilder
from longhold.packio.sweep import sweep
from longhold.service import read_log
from longhold.service.context import RequestContext
from longhold.service.nearline import check_put, default_label, holding_for_put, requester_of
from longhold.util.names import is_plain_path, is_within, show, unquote

_FINDING_CODE = re.compile("[a-z-]{1,32}")
_MAX_TEXT = 4096
_MAX_FINDINGS = 100_000  # Further findings are only counted.
_CLIENT_ERROR_CODES = (DiskFull.code, BadPack.code, Unreachable.code, Conflict.code, UsageError.code)
# A pack may exceed the quota by this much. If files have grown, the commit then refuses them with a
# message about the quota.
_QUOTA_MARGIN = 64 * 2**20


class _GetRequest(Struct):
    key: bytes
    holding_id: int
    version: int
    folder: bytes = b"/"


def server_paths(context: RequestContext) -> messages.ServerPaths:
    home, stores = context.app.home, context.app.own.stores
    warnings = context.app.warnings_for_listings()
    with context.catalog.reading() as tx:
        return messages.ServerPaths(journal.archive_id(tx), bytes(home), list(map(bytes, stores)), warnings)


def put_settings(context: RequestContext, request: messages.PutSettingsRequest) -> messages.PutSettings:
    label, settings = request.label, context.app.settings
    if label is None:
        label = default_label(context, request.owner, [request.source])
    if holding := holding_for_put(context, label, request.owner):
        require_accepts_put(holding, None)
    packs = settings.packs
    limits = packs.max_bytes, packs.max_entries, packs.max_files, settings.put.max_file_bytes
    return messages.PutSettings(label, holding.id if holding else None, *limits)


def open_put(context: RequestContext, opening: messages.PutOpening) -> messages.Opened:
    name, label = context.who.name, opening.label
    holding = holding_for_put(context, label, opening.owner, opening.group)
    group = check_put(context, holding, opening.group, opening.tags)
    colleagues = holding if holding and holding.owner != name else None
    request = PutRequest(
        label,
        colleagues.owner if colleagues else name,
        group,
        opening.key,
        opening.tags,
        opening.verify,
        requester_of(context),
        colleagues.uid if colleagues else None,
        insists_on_group=True,
        note=opening.note,
        moved_from=opening.moved_from,
    )
    request.check()
    with context.catalog.writing() as tx:
        _check_may_resume(tx, context, opening.resumes)
        lease = _client_leases(context).open(tx, "put", name, label, request, context.who.address or "")
        jobs.change(tx, lease.job_id, group_name=group)
        context.audit(tx, "put", label, f"job {lease.job_id}")
    return messages.Opened(lease.job_id, lease.task.token, _client_leases(context).lease_seconds, [])


def open_get(context: RequestContext, opening: messages.GetOpening) -> messages.Opened:
    if opening.format < FORMAT_VERSION:  # A client of format 1 would restore equal files as hard links.
        raise UsageError(
            "this client is too old to restore files from this server", "Upgrade longhold on this computer."
        )
    if not _is_valid_path(opening.folder):
        raise UsageError(f"'{show(opening.folder[:300])}' is not a normalised absolute path")
    holding, warnings = context.holding(opening.holding), context.app.warnings_for_readers()
    version = context.version(holding, opening.version)
    request = _GetRequest(opening.key, holding.id, version.number, opening.folder)
    # These totals limit the counts that the client reports, even if the version is deleted meanwhile.
    totals = msgspec.msgpack.encode(Tally(files=version.files, size=version.size, links=version.links))
    with context.catalog.writing() as tx:
        _check_may_resume(tx, context, opening.resumes)
        lease = _client_leases(context).open(
            tx, "get", context.who.name, holding.label, request, context.who.address or ""
        )
        jobs.change(tx, lease.job_id, holding=holding.uid, version=opening.version, context=totals)
        read_log.log_client_get(tx, context.who.actor, holding, version.number, lease.job_id, opening.folder)
    return messages.Opened(lease.job_id, lease.task.token, _client_leases(context).lease_seconds, warnings)


def log_download(
    context: RequestContext, holding: Holding, version: int, paths: Collection[bytes], job_id: int | None
) -> None:
    """Log a download of files, unless they belong to a running get of this client, which has its own line."""
    if not (job_id and _is_getting(context, job_id, holding, version, paths)):
        read_log.log_read(context, holding, version, "download", paths)


def _is_getting(
    context: RequestContext, job_id: int, holding: Holding, version: int, paths: Collection[bytes]
) -> bool:
    with context.catalog.reading() as tx:
        job = jobs.get(tx, job_id)
        own = "get", BY_CLIENT, context.who.name, holding.id, version
        if not job or (job.kind, job.origin, job.owner, job.holding, job.version) != own:
            return False
        # A client holds its job's task under a name that begins with its address, until the job ends.
        if job.workers != [f"{context.who.address}:client"]:
            return False
        folder = msgspec.msgpack.decode(jobs.request_of(tx, job_id), type=_GetRequest).folder
    return all(is_within(path, folder) for path in paths)


@contextmanager
def job_lease(context: RequestContext, job_id: int, token: str, kind: str | None = None) -> Iterator[Lease]:
    """Yield the lease of the client's job. An error that a retry cannot cure makes the job fail."""
    job = context.job(job_id)
    if (job.origin, job.owner, job.kind) != (BY_CLIENT, context.who.name, kind or job.kind):
        raise Conflict(f"job {job_id} is not a transfer that your client has opened")
    try:
        lease = _client_leases(context).lease(job_id, token)
        try:
            yield lease
        except (TryAgain, BadPack):
            raise
        except LongholdError as error:
            with lease.transaction() as tx:
                jobs.end(tx, job_id, "failed", error)
            raise
    except LeaseLost:
        raise TransferEnded(
            f"job {job_id} has ended, or another run of the same command has taken it over"
        ) from None


def lock_holding(context: RequestContext, lease: Lease, extent: Extent) -> messages.WriteLock:
    """Lock the holding and choose the version to write, or say what the put is waiting for."""
    if extent != Extent():
        source, base = extent.source or b"", extent.base or b""
        if not (_is_valid_path(source) and _is_valid_path(base) and is_within(source, base)):
            raise UsageError(f"'{show(source[:300])}' is not a normalised path inside '{show(base[:300])}'")
    put, request = context.app.put, lease.request(PutRequest)
    with context.catalog.reading() as tx:
        if jobs.context_of(tx, lease.job_id):  # All packs of a job must belong to one version.
            raise Conflict(f"job {lease.job_id} has already locked its holding, and cannot lock it again")
    try:
        holding = put.lock_holding(lease, request)
    except Wait as wait:
        return messages.WriteLock(waiting_for=str(wait))
    destination = put.choose_destination(lease, request, holding, extent)
    has_quota = put.has_quota(destination.holding.group)
    return messages.WriteLock(None, holding.id if holding else None, destination.version, has_quota)


def confirm_content(context: RequestContext, lease: Lease, digests: list[bytes]) -> list[bytes]:
    """Read back content that the client wants to refer to, and return the digests that are sound."""
    content = context.app.put.content_for(lease)
    return list(filter(None, content.find_and_read(digests, lambda _: None))) if content else []


def receive_pack(
    context: RequestContext, client_lease: Lease, stream: BinaryIO, size: int, entries: int, expected: int
) -> None:
    app, request, destination = (
        context.app,
        client_lease.request(PutRequest),
        client_lease.context(Destination),
    )
    with context.catalog.reading() as tx:
        holding = holdings.by_uid(tx, destination.holding.uid)
        usage, claimed = quotas.usage_of(tx, request.group), quotas.claim_of(tx, client_lease.job_id)
    newest = InCatalog(app.repo, holding, holding.newest) if holding else None
    if usage.quota is not None:  # Do not write more than could be committed.
        size = min(size, max(usage.quota - usage.used - usage.claimed, 0) + claimed + _QUOTA_MARGIN)

    def write(pack: PackBuilder) -> Packed:
        base, limit = unquote(destination.version.base), app.settings.put.max_file_bytes
        writer, content = PackWriter(pack.id, pack.info), app.put.content_for(lease)
        receiver = PackReceiver(stream, writer, newest, content, base, limit, lease.advance)
        max_size = size + max_overhead(entries)
        pack.write(receiver.chunks(size, entries), max_size, min(expected, max_size))
        return receiver.outcome()

    try:
        with _client_leases(context).working(client_lease) as lease:
            app.put.store_pack(lease, request, write)
    except BaseException:
        sweep(app.repo)
        raise


def report(context: RequestContext, lease: Lease, progress: messages.Report) -> None:
    """Record the client's progress and findings, and renew its lease.

    The server itself counts what it stores. For the other counts it has to trust the client.
    """
    tally = progress.tally
    if not all(abs(number) < 2**62 for number in astuple(tally)):
        raise UsageError("a count is out of range")
    counts = {
        name: getattr(tally, name) for name in ("planned_files", "planned_size", "unchanged", "ignored")
    }
    if lease.task.kind == "get":  # These counts go into the statistics, so they are limited.
        totals = lease.context(Tally)
        counts |= {
            name: min(abs(getattr(tally, name)), getattr(totals, name)) for name in ("files", "size", "links")
        }
        counts["directories"] = abs(tally.directories)
    findings = list(map(_sanitized, progress.findings))
    group = (
        lease.request(PutRequest).group if progress.claim is not None and lease.task.kind == "put" else None
    )
    with lease.transaction() as tx:
        _client_leases(context).renew(tx, lease)
        jobs.set_counts(tx, lease.job_id, **counts)
        recorded, unlisted = jobs.tally_of(tx, lease.job_id), Tally()
        room = max(_MAX_FINDINGS - recorded.failed - recorded.skipped - recorded.notes, 0)
        for finding in findings[room:]:
            unlisted.count_finding(finding)
        jobs.report(tx, lease.job_id, unlisted, findings[:room])
        if group:
            quota.claim(tx, lease.job_id, group, progress.claim or 0)


def end(context: RequestContext, lease: Lease, ending: messages.EndRequest) -> None:
    tally = context.app.queue.get(lease.job_id).tally
    if ending.error or ending.is_stopped:
        code, message = ending.error or ("", "")
        error = ending.error and with_code(code if code in _CLIENT_ERROR_CODES else "", _printable(message))
        with lease.transaction() as tx:
            jobs.end(tx, lease.job_id, "failed" if error else "interrupted", error)
        sweep(context.app.repo)
    elif lease.task.kind == "get":
        refuse_if_nothing_restored(tally)
        with lease.transaction() as tx:
            jobs.end(tx, lease.job_id, "partial" if tally.is_partial else "done")
    else:
        lease.context(Destination)
        if tally.packs != ending.packs:
            raise LongholdError(f"the client sent {ending.packs:,} packs, but the server has {tally.packs:,}")
        with lease.completing(Tally()) as tx:  # A worker finishes the job, which may wait for tape.
            tasks.remove_all(tx, lease.job_id)
            jobs.change(tx, lease.job_id, runner=None)


def _check_may_resume(tx: Transaction, context: RequestContext, job_id: int | None) -> None:
    job = jobs.get(tx, job_id) if job_id else None
    if job and job.owner == context.who.name and job.state not in (*ACTIVE_STATES, "interrupted"):
        raise TransferEnded(f"job {job_id} has ended in the meantime")


def _client_leases(context: RequestContext) -> ClientLeases:
    return ClientLeases(context.app.queue)


def _is_valid_path(path: bytes) -> bool:
    return path == b"/" or (is_plain_path(path) and len(path) <= messages.MAX_PATH_LENGTH)


def _sanitized(finding: Finding) -> Finding:
    if not _FINDING_CODE.fullmatch(finding.code):
        raise UsageError("a finding's code must consist of 1 to 32 lower-case letters and hyphens")
    expected, found = (text and _printable(text) for text in (finding.expected, finding.found))
    path = finding.path and finding.path[:_MAX_TEXT]
    return replace(finding, path=path, reason=_printable(finding.reason), expected=expected, found=found)


def _printable(text: str) -> str:
    return text[:_MAX_TEXT] if text.isprintable() else show(text[:_MAX_TEXT])
