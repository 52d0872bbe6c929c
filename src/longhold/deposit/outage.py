"""Pause ingest when a store is down, so that the outage does not fail further packages."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from longhold import model
from longhold.catalog import audit, jobs
from longhold.catalog.scope import Scope
from longhold.deposit.context import DepositContext
from longhold.deposit.ticket_cleanup import clean_up_ended
from longhold.errors import (
    CatalogUnavailable,
    Conflict,
    Damaged,
    DiskFull,
    Offline,
    StoreDown,
    StoreError,
    StoreFull,
    TryAgain,
)
from longhold.jobs import pauses
from longhold.jobs.lease import Lease
from longhold.journal import store_health
from longhold.model import Actor, process_of
from longhold.notifications import alerts
from longhold.notifications.alerts import Problem


def store_down_problem(store: str, fault: str) -> Problem:
    own = f"the store '{store}'"
    text = fault if fault.startswith(own) else f"{own} is down: {fault}"
    return Problem(f"store-down:{store}", f"T{text[1:]}")


@contextmanager
def pausing_on_outage(context: DepositContext, lease: Lease) -> Iterator[None]:
    """Wrap a loader's store calls, and pause ingest if one fails because a store is down.

    A deposit that a command runs itself is not affected. It is retried after the usual delays.
    """
    try:
        yield
    except (CatalogUnavailable, Offline, StoreFull):
        raise
    except (TryAgain, StoreError, DiskFull, Damaged) as error:
        if not (lease.task.role and context.settings.outage.fail_fast):
            raise
        if _pause_if_down(context, lease):
            raise StoreDown(f"a store is down: {error}") from error
        if isinstance(error, TryAgain):
            raise StoreError(str(error)) from error
        raise


def retry_failed(context: DepositContext, actor: Actor) -> list[int]:
    """Requeue the tickets that failed because of an outage, oldest first."""
    retried, after = list[int](), None
    while True:
        with context.repo.catalog.reading() as tx:
            page = jobs.within(tx, Scope(), jobs.JobFilter(error_code=StoreDown.code), after, 100, False)
        if not page:
            return retried
        for ticket in page:
            clean_up_ended(context, after := ticket.id)
            with suppress(Conflict):  # Someone else has just requeued it.
                context.queue.requeue(ticket.id, True, actor)
                retried.append(ticket.id)


def _pause_if_down(context: DepositContext, lease: Lease) -> bool:
    repo, settings = context.repo, context.settings.outage
    names = store_health.stores_for_ingest(repo) if lease.task.step == "finish" else [repo.primary.name]
    probes = {
        name: partial(store_health.probe_writing, repo, repo.stores[name], lease.task.token) for name in names
    }
    faults = {
        name: fault
        for name, fault in store_health.Prober(settings.timeout_seconds).faults(probes).items()
        if fault
    }
    if faults:
        with repo.catalog.writing() as tx:
            if pauses.start(tx, "ingest", model.STORAGE_DOWN):
                loader = process_of(lease.task.worker)
                facts = f"reason: {model.STORAGE_DOWN}; loader: {loader}; ticket: {lease.job_id}"
                audit.add(tx, model.SYSTEM, "auto_pause_ltp_down", "ingest", facts)
            by_itself = pauses.ends_by_itself(pauses.in_force(tx, "ingest"), settings)
            outlook = (
                "The pause ends automatically when the store works again."
                if by_itself
                else "When the store works again, an operator must end the pause (`longhold resume`)."
            )
            for name, fault in faults.items():
                alerts.report(
                    tx,
                    store_down_problem(name, fault),
                    f"Deposits are paused, and uploaded packages wait in the queue. {outlook}",
                )
    return bool(faults)
