"""Puts and gets that the remote client carries out on its own machine."""

import re
from collections.abc import Iterator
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
from longhold.format.writer import PackWriter, max_overhead
from longhold.jobs.client_leases import ClientLeases
from longhold.jobs.lease import Lease, LeaseLost, Wait
from longhold.lifecycle import labels, quota
from longhold.model import ACTIVE_STATES, BY_CLIENT, Finding, Tally
from longhold.nearline import messages
from longhold.nearline.get import refuse_if_nothing_restored
from longhold.nearline.in_catalog import InCatalog
from longhold.nearline.put import Destination, PutRequest, require_accepts_put
from longhold.nearline.put_packer import Packed
from longhold.nearline.put_plan import Extent
from longhold.nearline.put_reception import PackReceiver
from longhold.packio.builder import PackBuilder
from longhold.packio.sweep import sweep
from longhold.service.context import RequestContext
from longhold.service.nearline import check_put, own_holding, requester_of
from longhold.util.names import is_plain_path, is_within, show, unquote

_CODE = re.compile("[a-z-]{1,32}")
_MAX_TEXT = 4096
_MAX_FINDINGS = 100_000  # Further ones are only counted.
_CLIENTS_FAULTS = (DiskFull.code, BadPack.code, Unreachable.code)
# So that files which have grown past a quota are refused for that reason, at their commit.
_SLACK = 64 * 2**20


class _GetRequest(Struct):
    key: bytes
    holding_id: int
    version: int


def places(context: RequestContext) -> messages.ServerPaths:
    home, stores = context.app.home, context.app.own.stores
    warnings = context.app.warnings_for_listings()
    with context.catalog.reading() as tx:
        return messages.ServerPaths(journal.archive_id(tx), bytes(home), list(map(bytes, stores)), warnings)


def terms(context: RequestContext, asked: messages.PutSettingsRequest) -> messages.PutSettings:
    label, settings = asked.label, context.app.settings
    if label is None:
        label = labels.default_label(context.catalog, context.who.name, asked.source)
    if holding := own_holding(context, label):
        require_accepts_put(holding, None)
    packs = settings.packs
    limits = packs.max_bytes, packs.max_entries, packs.max_files, settings.put.max_file_bytes
    return messages.PutSettings(label, holding.id if holding else None, *limits)


def open_put(context: RequestContext, asked: messages.PutOpening) -> messages.Opened:
    name, label = context.who.name, asked.label
    group = check_put(context, own_holding(context, label), asked.group, asked.tags)
    request = PutRequest(
        label,
        name,
        group,
        asked.key,
        asked.tags,
        [],
        False,
        asked.verify,
        requester_of(context),
        insists_on_group=True,
    )
    with context.catalog.writing() as tx:
        _check_may_resume(tx, context, asked.resumes)
        lease = _clients(context).open(tx, "put", name, label, request, context.who.address or "")
        jobs.change(tx, lease.job_id, group_name=group)
        context.audit(tx, "put", label, f"job {lease.job_id}")
    return messages.Opened(lease.job_id, lease.task.token, _clients(context).lease_seconds, [])


def open_get(context: RequestContext, asked: messages.GetOpening) -> messages.Opened:
    holding, warnings = context.holding(asked.holding), context.app.warnings_for_readers()
    version = context.version(holding, asked.version)
    request = _GetRequest(asked.key, holding.id, version.number)
    # The client's reports are held to these, also if the version is deleted meanwhile.
    totals = msgspec.msgpack.encode(Tally(files=version.files, size=version.size, links=version.links))
    with context.catalog.writing() as tx:
        _check_may_resume(tx, context, asked.resumes)
        lease = _clients(context).open(
            tx, "get", context.who.name, holding.label, request, context.who.address or ""
        )
        jobs.change(tx, lease.job_id, holding=holding.uid, version=asked.version, context=totals)
    return messages.Opened(lease.job_id, lease.task.token, _clients(context).lease_seconds, warnings)


@contextmanager
def holding_lease(
    context: RequestContext, job_id: int, token: str, kind: str | None = None
) -> Iterator[Lease]:
    """A fault that would not pass with another try ends the job."""
    job = context.job(job_id)
    if (job.origin, job.owner, job.kind) != (BY_CLIENT, context.who.name, kind or job.kind):
        raise Conflict(f"job {job_id} is no such transfer of yours")
    try:
        lease = _clients(context).lease(job_id, token)
        try:
            yield lease
        except (TryAgain, BadPack):
            raise
        except LongholdError as error:
            with lease.transaction() as tx:
                jobs.end(tx, job_id, "failed", error)
            raise
    except LeaseLost:
        raise TransferEnded(f"job {job_id} has ended, or the same command has taken it over") from None


