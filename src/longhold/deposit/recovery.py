"""Detect loaders that died, and roll back their work."""

import logging

import msgspec
from msgspec import Struct

from longhold.catalog import jobs, reservations, tasks, tickets
from longhold.catalog.tickets import TicketProgress
from longhold.deposit.context import DepositContext
from longhold.deposit.tickets import DepositRequest, add_ticket
from longhold.errors import LongholdError
from longhold.jobs.lease import Lease, Wait
from longhold.packio.sweep import sweep
from longhold.util.clock import now
from longhold.util.units import count

log = logging.getLogger(__name__)

_WATCHED = tasks.Queued("loader"), tasks.Queued("purger")
# The purger also finishes tickets that have already committed.
PURGER_TASKS = tasks.Queued("purger"), tasks.Queued("loader", closing_only=True)
_ACTIVITIES = {
    "unpack": "unpacking the package",
    "virus_scan": "scanning the package for viruses",
    "validate": "validating the package",
    "checksum": "comparing the package's checksums",
    "identify": "identifying the package's file formats",
    "store_aip": "writing the package to the store",
    "update_data_management": "adding the package to the catalog",
}


class _Rollback(Struct):
    token: str  # The token of the lease under which the loader reserved its packs.
    step: str


def _describe_death(step: str) -> str:
    activity = _ACTIVITIES.get(step, "working on the package")
    return f"the worker (role `loader`) stopped unexpectedly while it was {activity}"


def revoke_dead_loaders(context: DepositContext) -> None:
    """Revoke the leases of dead loaders, so that they commit nothing more, and queue their rollbacks."""
    with context.repo.catalog.reading() as tx:
        if not any(context.queue.overdue(tx, scope) for scope in _WATCHED):
            return
    with context.repo.catalog.writing() as tx:
        for task in [task for scope in _WATCHED for task in context.queue.abandoned(tx, scope)]:
            if task.step == "plan":
                rollback = _Rollback(task.token, jobs.last_step(tx, task.job_id) or "")
                tasks.remove(tx, task)
                tasks.add(tx, task.job_id, "recover", [msgspec.msgpack.encode(rollback)])
                jobs.change(tx, task.job_id, lock_name=None)
                jobs.add_step(tx, task.job_id, "rollback", _describe_death(rollback.step))
            else:
                cleaner = (
                    "the clean-up worker (role `purger`), because the previous worker stopped unexpectedly"
                )
                tasks.postpone(tx, task, now(), cleaner, task.failures)


def roll_back(context: DepositContext, lease: Lease) -> None:
    """Clean the store and the work area. The catalog and search index change only at the commit."""
    rollback, request = lease.payload(_Rollback), lease.request(DepositRequest)
    # A loader that is only hanging still holds the lock. Its folder is swept once it releases the lock.
    with context.work.locked(lease.job_id):
        sweep(context.repo)
        with lease.transaction() as tx:
            if reservations.any_left(tx, rollback.token):
                if rollback.step == "update_data_management":
                    owed = (
                        "the store to become available, so that the data of the interrupted deposit can be "
                        "deleted from it"
                    )
                    raise Wait(owed, context.settings.deposit.interval_seconds)
                warning = (
                    "the store is down, so the data that the interrupted deposit wrote there will be "
                    "deleted later"
                )
                log.warning("ticket %s: %s", lease.job_id, warning)
                jobs.add_step(tx, lease.job_id, "warning", warning)
            notes, tries = tickets.notes_of(tx, lease.job_id), context.settings.retries_of("loader")[0]
            if notes.requeues < tries:
                again = TicketProgress(notes.place, notes.requeues + 1, notes.error_place)
                following = add_ticket(
                    tx, context.queue, lease.task.kind, request, again, previous=lease.job_id
                )
                if ticket := tickets.get(tx, lease.job_id):
                    tickets.change(tx, following, identifier=ticket.identifier)
                tickets.change(tx, lease.job_id, next=following, settled=True)
                outlook = f"The package is queued again as job {following}."
            else:
                outlook = (
                    f"The package is not queued again, because this has happened {count(tries + 1, 'time')}."
                )
            jobs.end(tx, lease.job_id, "fatal", LongholdError(_describe_death(rollback.step), outlook))
        lease.completed = True
