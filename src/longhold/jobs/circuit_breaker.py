"""The circuit breaker: too many errors of one type pause ingest, until a person releases it."""

from datetime import datetime, timedelta

import msgspec

from longhold import model
from longhold.catalog import Catalog, Transaction, audit, jobs, kv_cache
from longhold.config.maintenance import BreakerSettings
from longhold.errors import Refused, StoreDown
from longhold.jobs import pauses
from longhold.model import Job
from longhold.notifications import alerts
from longhold.notifications.alerts import Problem
from longhold.util.clock import now
from longhold.util.units import count, duration

_ADVICE = """Deposits stay paused until an operator resumes them on the Manage page (`longhold resume`).
Queued packages wait. The packages that failed are in the error folder."""


def count_error(catalog: Catalog, settings: BreakerSettings, ticket: Job, loader: str) -> None:
    """Count a failed deposit ticket, and pause ingest if too many have failed with the same type of error."""
    # A store outage has its own pause, which must stay free to end automatically.
    if not settings.enabled or ticket.kind != "deposit" or ticket.error_code in (None, StoreDown.code):
        return
    window = timedelta(seconds=settings.window_seconds)
    with catalog.writing() as tx:
        kind = _error_type(tx, ticket)
        key = pauses.ERROR_COUNTS + kind
        body, _ = kv_cache.starting_with(tx, key).get(key, (b"[]", None))
        earlier = msgspec.json.decode(body, type=list[datetime])[-settings.max_errors :]
        times = [*(time for time in earlier if time > now() - window), now()]
        kv_cache.put(tx, key, msgspec.json.encode(times), now() + window)
        if len(times) > settings.max_errors and pauses.start(tx, "ingest", model.BREAKER):
            facts = f"loader: {loader}; error: {kind}; ticket: {ticket.id}"
            audit.add(tx, model.SYSTEM, "auto_pause_circuit_breaker", "ingest", facts)
            text = (
                f"{count(len(times), 'package')} failed within {duration(window)} with the same error "
                f"({kind}), so deposits were paused."
            )
            last = f"The last one was ticket {ticket.id}, on the worker {loader}."
            alerts.report(tx, Problem(pauses.BREAKER_ALERT, f"{text} {last}"), _ADVICE, always=True)


def _error_type(tx: Transaction, ticket: Job) -> str:
    if ticket.state == "fatal":
        return "loader-died"
    if ticket.error_code == Refused.code:
        return f"{Refused.code}:{jobs.first_fault(tx, ticket.id)}"
    return str(ticket.error_code)