def take_turn(context: RequestContext, lease: Lease, extent: Extent) -> messages.WriteLock:
    if extent != Extent():
        source, base = extent.source or b"", extent.base or b""
        if not (_is_place(source) and _is_place(base) and is_within(source, base)):
            raise UsageError(f"'{show(source[:300])}' is no plain path under '{show(base[:300])}'")
    put, request = context.app.put, lease.request(PutRequest)
    with context.catalog.reading() as tx:
        if jobs.context_of(tx, lease.job_id):  # Its packs must all be for one version.
            raise Conflict(f"job {lease.job_id} has had its turn")
    try:
        holding = put.lock_holding(lease, request)
    except Wait as wait:
        return messages.WriteLock(waiting_for=str(wait))
    destination = put.choose_destination(lease, request, holding, extent)
    has_quota = put.has_quota(destination.holding.group)
    return messages.WriteLock(None, holding.id if holding else None, destination.version, has_quota)


def receive_pack(context: RequestContext, clients: Lease, stream: BinaryIO, size: int, entries: int) -> None:
    app, request, destination = context.app, clients.request(PutRequest), clients.context(Destination)
    with context.catalog.reading() as tx:
        holding = holdings.by_uid(tx, destination.holding.uid)
        usage, claimed = quotas.usage_of(tx, request.group), quotas.claim_of(tx, clients.job_id)
    newest = InCatalog(app.repo, holding, holding.newest) if holding else None
    if usage.quota is not None:  # No more is written than could be committed.
        size = min(size, max(usage.quota - usage.used - usage.claimed, 0) + claimed + _SLACK)

    def write(pack: PackBuilder) -> Packed:
        base, limit = unquote(destination.version.base), app.settings.put.max_file_bytes
        reception = PackReceiver(stream, PackWriter(pack.id, pack.info), newest, base, limit, lease.advance)
        pack.write(reception.chunks(size, entries), size + max_overhead(entries))
        return reception.outcome()

    try:
        with _clients(context).working(clients) as lease:
            app.put.store_pack(lease, request, write)
    except BaseException:
        sweep(app.repo)
        raise


def report(context: RequestContext, lease: Lease, told: messages.Report) -> None:
    """What is stored is counted here. Of the rest, the client's word must do."""
    tally = told.tally
    if not all(abs(number) < 2**62 for number in astuple(tally)):
        raise UsageError("a count is out of range")
    counts = {name: getattr(tally, name) for name in ("planned_files", "planned_size", "unchanged")}
    if lease.task.kind == "get":  # These go into the statistics.
        totals = lease.context(Tally)
        counts |= {
            name: min(abs(getattr(tally, name)), getattr(totals, name)) for name in ("files", "size", "links")
        }
        counts["directories"] = tally.directories
    findings = list(map(_as_text, told.findings))
    group = lease.request(PutRequest).group if told.claim is not None and lease.task.kind == "put" else None
    with lease.transaction() as tx:
        _clients(context).renew(tx, lease)
        jobs.set_counts(tx, lease.job_id, **counts)
        so_far, counted = jobs.tally_of(tx, lease.job_id), Tally()
        room = max(_MAX_FINDINGS - so_far.failed - so_far.skipped - so_far.notes, 0)
        for finding in findings[room:]:
            counted.count_finding(finding)
        jobs.report(tx, lease.job_id, counted, findings[:room])
        if group:
            quota.claim(tx, lease.job_id, group, told.claim or 0)


def end(context: RequestContext, lease: Lease, ending: messages.EndRequest) -> None:
    tally = context.app.queue.get(lease.job_id).tally
    if ending.error or ending.is_stopped:
        code, message = ending.error or ("", "")
        error = ending.error and with_code(code if code in _CLIENTS_FAULTS else "", _printable(message))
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
            raise LongholdError(f"the client has sent {ending.packs:,} packs, and {tally.packs:,} are stored")
        with lease.completing(Tally()) as tx:  # The roles finish it, as that may have to wait for tape.
            tasks.remove_all(tx, lease.job_id)
            jobs.change(tx, lease.job_id, runner=None)


def _check_may_resume(tx: Transaction, context: RequestContext, job_id: int | None) -> None:
    job = jobs.get(tx, job_id) if job_id else None
    if job and job.owner == context.who.name and job.state not in (*ACTIVE_STATES, "interrupted"):
        raise TransferEnded(f"job {job_id} has ended meanwhile")


def _clients(context: RequestContext) -> ClientLeases:
    return ClientLeases(context.app.queue)


def _is_place(path: bytes) -> bool:
    return path == b"/" or (is_plain_path(path) and len(path) <= messages.MAX_PATH_LENGTH)


def _as_text(finding: Finding) -> Finding:
    if not _CODE.fullmatch(finding.code):
        raise UsageError("a finding's code is 1 to 32 small letters and hyphens")
    expected, found = (text and _printable(text) for text in (finding.expected, finding.found))
    path = finding.path and finding.path[:_MAX_TEXT]
    return replace(finding, path=path, reason=_printable(finding.reason), expected=expected, found=found)


def _printable(text: str) -> str:
    return text[:_MAX_TEXT] if text.isprintable() else show(text[:_MAX_TEXT])
