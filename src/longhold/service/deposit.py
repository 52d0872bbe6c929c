"""Deposit packages and follow their tickets; list assets; and hand out DIPs."""

import fcntl
import hashlib
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from io import BufferedReader
from itertools import islice
from operator import attrgetter
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta

from longhold.errors import Conflict, Gone, NotFound, UsageError
from longhold.model import Holding, Job, ListedEntry, Package, Ticket
from longhold.model.deposits import DepositOptions
from longhold.service import read_log
from longhold.service.context import RequestContext
from longhold.service.lazy import catalog, deposit, service
from longhold.service.operation import (
    ById,
    Number,
    Ordinal,
    Paged,
    Request,
    Serial,
    VersionNumber,
    operation,
)
from longhold.util.names import as_text, check_text, show

if TYPE_CHECKING:
    from longhold.catalog import Transaction

_TICKETS_AT_ONCE = 100
_AipNumber = Annotated[
    Number | None,
    Meta(
        description="The number of an archived package of the asset. The package is used with its newest "
        "metadata. The default is the newest package."
    ),
]


def receive_package(
    context: RequestContext,
    name: bytes,
    chunks: Iterable[bytes],
    *,
    length: int | None,
    sha256: str | None,
    identifier: str | None,
    group: str | None,
    check: bool,
    options: DepositOptions,
) -> Ticket:
    """Save an uploaded package in the work area, and make its ticket."""
    app, account, submission = context.app, context.who.account, context.submission
    is_group_chosen, group = group is not None, context.group_for(group)
    for what, text in (("identifier", identifier), ("idempotency key", submission.idempotency_key)):
        if text is not None:
            check_text(what, text)
    with deposit.http_upload.receiving(app.deposit, name, chunks, length) as received:
        if sha256 and sha256.lower() != received.sha256:
            raise UsageError(
                f"the package that arrived has the SHA-256 {received.sha256}, which differs from the "
                "SHA-256 that was sent with it",
                "The package may have been damaged in transit. Upload it again.",
            )
        digest = hashlib.sha256((submission.digest + received.sha256).encode()).hexdigest()
        job_request = deposit.tickets.DepositRequest(
            name,
            account.name,
            group,
            identifier,
            received.upload,
            account.manages,
            context.who.is_admin,
            is_group_chosen,
            options,
        )

        def add(tx: "Transaction") -> int:
            progress = catalog.tickets.TicketProgress(received.place)
            return deposit.tickets.add_ticket(
                tx, app.queue, "check" if check else "deposit", job_request, progress
            )

        job = replace(context, submission=submission._replace(digest=digest)).add_job(add, show(name), group)
    return deposit.tickets.get_ticket(context.catalog, job.id)


class ListTickets(Request):
    name: Annotated[
        bytes | None,
        Meta(description="List only the tickets with this package file name or this asset identifier."),
    ] = None
    after: Serial | None = None


@operation("use", "GET /tickets")
def list_tickets(context: RequestContext, request: ListTickets) -> Paged[Ticket]:
    """List your own tickets and the tickets of your groups, newest first.

    A ticket is the job for one deposited package. The list includes packages that came over HTTP, through an
    upload folder or from the command line.
    """
    context.notice_interrupted_jobs()
    name, key = None if request.name is None else as_text(request.name), attrgetter("job.id")
    found = context.catalog.paged(
        lambda tx, last: catalog.tickets.within(tx, context.scope, name, last, _TICKETS_AT_ONCE),
        request.after,
        key,
        _TICKETS_AT_ONCE,
    )
    return Paged.by(key, found)


@operation("use", "GET /tickets/{id}", can_wait=True)
def get_ticket(context: RequestContext, request: ById) -> Ticket:
    """Show a ticket, which is the job for one deposited package.

    The ticket's steps and findings are under `/jobs/{id}`, with the same id.
    """
    context.notice_interrupted_jobs()
    ticket = deposit.tickets.get_ticket(context.catalog, request.id)
    with context.catalog.reading() as tx:
        if not context.may_see_job(tx, request.id):
            raise NotFound(f"there is no ticket {request.id}")
    return ticket


class ListAssets(Request):
    identifier: Annotated[str | None, Meta(description="List only the asset with this identifier.")] = None
    after: Serial | None = None


@operation("use", "GET /assets", warns_if_stale=True)
def list_assets(context: RequestContext, request: ListAssets) -> Paged[Holding]:
    """List the assets that you may read.

    An asset is a holding that was made from deposited packages. Its files and tags are under
    `/holdings/{id}`, with the same id.
    """
    wanted = catalog.holdings.HoldingFilter("deposit", request.identifier)
    return Paged.by(attrgetter("id"), service.queries.holdings_by_age(context, wanted, after=request.after))


@operation("use", "GET /assets/{id}")
def get_asset(context: RequestContext, request: ById) -> Holding:
    """Show an asset, which is a holding that was made from deposited packages."""
    return context.holding(request.id, "deposit")


class ListPackages(Request):
    id: int
    after: Ordinal = 0


@operation("use", "GET /assets/{id}/packages", warns_if_stale=True)
def list_packages(context: RequestContext, request: ListPackages) -> Paged[Package]:
    """List an asset's archived packages and their metadata updates, oldest first."""
    found = deposit.assets.all_packages(
        context.catalog, context.holding(request.id, "deposit"), request.after
    )
    return Paged.by(attrgetter("version"), found)


