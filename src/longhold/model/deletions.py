"""Describe deletions and retention. The commands and the server share these functions."""

import hashlib
from collections.abc import Iterable
from datetime import UTC, date, datetime, time
from operator import attrgetter

import msgspec

from longhold.model import Deletion, Holding
from longhold.model.erased import is_erased
from longhold.util.clock import now
from longhold.util.names import lineage, show
from longhold.util.units import count

LAST_DATE = datetime.max.replace(tzinfo=UTC)


def mark_of(deletion: Deletion) -> str:
    """Return a digest that is the same for a preview and its deletion, unless the holding has changed."""
    facts = (
        deletion.holding,
        deletion.paths,
        deletion.versions,
        deletion.back_to,
        deletion.files,
        deletion.size,
    )
    return hashlib.sha256(msgspec.msgpack.encode(facts)).hexdigest()[:32]


def retention_of(holding: Holding) -> str | None:
    """Say why nothing may be deleted from the holding now, or return None."""
    reasons = [] if holding.legal_hold is None else [f"under a legal hold ({holding.legal_hold})"]
    if holding.retain_until and holding.retain_until > now():
        reasons.append(f"retained until {holding.retain_until:%Y-%m-%d %H:%M} UTC")
    return f"the holding is {' and '.join(reasons)}" if reasons else None


def end_of(until: date) -> datetime:
    """Return the time in UTC. A date without a time means the last second of that day."""
    if isinstance(until, datetime):
        return until.astimezone(UTC)
    return datetime.combine(until, time(23, 59, 59), UTC)


def subject_of(deletion: Deletion) -> str:
    """Name what is deleted, such as "the holding", "version 3", "archived package 2" or "4 paths"."""
    if (paths := deletion.paths) and not deletion.versions:
        return show(paths[0]) if len(paths) == 1 and not is_erased(paths[0]) else count(len(paths), "path")
    if len(deletion.versions) > 1 and deletion.door != "deposit":
        return count(len(deletion.versions), "version")
    if deletion.versions:
        return f"{'archived package' if deletion.door == 'deposit' else 'version'} {deletion.versions[0]}"
    return "the holding"


def subject_with_label(deletion: Deletion, label: str | None = None) -> str:
    """Name what is deleted with its holding, such as "the holding 'a'" or "version 3 of 'a'"."""
    link = " of" if deletion.versions else " in" if deletion.paths else ""
    return f"{subject_of(deletion)}{link} '{label or deletion.label}'"


class DeletedPaths:
    """Tells whether something that a record says about a path concerns a file that was deleted later."""

    def __init__(self, deletions: Iterable[Deletion]) -> None:
        in_order = sorted(deletions, key=attrgetter("id"))
        self._last_deletion = {path: deletion.id for deletion in in_order for path in deletion.paths}

    def has_since(self, record: int, path: bytes) -> bool:
        return any(self._last_deletion.get(above, 0) > record for above in lineage(path))
