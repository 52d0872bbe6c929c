"""Packages in and out."""

import fcntl
import hashlib
import os
from collections.abc import Iterable, Iterator
from io import BufferedReader
from operator import attrgetter

from msgspec.structs import replace

from longhold.catalog import Transaction, audit, tickets
from longhold.catalog.jobs import add_step
from longhold.catalog.tickets import TicketProgress
from longhold.deposit import assets, http_upload
from longhold.deposit.retrieve import dip_path, request_for
from longhold.deposit.tickets import DepositRequest, add_ticket, get_ticket
from longhold.desk import holdings, jobs
from longhold.desk.visit import RequestContext, Submission
from longhold.errors import Conflict, Gone, NotFound, UsageError
from longhold.model import TICKET_KINDS, Entry, Holding, Job, Package, Ticket
from longhold.util.names import check_text, show

_PAGE = 100


def deposit(
    context: RequestContext,
    how: Submission,
    name: bytes,
    chunks: Iterable[bytes],
    *,
    length: int | None,
    sha256: str | None,
    identifier: str | None,
    group: str | None,
    check: bool,
) -> Ticket:
    is_group_chosen = group is not None
    app, account, group = context.app, context.who.account, context.group_for(group)
    for what, text in (("identifier", identifier), ("idempotency key", how.reference)):
        if text is not None:
            check_text(what, text)
    with http_upload.receiving(app.door, name, chunks, length) as received:
        if sha256 and sha256.lower() != received.sha256:
            raise UsageError(f"the package has arrived with the SHA-256 {received.sha256}", "Send it again.")
        how = how._replace(digest=hashlib.sha256((how.digest + received.sha256).encode()).hexdigest())
        request = DepositRequest(
            name,
            account.name,
            group,
            identifier,
            received.upload,
            account.manages,
            context.who.is_admin,
            is_group_chosen,
        )

        def add(tx: Transaction) -> int:
            return add_ticket(
                tx, app.queue, "check" if check else "deposit", request, TicketProgress(received.place)
            )

        job = context.submit(how, add, show(name), group)
    return get_ticket(context.catalog, job.id)


def ticket(context: RequestContext, job_id: int) -> Ticket:
    if jobs.get(context, job_id).kind not in TICKET_KINDS:
        raise NotFound(f"there is no ticket {job_id}")
    return get_ticket(context.catalog, job_id)


def all_tickets(context: RequestContext, name: str | None, before: int | None) -> Iterator[Ticket]:
    """Newest first. `name` is a file name or an identifier."""
    return context.catalog.paged(
        lambda tx, last: tickets.within(tx, context.who.scope, name, last, _PAGE),
        before,
        attrgetter("job.id"),
        _PAGE,
    )


def file_names(context: RequestContext, readable: Iterable[Job]) -> dict[int, bytes]:
    with context.catalog.reading() as tx:
        return tickets.file_names(tx, [job.id for job in readable])


def package(context: RequestContext, asset: Holding, aip: int | None, version: int | None) -> Package:
    if aip is not None and version is not None:
        raise UsageError("give an AIP or a version, not both")
    with context.catalog.reading() as tx:
        return assets.package_of(tx, asset, aip, version)


def metadata_files(context: RequestContext, asset: Holding, package: Package) -> Iterator[Entry]:
    """The package's own, and the events of its version."""
    from longhold.deposit.profiles import BY_NAME

    for path, entry in assets.members(context.catalog, asset.id, package.version):
        if entry.has_content and not BY_NAME[package.profile].is_content(path):
            yield entry
    yield from assets.events_files(context.catalog, asset.id, package.version)


def request_dip(
    context: RequestContext,
    how: Submission,
    asset: Holding,
    package: Package,
    container: str,
    metadata_only: bool,
) -> Job:
    # Its name tells nothing to whoever can list the download area.
    request = request_for(asset.id, package, metadata_only, f"dip.{container}".encode(), True)
    request = replace(request, is_private=True, warnings=context.app.warnings_for_listings())
    return context.queue(how, "retrieve", request, asset)


def open_dip(context: RequestContext, job_id: int) -> tuple[BufferedReader, str]:
    """And a name for it. The purger leaves it alone while it is open."""
    job, path = _dip(context, job_id)
    try:
        file = open(path, "rb")  # noqa: SIM115
    except FileNotFoundError:
        raise _gone(job_id) from None
    fcntl.flock(file, fcntl.LOCK_SH)
    return file, f"{job.label}.{path[-3:].decode()}"


def remove_dip(context: RequestContext, job_id: int) -> None:
    job, path = _dip(context, job_id)
    try:
        os.unlink(path)
    except FileNotFoundError:
        raise _gone(job_id) from None
    with context.catalog.writing() as tx:
        add_step(tx, job.id, "purged", f"{context.who.name} has removed it")
        audit.add(tx, context.who.actor, "dip_removed", job.label or "", f"job {job.id}")


def _dip(context: RequestContext, job_id: int) -> tuple[Job, bytes]:
    job = jobs.get(context, job_id)
    # One that a command asked for may lie anywhere.
    if job.kind != "retrieve" or not job.origin or not holdings.of_job(context, job):
        raise NotFound(f"there is no DIP {job_id}")
    if job.state != "done":
        raise Conflict(f"DIP {job_id} is not ready: its job is {job.state}")
    return job, dip_path(context.app.door, job_id)


def _gone(job_id: int) -> Gone:
    return Gone(f"DIP {job_id} has been removed from the download area", "Request a new one.")