class GetAip(Request):
    id: int
    aip: Annotated[Number, Meta(description="The number of an archived package of the asset.")]


@operation("use", "GET /assets/{id}/aips/{aip}")
def get_aip(context: RequestContext, request: GetAip) -> Package:
    """Show one archived package (AIP) of an asset, with its newest metadata."""
    return package_of(context, context.holding(request.id, "deposit"), request.aip, None)


def package_of(context: RequestContext, asset: Holding, aip: int | None, version: int | None) -> Package:
    if aip is not None and version is not None:
        raise UsageError(
            "both a package number and a version were requested",
            "Choose either the package number (`--aip N`) or the version (`--version N`).",
        )
    with context.catalog.reading() as tx:
        return deposit.assets.package_of(tx, asset, aip, version)


class ListMetadataFiles(Request):
    id: int
    aip: _AipNumber = None
    version: VersionNumber = None
    after: Ordinal = 0


@operation("use", "GET /assets/{id}/metadata")
def list_metadata_files(context: RequestContext, request: ListMetadataFiles) -> Paged[ListedEntry]:
    """List the metadata files of an archived package, such as `mets.xml`.

    The list also includes the PREMIS file in which the archive recorded the events of that version.
    """
    asset = context.holding(request.id, "deposit")
    package = package_of(context, asset, request.aip, request.version)
    profile = deposit.profiles.BY_NAME[package.profile]

    def files() -> Iterable[ListedEntry]:
        for path, entry in deposit.assets.members(context.catalog, asset.id, package):
            if entry.has_content and not profile.is_content(path):
                yield ListedEntry(asset.id, entry)
        for entry in deposit.assets.events_files(context.catalog, asset.id, package.version):
            yield ListedEntry(asset.id, entry)

    return Paged(islice(enumerate(files(), 1), request.after, None))


class RequestDip(Request):
    id: int
    container: Annotated[
        Literal["zip", "tar"], Meta(description="The file format of the download package.")
    ] = "zip"
    aip: _AipNumber = None
    version: VersionNumber = None
    metadata_only: Annotated[
        bool, Meta(description="Include only the package's metadata files, without its content.")
    ] = False


@operation("use", "POST /assets/{id}/dips", effect="job")
def request_dip(context: RequestContext, request: RequestDip) -> Job:
    """Start a job that builds a download package (DIP): a zip or tar file of one archived package.

    If `aip` is not given and the asset has accruals, the file has each package in a folder of its own.

    When the job's state is `done`, download the file from `/dips/{id}`, where `id` is the id of the job.
    """
    asset = context.holding(request.id, "deposit")
    package = package_of(context, asset, request.aip, request.version)
    # The file's name must tell nothing to someone who can list the download area.
    name = f"dip.{request.container}".encode()
    job_request = deposit.retrieve.request_for(
        asset.id, package, request.aip is not None, request.metadata_only, name, True
    )
    job_request.is_private, job_request.warnings = True, context.app.warnings_for_listings()

    def line_for(_: "Transaction", job_id: int) -> "catalog.audit.Read":
        return catalog.audit.Read(read_log.retrieval(job_id, request.metadata_only), package.version)

    return read_log.start_reading_job(context, "retrieve", job_request, asset, line_for)


def open_dip(context: RequestContext, job_id: int) -> tuple[BufferedReader, str, Callable[[], None]]:
    """Return the open DIP, a file name for it, and the function that logs its download.

    The purger leaves a DIP alone while it is open.
    """
    job, asset, path = _finished_dip(context, job_id)
    try:
        file = open(path, "rb")  # noqa: SIM115
    except FileNotFoundError:
        raise _gone(job_id) from None
    fcntl.flock(file, fcntl.LOCK_SH)
    return file, f"{job.label}.{path[-3:].decode()}", partial(read_log.log_dip_download, context, asset, job)


@operation("delete", "DELETE /dips/{id}", effect="change")
def remove_dip(context: RequestContext, request: ById) -> None:
    """Remove a download package (DIP) from the server's download area. The asset is not changed."""
    job, _, path = _finished_dip(context, request.id)
    try:
        os.unlink(path)
    except FileNotFoundError:
        raise _gone(job.id) from None
    with context.catalog.writing() as tx:
        catalog.jobs.add_step(
            tx, job.id, "purged", f"the user {context.who.name} removed the download package"
        )
        context.audit(tx, "dip_removed", job.label or "", f"job {job.id}")


def _finished_dip(context: RequestContext, job_id: int) -> tuple[Job, Holding, bytes]:
    job = context.job(job_id)
    asset = service.queries.holding_of_job(context, job)
    # A DIP that a command has asked for may lie anywhere, so the server does not hand it out.
    if job.kind != "retrieve" or not job.origin or not asset:
        raise NotFound(f"there is no download package {job_id}")
    if job.state != "done":
        raise Conflict(
            f"download package {job_id} is not ready, because the job that builds it has the state "
            f"'{job.state}'"
        )
    return job, asset, deposit.retrieve.dip_path(context.app.deposit, job_id)


def _gone(job_id: int) -> Gone:
    return Gone(
        f"download package {job_id} has been removed from the download area",
        "Request a new download package from the holding.",
    )
