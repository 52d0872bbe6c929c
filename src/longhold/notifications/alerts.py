"""Raise and end alerts. The operators are told once of each, and of the same one at most once an hour."""

import logging
import secrets
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from msgspec.structs import replace

from longhold.catalog import Transaction, alerts, mail
from longhold.catalog.alerts import State
from longhold.model import Alert, Email
from longhold.util.clock import is_in_future, now
from longhold.util.names import duration

IF_AGAIN = "Should it come back within an hour of the first mail, you are told only once that hour is over."
_QUIET = timedelta(hours=1)
_TITLES = {
    "circuit-breaker": "Ingest paused: circuit breaker",
    "store-down": "Storage down",
    "service-down": "Service down",
    "migration-stalled": "Migration stalled",
    "records-owed": "Records owed",
    "recall-stuck": "Recall stuck",
    "store-filling": "Store about to fill",
    "damage": "Damaged copies",
    "files-lost": "Files lost",
    "backup-failed": "Backup failed",
    "no-worker": "No worker",
    "settings-differ": "A process has other settings",
    "mail-stuck": "Mail not sent",
}

log = logging.getLogger(__name__)


class Problem(NamedTuple):
    """It becomes an alert once it has lasted for its `grace`, with no change in its `progress`."""

    name: str
    text: str
    grace: timedelta = timedelta()
    progress: int = 0


def title_of(name: str) -> str:
    kind, _, subject = name.partition(":")
    return _TITLES[kind] + (f": {subject}" if subject else "")


def raised(tx: Transaction) -> list[Alert]:
    """Oldest first."""
    found = (Alert(one.name, one.text, one.since) for one in alerts.by_name(tx).values() if one.is_raised)
    return sorted(found, key=lambda alert: alert.since)


def is_news(old: State | None, trouble: Problem) -> bool:
    """Whether `report` would change anything."""
    new = _next(old, trouble)
    return new != old or _is_to_be_told(new)


def report(tx: Transaction, trouble: Problem, more: str = "", always: bool = False) -> None:
    """`more` is for the mail alone. That goes `always` for what cannot come back unless a person acts."""
    state = _next(alerts.by_name(tx).get(trouble.name), trouble)
    if always or _is_to_be_told(state):
        state.told, state.told_since = now(), state.told_since or state.since
        log.error("%s", trouble.text)
        write(tx, title_of(trouble.name), f"{trouble.text}\n\n{more}")
    alerts.save(tx, state)


def end(tx: Transaction, name: str, more: str = "", quietly: bool = False) -> bool:
    """Returns whether the operators had been told of it."""
    if not (state := alerts.by_name(tx).get(name)) or state.is_over:
        return False
    alerts.save(tx, replace(state, is_raised=False, is_over=True, told_since=None))
    if state.told_since and not quietly:
        text = f"This is over, after {duration(now() - state.told_since)}:\n\n{state.text}\n\n{more}"
        write(
            tx,
            f"Resolved: {title_of(name)}",
            f"{text.strip()}\n\n{IF_AGAIN}" if name != "circuit-breaker" else text,
        )
    return bool(state.told_since)


def write(tx: Transaction, subject: str, text: str, to: Sequence[str] = ()) -> None:
    """By default to the operators. It is sent if, and only if, `tx` commits."""
    mail.post(tx, Email(secrets.token_hex(16), now(), list(to), subject, text.strip()))


def _next(old: State | None, trouble: Problem) -> State:
    goes_on = old and not old.is_over and old.progress == trouble.progress
    since = old.since if old and goes_on and not is_in_future(old.since) else now()
    is_raised = now() - since >= trouble.grace
    is_told = old and old.told and not is_in_future(old.told)
    told = (old.told, old.told_since) if old and is_told else (None, None)
    return State(trouble.name, trouble.text, since, is_raised, False, trouble.progress, *told)


def _is_to_be_told(state: State) -> bool:
    return state.is_raised and (not state.told or (state.told < state.since and state.told + _QUIET <= now()))
