"""When a ticket has ended: remove its upload or move that to the error area, and write the receipt."""

import logging
import os
import secrets

import msgspec

from longhold.catalog import jobs, tickets
from longhold.catalog.tickets import TicketProgress
from longhold.deposit import receipts, uploads
from longhold.deposit.context import DepositContext
from longhold.deposit.tickets import DepositRequest, Upload
from longhold.fs.reading import reason
from longhold.model import ACTIVE_STATES, Ticket
from longhold.util.names import parent, show

log = logging.getLogger(__name__)

_REPORT = b".report.txt"


def clean_up_ended(door: DepositContext, only: int | None = None) -> None:
    """Any process may do this at any time. What fails is tried again by the purger."""
    with door.repo.catalog.reading() as tx:
        ended = tickets.unsettled(tx, only)
    for job_id in ended:
        try:
            with door.work.locked(job_id) as folder:
                if folder:
                    _settle(door, job_id)
        except OSError as error:
            place = f" ({show(error.filename)})" if isinstance(error.filename, str | bytes) else ""
            log.warning(
                "ticket %s: cannot clear its upload or write its receipt yet: %s%s",
                job_id,
                reason(error),
                place,
            )


def _settle(door: DepositContext, job_id: int) -> None:
    catalog = door.repo.catalog
    with catalog.reading() as tx:
        ticket, notes = tickets.get(tx, job_id), tickets.notes_of(tx, job_id)
        upload = msgspec.msgpack.decode(jobs.request_of(tx, job_id), type=DepositRequest).upload
    if not ticket or ticket.job.state in ACTIVE_STATES:
        return
    if upload:
        if ticket.job.state == "done":
            _remove(door, ticket, notes, upload)
        elif ticket.job.kind == "check":
            uploads.remove(notes.place)
        else:
            _put_aside(door, ticket, notes)
        uploads.remove_if_empty(b"/".join((upload.folder, uploads.QUEUED, upload.token.encode())))
        if upload.receipts:
            receipts.write_receipt(door, ticket, upload.receipts)
    with catalog.writing() as tx:
        tickets.change(tx, job_id, settled=True)


def _remove(door: DepositContext, ticket: Ticket, notes: TicketProgress, upload: Upload) -> None:
    if uploads.is_there(notes.place) and uploads.state_of(notes.place, door.own) != notes.source_state:
        # Someone wrote to it after it was read, so it goes back and gets a ticket of its own.
        name = uploads.fitting(b"changed-%s-" % secrets.token_hex(4).encode(), ticket.file_name)
        uploads.move(notes.place, upload.folder + b"/" + name)
    uploads.remove(notes.place)
    if notes.error_place:
        uploads.remove(notes.error_place + _REPORT)


def _put_aside(door: DepositContext, ticket: Ticket, notes: TicketProgress) -> None:
    assert door.settings.deposit.error
    area = os.fsencode(door.settings.deposit.error)
    if notes.error_place is None:
        # After the loss of a catalog, tickets are numbered from 1 again.
        for start in (b"%d-" % ticket.job.id, b"%d-%s-" % (ticket.job.id, secrets.token_hex(8).encode())):
            notes.error_place = (
                area + b"/" + uploads.fitting(start, ticket.file_name, _REPORT)[: -len(_REPORT)]
            )
            if not uploads.is_there(notes.error_place):
                break
        with door.repo.catalog.writing() as tx:
            tickets.change(tx, ticket.job.id, notes)
    assert notes.error_place
    os.makedirs(parent(notes.error_place), 0o700, exist_ok=True)
    receipts.write_report(door, ticket, notes.error_place + _REPORT)
    if notes.place != notes.error_place:
        uploads.move(notes.place, notes.error_place)
