"""Clean up after a ticket ends: remove its upload or move it to the error area, and write its receipt.

The receipt is JSON. A refused package also gets a text report beside it in the error area.
"""

import logging
import os
import secrets
from collections.abc import Iterable, Iterator

import msgspec

from longhold.catalog import holdings, jobs, packages, tickets
from longhold.catalog.tickets import TicketProgress
from longhold.deposit import assets, uploads
from longhold.deposit.context import DepositContext
from longhold.deposit.tickets import DepositRequest, Upload
from longhold.fs.reading import reason
from longhold.fs.writing import write_file
from longhold.model import ACTIVE_STATES, Ticket, as_json
from longhold.util.names import parent, show

log = logging.getLogger(__name__)

_REPORT = b".report.txt"
_ENDINGS = {"cancelled": "was cancelled", "interrupted": "was interrupted"}
_RECEIPT_KEYS = (
    "file_name",
    "state",
    "error",
    "created",
    "ended",
    "identifier",
    "aip",
    "version",
    "outcome",
    "profile",
    "sha256",
    "scan",
    "schemas",
    "previous",
)


def clean_up_ended(context: DepositContext, only: int | None = None) -> None:
    """Clean up ended tickets. Any process may call this at any time, and the purger retries failures."""
    with context.repo.catalog.reading() as tx:
        ended = tickets.unsettled(tx, only)
    for job_id in ended:
        try:
            with context.work.locked(job_id) as folder:
                if folder:
                    _clean_up(context, job_id)
        except OSError as error:
            place = f" ({show(error.filename)})" if isinstance(error.filename, str | bytes) else ""
            log.warning(
                "ticket %s: its upload cannot be cleaned up, or its receipt cannot be written. This will "
                "be tried again. The cause: %s%s",
                job_id,
                reason(error),
                place,
            )


def _clean_up(context: DepositContext, job_id: int) -> None:
    catalog = context.repo.catalog
    with catalog.reading() as tx:
        ticket, notes = tickets.get(tx, job_id), tickets.notes_of(tx, job_id)
        upload = msgspec.msgpack.decode(jobs.request_of(tx, job_id), type=DepositRequest).upload
    if not ticket or ticket.job.state in ACTIVE_STATES:
        return
    if upload:
        if ticket.job.state == "done":
            _remove(context, ticket, notes, upload)
        elif ticket.job.kind == "check":
            uploads.remove(notes.place)
        else:
            _move_to_error_area(context, ticket, notes)
        uploads.remove_if_empty(b"/".join((upload.folder, uploads.QUEUED, upload.token.encode())))
        if upload.receipts:
            write_receipt(context, ticket, upload.receipts)
    with catalog.writing() as tx:
        tickets.change(tx, job_id, settled=True)


def _remove(context: DepositContext, ticket: Ticket, notes: TicketProgress, upload: Upload) -> None:
    if uploads.is_there(notes.place) and uploads.state_of(notes.place, context.own) != notes.source_state:
        # The upload changed after it was read, so it goes back to the upload folder for a new ticket.
        name = uploads.fit_name(b"changed-%s-" % secrets.token_hex(4).encode(), ticket.file_name)
        uploads.move(notes.place, upload.folder + b"/" + name)
    uploads.remove(notes.place)
    if notes.error_place:
        uploads.remove(notes.error_place + _REPORT)


def _move_to_error_area(context: DepositContext, ticket: Ticket, notes: TicketProgress) -> None:
    assert context.settings.deposit.error
    area = os.fsencode(context.settings.deposit.error)
    if notes.error_place is None:
        # After a catalog is lost, tickets are numbered from 1 again, so the first name may be taken.
        for start in (b"%d-" % ticket.job.id, b"%d-%s-" % (ticket.job.id, secrets.token_hex(8).encode())):
            notes.error_place = (
                area + b"/" + uploads.fit_name(start, ticket.file_name, _REPORT)[: -len(_REPORT)]
            )
            if not uploads.is_there(notes.error_place):
                break
        with context.repo.catalog.writing() as tx:
            tickets.change(tx, ticket.job.id, notes)
    assert notes.error_place
    os.makedirs(parent(notes.error_place), 0o700, exist_ok=True)
    write_report(context, ticket, notes.error_place + _REPORT)
    if notes.place != notes.error_place:
        uploads.move(notes.place, notes.error_place)


def write_receipt(context: DepositContext, ticket: Ticket, folder: bytes) -> None:
    os.makedirs(folder, exist_ok=True)
    name = uploads.fit_name(b"", ticket.file_name, b".%d.json" % ticket.job.id)
    _write(folder + b"/" + name, _receipt(context, ticket))


def _receipt(context: DepositContext, ticket: Ticket) -> Iterator[str]:
    fields = {
        key: value
        for key, value in as_json.ticket(ticket).items()
        if key.removesuffix("_base64") in _RECEIPT_KEYS
    }
    findings = map(as_json.finding, context.queue.findings(ticket.job.id))
    yield from as_json.streamed(
        {"ticket": ticket.job.id, **fields, "findings": findings, "files": _files(context, ticket)}, ",\n"
    )
    yield "\n"


def _files(context: DepositContext, ticket: Ticket) -> Iterator[as_json.Json]:
    with context.repo.catalog.reading() as tx:
        asset = holdings.asset(tx, ticket.identifier or "")
        package = asset and packages.of_version(tx, asset.id, ticket.job.version or 0)
    if asset and package and ticket.job.state == "done":
        for path, entry in assets.members(context.repo.catalog, asset.id, package):
            if entry.sha256:
                facts = {"size": entry.size, "sha256": entry.sha256.hex(), "checksums": entry.checksums}
                yield as_json.name("path", path) | facts | {"format": entry.format}


def write_report(context: DepositContext, ticket: Ticket, path: bytes) -> None:
    _write(path, (line + "\n" for line in _report(context, ticket)))


def _report(context: DepositContext, ticket: Ticket) -> Iterator[str]:
    job = ticket.job
    ending = _ENDINGS.get(job.state, "failed")
    yield f"Ticket {job.id} for the package {show(ticket.file_name)} {ending} (state: {job.state})."
    if job.error:
        yield job.error[0].upper() + job.error[1:]
    for finding in context.queue.findings(job.id):
        yield f"\n{finding.severity} ({finding.code}): {finding.reason}"
        facts = {
            "file": finding.path and show(finding.path),
            "expected": finding.expected,
            "found": finding.found,
        }
        yield from (f"  {name + ':':9} {value}" for name, value in facts.items() if value is not None)
    yield "\nIf the package has a problem, correct the package and upload it again."
    yield (
        f"If the cause was in the archive, an operator can retry this package (`longhold retry {job.id}`). "
        "That works for as long as the ticket is kept (the setting jobs.keep_days)."
    )


def _write(path: bytes, text: Iterable[str]) -> None:
    write_file(path, lambda file: file.writelines(part.encode() for part in text), "receipt", replace=True)
