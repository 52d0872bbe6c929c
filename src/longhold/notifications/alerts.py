"""Raise and end alerts. The operators get one email when an alert is raised, and at most one an hour."""

import logging
import secrets
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from msgspec.structs import replace

from longhold.catalog import Transaction, notices
from longhold.catalog.notices import AlertState
from longhold.model import Alert, Email
from longhold.util.clock import is_in_future, now
from longhold.util.units import duration

RECURRENCE_NOTE = (
    "longhold sends at most one alert an hour about the same problem. If the problem returns within an "
    "hour of the first mail, the next alert is sent when that hour is over."
)
_EMAIL_INTERVAL = timedelta(hours=1)
_TITLES = {
    "circuit-breaker": "Ingest paused: circuit breaker",
    "store-down": "Storage down",
    "service-down": "Service down",
    "migration-stalled": "Copying stalled",
    "records-owed": "Change records not copied",
    "recall-stuck": "Tape recall stuck",
    "store-away": "Removable store away for too long",
    "store-filling": "Store nearly full",
    "damage": "Damaged copies",
    "files-lost": "Files lost",
    "backup-failed": "Catalog backup failed",
    "no-worker": "Worker not running",
    "settings-differ": "A process uses different settings",
    "mail-stuck": "Mail not sent",
}

log = logging.getLogger(__name__)


class Problem(NamedTuple):
    """Something that is wrong. It becomes an alert after lasting for `grace` with unchanged `progress`."""

    name: str
    text: str
    grace: timedelta = timedelta()
    progress: int = 0


def title_of(name: str) -> str:
    kind, _, subject = name.partition(":")
    if kind == "damage":
        return f"{_TITLES[kind]} in the store '{subject}'"
    return _TITLES[kind] + (f": {subject}" if subject else "")


def raised(tx: Transaction) -> list[Alert]:
    """Return the raised alerts, oldest first."""
    found = (
        Alert(state.name, state.text, state.since)
        for state in notices.alert_states(tx).values()
        if state.is_raised
    )
    return sorted(found, key=lambda alert: alert.since)


def needs_report(old: AlertState | None, problem: Problem) -> bool:
    """Return whether `report` would change anything."""
    new = _next_state(old, problem)
    return new != old or _is_email_due(new)


def report(tx: Transaction, problem: Problem, more: str = "", always: bool = False) -> None:
    """Record the problem, and email the operators if an email is due.

    `more` is added to the email only. `always` ignores the hourly limit: use it for a problem that cannot
    recur until a person has acted.
    """
    state = _next_state(notices.alert_states(tx).get(problem.name), problem)
    if always or _is_email_due(state):
        state.told, state.told_since = now(), state.told_since or state.since
        log.error("%s", problem.text)
        queue_email(tx, title_of(problem.name), f"{problem.text}\n\n{more}")
    notices.save_alert(tx, state)


def end(tx: Transaction, name: str, more: str = "", quietly: bool = False) -> bool:
    """End the alert, and return whether the operators had been told of it."""
    if not (state := notices.alert_states(tx).get(name)) or state.is_over:
        return False
    notices.save_alert(tx, replace(state, is_raised=False, is_over=True, told_since=None))
    if state.told_since and not quietly:
        text = (
            "The following problem has ended. It lasted "
            f"{duration(now() - state.told_since)}.\n\n{state.text}\n\n{more}"
        )
        queue_email(
            tx,
            f"Resolved: {title_of(name)}",
            f"{text.strip()}\n\n{RECURRENCE_NOTE}" if name != "circuit-breaker" else text,
        )
    return bool(state.told_since)


def queue_email(tx: Transaction, subject: str, text: str, to: Sequence[str] = ()) -> None:
    """Queue an email, by default to the operators. It is sent if, and only if, `tx` commits."""
    notices.add_mail(tx, Email(secrets.token_hex(16), now(), list(to), subject, text.strip()))


def _next_state(old: AlertState | None, problem: Problem) -> AlertState:
    continues = old and not old.is_over and old.progress == problem.progress
    since = old.since if old and continues and not is_in_future(old.since) else now()
    is_raised = now() - since >= problem.grace
    is_told = old and old.told and not is_in_future(old.told)
    told = (old.told, old.told_since) if old and is_told else (None, None)
    return AlertState(problem.name, problem.text, since, is_raised, False, problem.progress, *told)


def _is_email_due(state: AlertState) -> bool:
    return state.is_raised and (
        not state.told or (state.told < state.since and state.told + _EMAIL_INTERVAL <= now())
    )
